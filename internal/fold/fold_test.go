package fold_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/sys/race"
)

// checkFold folds srcs into fresh destinations of differing alignment and into
// the sources listed in inPlace, and compares the results with portable Go.
func checkFold(k *fold.Kernel, p fold.Pass, srcs [][]byte, fresh int, inPlace ...int) error {
	want := foldtest.Reference(k, p, srcs)
	size, _ := k.Widths(p)
	var dsts, before [][]byte
	for _, i := range inPlace {
		dsts = append(dsts, srcs[i])
	}
	for i := range fresh {
		dsts = append(dsts, aligned(len(want), (i+len(srcs))%3*min(size, 8)))
	}
	for _, src := range srcs {
		before = append(before, bytes.Clone(src))
	}
	k.Fold(p, pointers(dsts...), pointers(srcs...), len(want)/size)
	for i, dst := range dsts {
		if err := foldtest.Diff(dst, want, k, p.ToPartial); err != nil {
			return fmt.Errorf("%d sources, in place %v, %+v, destination %d: %w", len(srcs), inPlace, p, i, err)
		}
	}
	for i, src := range srcs {
		if !slices.Contains(inPlace, i) && !bytes.Equal(src, before[i]) {
			return fmt.Errorf("%s on %s, %+v: source %d of %d changed", k.Name, k.Type.Name, p, i, len(srcs))
		}
	}
	return nil
}

func TestShapes(t *testing.T) {
	counts := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 23, 67}
	if brief() {
		counts = []int{1, 2, 3, 8, 9}
	}
	eachLevel(t, func(t *testing.T) {
		for _, k := range append(fold.Builtins(), fold.Derived()...) {
			for i, n := range counts {
				for _, p := range passes(k, n) {
					count := 300/k.Type.Size + 37 // every loop, and a tail
					p.Bypass = i%2 == 0
					check(t, checkFold(k, p, sources(k, p.FromPartial, n, count), 1))
					p.Bypass = !p.Bypass
					check(t, checkFold(k, p, sources(k, p.FromPartial, n, count), 2+n%8))
					if dstSize, srcSize := k.Widths(p); dstSize == srcSize {
						check(t, checkFold(k, p, sources(k, p.FromPartial, n, count), 0, n-1))
						check(t, checkFold(k, p, sources(k, p.FromPartial, n, 1+i), 1, n/2, 0))
					}
				}
			}
		}
	})
}

// Long vectors take several tiles and pieces, and have their stores aligned.
func TestLongVectors(t *testing.T) {
	kernels := []*fold.Kernel{
		lookup(t, fold.Float32, fold.Avg), lookup(t, fold.Int16, fold.Avg), lookup(t, fold.Uint8, fold.Xor),
		lookup(t, fold.BFloat16, fold.Sum), lookup(t, fold.Float8E4M3, fold.Avg), lookup(t, fold.Complex128, fold.Sum),
		lookup(t, fold.Complex64, fold.Prod), lookup(t, fold.LocFloat32, fold.MaxLoc),
	}
	eachLevel(t, func(t *testing.T) {
		for _, k := range kernels {
			for _, n := range []int{1, 2, 11} {
				count := (140<<10)/k.PartialSize + 13
				if brief() {
					count /= 4
				}
				for _, p := range passes(k, n) {
					srcs := sources(k, p.FromPartial, n, count)
					check(t, checkFold(k, p, srcs, 7))
					p.Bypass = true
					check(t, checkFold(k, p, srcs, 3))
					if p.FromPartial == p.ToPartial {
						check(t, checkFold(k, p, srcs, 1, n-1))
					}
				}
			}
		}
	})
}

func TestEveryPairOfBytes(t *testing.T) {
	x, y := make([]byte, 1<<16), make([]byte, 1<<16)
	for i := range x {
		x[i], y[i] = byte(i), byte(i>>8)
	}
	eachLevel(t, func(t *testing.T) {
		for _, k := range fold.Builtins() {
			if k.Type.Size == 1 {
				check(t, checkFold(k, fold.Pass{Ranks: 2}, [][]byte{x, y}, 1))
			}
		}
	})
}

