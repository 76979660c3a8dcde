package netcost

import (
	"math"
	"testing"

	"github.com/gompirun/gompi/internal/job/topology"
)

func TestCombine(t *testing.T) {
	network := func(latency, message, perByte int64) topology.Network {
		return topology.Network{Latency: latency, Message: message, Byte: perByte}
	}
	for name, c := range map[string]struct {
		results []topology.Network
		want    topology.Network
	}{
		"no result":    {[]topology.Network{{}, {}}, assumed},
		"no bandwidth": {[]topology.Network{network(3e6, 4e6, 0), {}}, network(3e6, 4e6, assumed.Byte)},
		"negative":     {[]topology.Network{network(-1, -1, -1)}, assumed},
		"too small":    {[]topology.Network{network(1, 1, 1)}, least},
		"too large":    {[]topology.Network{network(math.MaxInt64, math.MaxInt64, math.MaxInt64)}, network(1e12, 1e9, 1e6)},
		"three pairs": {
			[]topology.Network{network(9e9, 1e6, 200), {}, network(2e6, 2e6, 9000), {}, network(1e6, 3e6, 100), {}},
			network(2e6, 2e6, 200),
		},
	} {
		if got := Combine(c.results); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
