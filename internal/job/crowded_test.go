package job

import (
	"testing"

	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/sys/limits"
)

func TestACPUQuotaCountsAsCrowding(t *testing.T) {
	quota := func(cgroup string, cores int) limits.Quota { return limits.Quota{Cgroup: cgroup, Cores: cores} }
	rank := func(kernel string, quotas ...limits.Quota) peerInfo {
		return peerInfo{Location: Location{Kernel: kernel}, Cores: []byte{0xff}, Quotas: quotas}
	}
	for name, c := range map[string]struct {
		peers []peerInfo
		want  bool
	}{
		"no quota":           {[]peerInfo{rank("a"), rank("a")}, false},
		"enough for both":    {[]peerInfo{rank("a", quota("job", 2)), rank("a", quota("job", 2))}, false},
		"one core for both":  {[]peerInfo{rank("a", quota("job", 1)), rank("a", quota("job", 1))}, true},
		"one core each":      {[]peerInfo{rank("a", quota("x", 1)), rank("a", quota("y", 1))}, false},
		"a common parent":    {[]peerInfo{rank("a", quota("x", 1), quota("job", 1)), rank("a", quota("y", 1), quota("job", 1))}, true},
		"less than one core": {[]peerInfo{rank("a"), rank("a", quota("y", 0))}, true},
		"another machine":    {[]peerInfo{rank("a", quota("job", 1)), rank("b", quota("job", 0))}, false},
	} {
		if got := crowded(c.peers, "a"); got != c.want {
			t.Errorf("%s: crowded is %t", name, got)
		}
	}
}

func TestContainersOfOneKernelCrowdEachOther(t *testing.T) {
	rank := func(machine string) peerInfo {
		return peerInfo{Location: Location{Kernel: "k", Machine: machine}, Cores: []byte{0b11}}
	}
	if peers := []peerInfo{rank("a"), rank("b"), rank("c")}; crowded(peers[:2], "k") || !crowded(peers, "k") {
		t.Error("want three ranks on two cores to be crowded, and not two")
	}
}

func TestAMessageCostsTwiceAsMuchIfAnyMachineIsCrowded(t *testing.T) {
	on := func(kernel string) peerInfo { return peerInfo{Location: Location{Kernel: kernel}, Cores: []byte{1}} }
	measured := topology.Network{Latency: 1, Message: 10, Byte: 100}
	for message, peers := range map[int64][]peerInfo{10: {on("a"), on("b")}, 20: {on("a"), on("b"), on("b"), on("c"), on("c")}} {
		if got := allowForCrowding(measured, peers); got != (topology.Network{Latency: 1, Message: message, Byte: 100}) {
			t.Errorf("%d ranks get %+v, want a message of %d", len(peers), got, message)
		}
	}
}