func TestEveryPairOfSpecialFloats(t *testing.T) {
	values := []float64{0, 1, 0x1p-24, 0x1p-133, 0x1p-149, 0x1p-1074, 65504, math.MaxFloat32, math.MaxFloat64, math.Inf(1), math.NaN()}
	for _, v := range values {
		values = append(values, -v)
	}
	eachLevel(t, func(t *testing.T) {
		for _, k := range fold.Builtins() {
			kind := k.Type.Kind
			if !slices.Contains([]fold.Kind{fold.Float16, fold.BFloat16, fold.Float32, fold.Float64}, kind) {
				continue
			}
			p := fold.Pass{Ranks: 2}
			var x, y, want []byte
			for _, a := range values {
				for _, b := range values {
					x, y = append(x, encode(kind, a)...), append(y, encode(kind, b)...)
					want = append(want, oracle(k, p, [][]byte{encode(kind, a), encode(kind, b)})...)
				}
			}
			k.Fold(p, pointers(x), pointers(x, y), len(x)/k.Type.Size)
			check(t, foldtest.Diff(x, want, k, false))
		}
	})
}

func TestHalfFloatConversions(t *testing.T) {
	var halves []uint16
	var singles []uint32
	for i := range uint32(1 << 16) {
		halves = append(halves, uint16(i))
		for _, low := range []uint32{0, 1, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff} {
			singles = append(singles, i<<16|low)
		}
	}
	eachLevel(t, func(t *testing.T) {
		for _, kind := range []fold.Kind{fold.Float16, fold.BFloat16} {
			k := lookup(t, kind, fold.Sum)
			check(t, checkFold(k, fold.Pass{ToPartial: true}, [][]byte{bytesOf(halves)}, 1))
			check(t, checkFold(k, fold.Pass{FromPartial: true}, [][]byte{bytesOf(singles)}, 1))
		}
	})
}

func TestDivisors(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		for _, k := range fold.Builtins() {
			if k.Code != fold.Avg {
				continue
			}
			srcs := sources(k, false, 2, 300)
			for _, ranks := range []int{1, 3, 4, 7, 256, 300, 1<<24 + 1, 1 << 30} {
				check(t, checkFold(k, fold.Pass{Ranks: ranks}, srcs, 1))
			}
		}
	})
}

// This is what lets ranks fold subtrees and pass on partial results.
func TestStagesGiveTheSameBits(t *testing.T) {
	const count = 131
	eachLevel(t, func(t *testing.T) {
		for _, k := range fold.Builtins() {
			srcs := sources(k, false, 9, count)
			var partials [][]byte
			for group := range slices.Chunk(srcs, 4) {
				partial := aligned(count*k.PartialSize, 0)
				k.Fold(fold.Pass{ToPartial: true}, pointers(partial), pointers(group...), count)
				partials = append(partials, partial)
			}
			got := aligned(count*k.Type.Size, 0)
			k.Fold(fold.Pass{FromPartial: true, Ranks: 9}, pointers(got), pointers(partials...), count)
			check(t, foldtest.Diff(got, foldtest.Reference(k, fold.Pass{Ranks: 9}, srcs), k, false))
		}
	})
}

func TestConcurrentFolds(t *testing.T) {
	k := lookup(t, fold.Float8E5M2, fold.Sum)
	srcs := sources(k, false, 11, 3000)
	var group errgroup.Group
	for range 32 {
		group.Go(func() error { return checkFold(k, fold.Pass{}, srcs, 2) })
	}
	check(t, group.Wait())
}

func TestFoldDoesNotAllocate(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector makes pools drop their contents")
	}
	eachLevel(t, func(t *testing.T) {
		for _, k := range append(fold.Builtins(), resolve[uint32](t, subtraction)) {
			for _, count := range []int{1, 1100} {
				dst, src := pointers(aligned(count*k.Type.Size, 0))[0], pointers(sources(k, false, 1, count)...)[0]
				allocs := testing.AllocsPerRun(3, func() {
					dsts, srcs := [...]unsafe.Pointer{dst, dst}, [...]unsafe.Pointer{src, src, src, src, src, src, src, src, src}
					k.Fold(fold.Pass{Ranks: 2}, dsts[:1], srcs[:2], count)
					k.Fold(fold.Pass{Ranks: 9, Bypass: true}, dsts[:], srcs[:], count)
				})
				if allocs != 0 {
					t.Errorf("%s on %d of %s: %v allocations", k.Name, count, k.Type.Name, allocs)
				}
			}
		}
	})
}

func TestCopyInPieces(t *testing.T) {
	src := sources(lookup(t, fold.Uint8, fold.Sum), false, 1, 1<<20+77)[0]
	eachLevel(t, func(t *testing.T) {
		for _, bypass := range []bool{false, true} {
			dst := aligned(len(src), 5)
			fold.Copy(pointers(dst)[0], pointers(src)[0], len(src), bypass)
			if !bytes.Equal(dst, src) {
				t.Errorf("bypass %v: the copy differs", bypass)
			}
			fold.Copy(nil, nil, 0, bypass)
		}
	})
}
