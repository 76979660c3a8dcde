package fold_test

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
)

// firstStore returns the code that first writes the destination of a fold of count elements.
func firstStore(k *fold.Kernel, pass fold.Pass, sources, count int) foldtest.Access {
	size := count * k.Type.Size
	srcs := slices.Repeat(pointers(aligned(size, 0)), sources)
	return foldtest.FirstAccess(size, func(dst unsafe.Pointer) { k.Fold(pass, []unsafe.Pointer{dst}, srcs, count) })
}

func TestFoldsRunTheActiveLevelsCode(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		want := "simd." + fold.Active().String()
		if fold.Active() == fold.None {
			want = "fold.sum"
		}
		for sources, tiled := range map[int]bool{2: fold.Active() == fold.None, 8: fold.Active() == fold.None, 9: true} {
			a := firstStore(lookup(t, fold.Float32, fold.Sum), fold.Pass{}, sources, 1024)
			if !a.In(want) || a.In("inTiles") != tiled {
				t.Errorf("%d sources were folded by %v, want %s, and in tiles: %v", sources, a.Stack, want, tiled)
			}
		}
	})
}

func TestTilesReadTheirSourcesWithVectors(t *testing.T) {
	k, dsts := lookup(t, fold.Float32, fold.Sum), pointers(aligned(4096, 0))
	eachLevel(t, func(t *testing.T) {
		a := foldtest.FirstAccess(4096, func(src unsafe.Pointer) {
			k.Fold(fold.Pass{}, dsts, slices.Repeat([]unsafe.Pointer{src}, 9), 1024)
		})
		if a.In("simd.") != (fold.Active() != fold.None) {
			t.Errorf("the sources were read by %v", a.Stack)
		}
	})
}

func TestTwoShortSourcesSkipTheSetUp(t *testing.T) {
	if a := firstStore(lookup(t, fold.Float32, fold.Sum), fold.Pass{}, 2, 4); !a.In("fold.sum") || a.In("FoldAt") {
		t.Errorf("they were folded by %v", a.Stack)
	}
}

func TestShortFoldsKeepTheirScratchOnTheStack(t *testing.T) {
	if a := firstStore(lookup(t, fold.Float32, fold.Sum), fold.Pass{}, 4, 4); !a.In("withStack") {
		t.Errorf("they were folded by %v", a.Stack)
	}
}

func TestBypassStoresAreNonTemporal(t *testing.T) {
	const size = 4096
	k, src := lookup(t, fold.Float32, fold.Sum), pointers(aligned(size, 0))[0]
	eachLevel(t, func(t *testing.T) {
		for _, bypass := range []bool{false, true} {
			for what, a := range map[string]foldtest.Access{
				"a fold":          firstStore(k, fold.Pass{Bypass: bypass}, 2, size/4),
				"a fold in tiles": firstStore(k, fold.Pass{Bypass: bypass}, 9, size/4),
				"a copy":          foldtest.FirstAccess(size, func(dst unsafe.Pointer) { fold.Copy(dst, src, size, bypass) }),
			} {
				if a.Stack != nil && a.Line == "" {
					t.Skip("the sources cannot be read")
				}
				if a.NonTemporal() != (bypass && fold.Active() != fold.None) {
					t.Errorf("%s with bypass %v stores by %q in %v", what, bypass, a.Line, a.Stack)
				}
			}
		}
	})
}
