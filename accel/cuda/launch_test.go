package cuda

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

func TestPacketsAreAlignedAndAsManyAsPossible(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := rapid.SampledFrom(fold.Builtins()).Draw(t, "kernel")
		v := variantOf(k, rapid.SampledFrom(passes(1)).Draw(t, "pass"))
		count := rapid.OneOf(rapid.IntRange(1, 70), rapid.IntRange(1<<31, 1<<40)).Draw(t, "count")
		skew := rapid.Uint64Range(0, 31).Draw(t, "skew")
		operands := func(size int) []driver.Addr {
			return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) driver.Addr {
				drift := rapid.SampledFrom([]uint64{0, 0, 0, 0, 16, 1, 4}).Draw(t, "drift")
				return driver.Addr(1<<40 + (skew+drift)*v.alignment(size))
			}), 1, 3).Draw(t, "operands")
		}
		srcs, dsts := operands(v.srcSize), operands(v.dstSize)
		var a foldArgs
		a.set(v, dsts, srcs, count)

		n, lanes := uint64(count*v.scale), uint64(packetBytes/max(v.srcSize, v.dstSize))
		boundary := func(operands []driver.Addr, element, size uint64) bool {
			for _, addr := range operands {
				if (uint64(addr)+element*size)%(lanes*size) != 0 {
					return false
				}
			}
			return true
		}
		var packets uint64
		for head := range min(lanes, n) {
			if boundary(srcs, head, uint64(v.srcSize)) && boundary(dsts, head, uint64(v.dstSize)) {
				packets = (n - head) / lanes
				if a.head != head {
					t.Fatalf("a head of %d, want %d", a.head, head)
				}
			}
		}
		if a.packets != packets || a.packets*lanes+a.loose != n || a.head > a.loose {
			t.Fatalf("%d elements became %d packets of %d and %d loose, %d ahead; want %d packets", n, a.packets, lanes, a.loose, a.head, packets)
		}
		if blocks := (grid{threads: a.threads(), blockThreads: blockThreads}).blocks(); blocks < 1 || blocks >= 1<<31 {
			t.Fatalf("a grid of %d blocks", blocks)
		}
	})
}
