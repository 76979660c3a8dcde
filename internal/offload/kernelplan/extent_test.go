package kernelplan

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/exprtest"
)

func TestPacketsAreAlignedAndAsManyAsPossible(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := rapid.SampledFrom(fold.Builtins()).Draw(t, "kernel")
		v := VariantOf(k, rapid.SampledFrom(foldtest.Passes(1)).Draw(t, "pass"))
		count := rapid.OneOf(rapid.IntRange(1, 70), rapid.IntRange(1<<31, 1<<40)).Draw(t, "count")
		skew := rapid.Uint64Range(0, 31).Draw(t, "skew")
		operands := func(size int) []driver.Addr {
			return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) driver.Addr {
				drift := rapid.SampledFrom([]uint64{0, 0, 0, 0, 16, 1, 4}).Draw(t, "drift")
				return driver.Addr(1<<40 + (skew+drift)*v.alignment(size))
			}), 1, 3).Draw(t, "operands")
		}
		srcs, dsts := operands(v.SrcSize), operands(v.DstSize)
		a := v.Cut(dsts, srcs, driver.Part{Count: count})

		n, lanes := uint64(count*v.Scale), uint64(VectorBytes/max(v.SrcSize, v.DstSize))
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
			if boundary(srcs, head, uint64(v.SrcSize)) && boundary(dsts, head, uint64(v.DstSize)) {
				packets = (n - head) / lanes
				if a.Head != head {
					t.Fatalf("a head of %d, want %d", a.Head, head)
				}
			}
		}
		if a.Packets != packets || a.Packets*lanes+a.Loose != n || a.Head > a.Loose {
			t.Fatalf("%d elements became %d packets of %d and %d loose, %d ahead; want %d packets", n, a.Packets, lanes, a.Loose, a.Head, packets)
		}
	})
}

func TestDefinedPacketsAreAlignedAndCoverEverything(t *testing.T) {
	var variants []Variant
	for seed := range uint64(exprtest.Layouts) {
		variants = append(variants, VariantOf(exprtest.Random(seed), fold.Pass{}))
	}
	rapid.Check(t, func(t *rapid.T) {
		v, n := rapid.SampledFrom(variants).Draw(t, "variant"), rapid.Uint64Range(1, 100).Draw(t, "count")
		size, align, lanes := uint64(v.Program.Size), uint64(v.Program.Align), uint64(v.Lanes())
		skew := rapid.Uint64Range(0, 16)
		dst := driver.Addr(4096 + align*skew.Draw(t, "dst"))
		src := dst + driver.Addr(65536+align*skew.Draw(t, "src"))
		a := v.Cut([]driver.Addr{dst}, []driver.Addr{src}, driver.Part{Count: int(n)})
		if a.Packets*lanes+a.Loose != n || a.Head > a.Loose {
			t.Fatalf("%+v does not cover the elements", a)
		}
		if a.Packets > 0 && ((uint64(dst)+a.Head*size)|(uint64(src)+a.Head*size)|lanes*size)%16 != 0 {
			t.Fatalf("%+v has packets that are not aligned", a)
		}
		if (dst|src)%16 == 0 && lanes > 0 && a.Packets != n/lanes {
			t.Fatalf("%+v leaves aligned elements loose", a)
		}
	})
}
