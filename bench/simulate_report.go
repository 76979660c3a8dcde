package bench

import (
	"fmt"
	"strconv"

	"github.com/gompirun/gompi/bench/internal/figures"
)

// assumptions is the first record that simulate prints.
type assumptions struct {
	Record    string  `json:"record"`
	PerHost   int     `json:"ranks_per_host"`
	Cyclic    bool    `json:"cyclic"`
	Latency   float64 `json:"latency_us"`
	Overhead  float64 `json:"overhead_us"`
	Bandwidth float64 `json:"gb_per_s"`
}

func (a assumptions) String() string {
	order := "in blocks"
	if a.Cyclic {
		order = "dealt out in turn"
	}
	return fmt.Sprintf("Modelled, not measured. Ranks per host: %d, %s.\n"+
		"Between hosts: %g µs of latency, %g µs of overhead a message, %g GB/s each way for a host.\n\n",
		a.PerHost, order, a.Latency, a.Overhead, a.Bandwidth)
}

type modelledRow struct {
	Record     string   `json:"record"`
	Collective string   `json:"collective"`
	Ranks      int      `json:"ranks"`
	Hosts      int      `json:"hosts"`
	Bytes      int      `json:"bytes"`
	Algorithm  string   `json:"algorithm"`
	Micros     *float64 `json:"modelled_us"`
	usage
	Fastest       string   `json:"fastest"`
	FastestMicros *float64 `json:"fastest_modelled_us"`
}

func (r modelledRow) cells() []cell {
	time := func(us *float64) string {
		if us == nil {
			return "over 50 days"
		}
		return figures.Short(*us)
	}
	return []cell{
		{"collective", -13, r.Collective}, {"ranks", 5, strconv.Itoa(r.Ranks)}, {"size", 9, figures.Size(r.Bytes)},
		{"algorithm", -12, r.Algorithm}, {"modelled µs", 13, time(r.Micros)},
		{"connections", 11, strconv.Itoa(r.Connections)}, {"memory MiB", 10, figures.Short(float64(r.Memory) / (1 << 20))},
		{"fastest", -12, r.Fastest}, {"its µs", 13, time(r.FastestMicros)},
	}
}
