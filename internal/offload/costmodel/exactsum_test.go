package costmodel

import (
	"math"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
)

func TestTheSideOfAnExactSum(t *testing.T) {
	table, k := sample(), sumOf(t, fold.Float64)
	for _, c := range []struct {
		what     string
		bytes    int
		srcs     PlaceCounts
		onDevice bool
	}{
		{"a short vector on the host", 16 << 10, tally(Pageable), false},
		{"short pinned vectors", 4 << 10, tally(Pinned, Pinned), false},
		{"a long pinned vector", 64 << 20, tally(Pinned), true},
		{"a long vector on the device", 4 << 20, tally(Resident), true},
		{"long vectors on both sides", 64 << 20, tally(Resident, Pinned), true},
	} {
		costs := table.Estimate(Reduction{Kernel: k, Bytes: c.bytes, Srcs: c.srcs, Factors: c.srcs.total()})
		if (costs.Device < costs.Host) != c.onDevice {
			t.Errorf("%s: the costs are %+v", c.what, costs)
		}
	}
}

func TestCostsOfExactSumsAreFiniteAndGrowWithSize(t *testing.T) {
	table := sample()
	for _, kind := range []fold.Kind{fold.Float32, fold.Float64} {
		for x := range Places {
			for y := range Places {
				for _, m := range []Reduction{{Srcs: tally(x), Factors: 1}, {Srcs: tally(x), Factors: 2}, {Srcs: tally(x, y), Factors: 2}} {
					var small Costs
					for _, m.Bytes = range []int{16, 64 << 10, 16 << 20, 1 << 40} {
						m.Kernel = sumOf(t, kind)
						c := table.Estimate(m)
						if !(c.Host > small.Host && c.Device > small.Device) || math.IsInf(c.Host+c.Device, 0) {
							t.Fatalf("%+v costs %v, and a smaller one %v", m, c, small)
						}
						small = c
					}
				}
			}
		}
	}
}

func TestMergingAFewExactSumsIsTrivial(t *testing.T) {
	if table, k := sample(), sumOf(t, fold.Limb); !table.Trivial(k, 16) || table.Trivial(k, 1<<20) {
		t.Errorf("the host merges limbs at %v bytes a second", table.hostRate(k))
	}
}
