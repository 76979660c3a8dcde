package cuda

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// A part is cut up as a whole fold would be whose sources begin at the part. The test above checks that.
func TestPartsAreCutUpAsFoldsOfTheirOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := rapid.SampledFrom(fold.Builtins()).Draw(t, "kernel")
		sources := rapid.IntRange(1, maxOperands).Draw(t, "sources")
		v := kernelplan.VariantOf(k, fold.Pass{Ranks: sources})
		elements := rapid.OneOf(rapid.IntRange(1, 70), rapid.IntRange(1<<31, 1<<40))
		drift := func() driver.Addr {
			return driver.Addr(rapid.SampledFrom([]uint64{0, 0, 0, 0, 0, 0, 16, 1}).Draw(t, "drift") * uint64(min(v.SrcSize, 8)))
		}
		base := driver.Addr(1<<50 + rapid.Uint64Range(0, 15).Draw(t, "skew")*uint64(min(v.SrcSize, 8)))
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
			alone.set(v, dsts[i:i+1], kernelplan.Advance(nil, srcs, p.First*k.Type.Size), p.Count)
			if got := a.parts[i]; got.Extent != alone.Extent || got.first*uint64(v.SrcSize) != uint64(p.First*k.Type.Size) {
				t.Fatalf("part %d, %+v, became %+v, want the extent %+v", i, p, got, alone.Extent)
			}
			total += alone.Threads()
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
