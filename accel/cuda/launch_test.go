package cuda

import (
	"slices"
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

// A part is cut up as a whole fold would be whose sources begin at the part. The test above checks that.
func TestPartsAreCutUpAsFoldsOfTheirOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := rapid.SampledFrom(fold.Builtins()).Draw(t, "kernel")
		sources := rapid.IntRange(1, maxOperands).Draw(t, "sources")
		v := variantOf(k, fold.Pass{Ranks: sources})
		elements := rapid.OneOf(rapid.IntRange(1, 70), rapid.IntRange(1<<31, 1<<40))
		drift := func() driver.Addr {
			return driver.Addr(rapid.SampledFrom([]uint64{0, 0, 0, 0, 0, 0, 16, 1}).Draw(t, "drift") * v.alignment(v.srcSize))
		}
		base := driver.Addr(1<<50 + rapid.Uint64Range(0, 15).Draw(t, "skew")*v.alignment(v.srcSize))
		srcs := slices.Repeat([]driver.Addr{base}, sources)
		srcs[sources-1] += drift()
		var dsts []driver.Addr
		var parts []driver.Part
		for range rapid.IntRange(1, maxOperands).Draw(t, "parts") {
			p := driver.Part{First: elements.Draw(t, "first") - 1, Count: elements.Draw(t, "count")}
			parts, dsts = append(parts, p), append(dsts, 2*(1<<50)+base+driver.Addr(p.First*k.Type.Size)+drift())
		}

		var a partsArgs
		threads := a.setParts(v, dsts, srcs, parts)
		if a.ranks != uint64(sources) || int(a.sources) != sources || a.destinations != 1 ||
			!slices.Equal(a.src[:sources], srcs) || !slices.Equal(a.dst[:len(dsts)], dsts) {
			t.Fatalf("the operands became %+v", a.foldArgs)
		}
		var total uint64
		for i, p := range parts {
			var alone foldArgs
			alone.set(v, dsts[i:i+1], advance(nil, srcs, p.First*k.Type.Size), p.Count)
			if got := a.parts[i]; got.extent != alone.extent || got.first*uint64(v.srcSize) != uint64(p.First*k.Type.Size) {
				t.Fatalf("part %d, %+v, became %+v, want the extent %+v", i, p, got, alone.extent)
			}
			total += alone.threads()
		}
		if rows := uint64(len(parts)); threads*rows < total || (threads-1)*rows >= total {
			t.Fatalf("%d threads in each of %d rows, for the work of %d", threads, rows, total)
		}
	})
}

func TestGridsHaveABlockAndNotTooMany(t *testing.T) {
	for threads, want := range map[uint64]uint64{0: 1, 1: 1, scanThreads: 1, scanThreads + 1: 2, 1 << 50: maxBlocks} {
		if got := (grid{threads: threads, blockThreads: scanThreads}).blocks(); got != want {
			t.Errorf("%d threads have %d blocks, want %d", threads, got, want)
		}
	}
}
