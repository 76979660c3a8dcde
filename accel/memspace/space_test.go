package memspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/gompirun/gompi/internal/sys/numa/numatest"
)

// pretend has the package see another machine until the test ends.
func pretend(t *testing.T, tree fs.FS) {
	before := root
	root = tree
	t.Cleanup(func() { root = before })
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// predefinedSpaces returns the IDs of the five, or why they have none.
func predefinedSpaces() string {
	var all []string
	for _, get := range []func() (Space, error){Host, HighestCapacity, HighestBandwidth, LowestLatency, HighBandwidthMemory} {
		switch s, err := get(); {
		case errors.Is(err, ErrUnknown):
			all = append(all, "unknown")
		case errors.Is(err, ErrEmpty):
			all = append(all, "none")
		default:
			all = append(all, fmt.Sprint(must(s, err).ids()))
		}
	}
	return strings.Join(all, " ")
}

func TestPredefinedSpaces(t *testing.T) {
	changed := func(name, text string) fstest.MapFS {
		tree := numatest.Tiered()
		numatest.Put(tree, name, text)
		return tree
	}
	const figures = "sys/devices/system/node/node2/access1/initiators/"
	for name, c := range map[string]struct {
		tree fstest.MapFS
		want string
	}{
		"two sockets":       {numatest.TwoSockets(), "[0 1] [0 1] unknown unknown unknown"},
		"sparse":            {numatest.Sparse(), "[8 252] [252] unknown unknown unknown"},
		"no NUMA":           {numatest.NoNUMA(), "[0] [0] unknown unknown unknown"},
		"no sysfs":          {fstest.MapFS{}, "unknown unknown unknown unknown unknown"},
		"tiered":            {numatest.Tiered(), "[0 1 2 3] [3] [2 1] [1 0] [2]"},
		"no faster tier":    {changed(figures+"read_bandwidth", "100000"), "[0 1 2 3] [3] [0 1 2] [1 0] none"},
		"a figure left out": {changed(figures+"read_bandwidth", "0"), "[0 1 2 3] [3] unknown [1 0] unknown"},
		"in a cpuset":       {changed("proc/self/status", "Mems_allowed_list:\t1-2"), "[1 2] [1] [2 1] [1 2] [2]"},
	} {
		pretend(t, c.tree)
		if got := predefinedSpaces(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
	pretend(t, numatest.Sparse())
	if _, err := LowestLatency(); fmt.Sprint(err) != "memspace: lowest latency: this machine cannot tell: its firmware gives no latency for node 8" {
		t.Errorf("got %v", err)
	}
}

func TestTargets(t *testing.T) {
	pretend(t, numatest.Tiered())
	target := slices.Collect(must(Host()).All())[1]
	target.CPUs()[0] = 99
	distance, _ := target.Distance(3)
	_, beyond := target.Distance(4)
	bandwidth, _ := target.Bandwidth()
	latency, _ := target.Latency()
	got := fmt.Sprintln(target, target.ID(), target.CPUs(), target.Capacity(), target.FreeMemory(), distance, beyond, bandwidth, latency)
	if want := fmt.Sprintln("node 1", 1, []int{2, 3}, 64<<30, 32<<30, 14, false, 100e9, 80*time.Nanosecond); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	pretend(t, numatest.TwoSockets())
	for target := range must(Host()).All() {
		_, hasBandwidth := target.Bandwidth()
		if _, hasLatency := target.Latency(); hasBandwidth || hasLatency {
			t.Errorf("%v has figures that its firmware does not give", target)
		}
	}
}

func TestFilterAndSortLeaveTheirSpaceAlone(t *testing.T) {
	pretend(t, numatest.Tiered())
	all := must(Host())
	largest := all.Sort(func(a, b Target) int { return cmp.Compare(b.Capacity(), a.Capacity()) })
	bare := largest.Filter(func(t Target) bool { return len(t.CPUs()) == 0 })
	if got, want := fmt.Sprint(all, largest, bare, bare.Len(), Space{}), "nodes [0 1 2 3] nodes [3 0 1 2] nodes [3 2] 2 nodes []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
