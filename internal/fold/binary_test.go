//go:build unix

package fold_test

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
)

const (
	speculationBlock = 4096     // the bytes after which a float maximum is checked
	longFrom         = 32 << 10 // the bytes from which a binary form takes its loops for long operands
)

func needAVX2(t *testing.T) {
	if !slices.Contains(fold.Levels(), fold.AVX2) {
		t.Skip("only AVX2 has binary forms")
	}
	useLevel(t, fold.AVX2)
}

func TestTwoSourcesTakeTheBinaryForm(t *testing.T) {
	needAVX2(t)
	for _, k := range fold.Builtins() {
		arithmetic := k.Code >= fold.Sum && k.Code <= fold.Max && (k.Code != fold.Prod || k.Type.Size < 8)
		isNumber := k.Type.Kind >= fold.Int8 && k.Type.Kind <= fold.Uint64 || k.Type.Kind == fold.Float32 || k.Type.Kind == fold.Float64
		if !isNumber || !arithmetic && k.Code < fold.BitAnd {
			continue
		}
		if a := firstStore(k, fold.Pass{}, 2, 1024); !a.In("Binary") || a.In("FoldAt") {
			t.Errorf("%s on %s was folded by %v", k.Name, k.Type.Name, a.Stack)
		}
		if a := firstStore(k, fold.Pass{}, 2, 1025); !a.In("Binary") {
			t.Errorf("%s on %s with a tail was folded by %v", k.Name, k.Type.Name, a.Stack)
		}
	}
}

// The lengths end in each loop of a binary form, and the last takes two pieces.
func TestBinaryForms(t *testing.T) {
	needAVX2(t)
	for _, k := range fold.Builtins() {
		sizes := []int{32, 480, 512, 544, 2*speculationBlock + 512 + 96, longFrom + 128 + 96}
		if k.Type.Kind == fold.Float32 {
			sizes = append(sizes, 256<<10+96)
		}
		for _, size := range sizes {
			srcs := sources(k, false, 2, size/k.Type.Size)
			checkPair(t, k, srcs[0], srcs[1])
		}
	}
}

// checkPair folds copies of x and y into a third operand, and into each of them.
func checkPair(t *testing.T, k *fold.Kernel, x, y []byte) {
	t.Helper()
	want := foldtest.Reference(k, fold.Pass{Ranks: 2}, [][]byte{x, y})
	for into := range 3 {
		operands := [][]byte{bytes.Clone(x), bytes.Clone(y), make([]byte, len(x))}
		p := pointers(operands...)
		k.FoldPair(p[into], p[0], p[1], len(x))
		if err := foldtest.Diff(operands[into], want, k, false); err != nil {
			t.Fatalf("%d bytes into operand %d: %v", len(x), into, err)
		}
	}
}

// Random operands fail the first check of a maximum. These have one unusual pair, which must be found
// in every lane and vector of a step, and in every block.
func TestOneSpecialPairAmongOrdinaryFloats(t *testing.T) {
	needAVX2(t)
	checkSpecialPairs(t, 2*speculationBlock+64)
	checkSpecialPairs(t, longFrom+64)
}

func checkSpecialPairs(t *testing.T, size int) {
	nan, negativeZero := math.NaN(), math.Copysign(0, -1)
	pairs := [][2]float64{{nan, 1}, {-nan, 1}, {nan, math.Inf(1)}, {0, negativeZero}, {-1, negativeZero}, {-1, -0x1p-1074}}
	for _, kind := range []fold.Kind{fold.Float32, fold.Float64} {
		k := lookup(t, kind, fold.Max)
		var x, y []byte
		for i := range size / k.Type.Size {
			x, y = append(x, encode(kind, float64(i%7-3))...), append(y, encode(kind, float64(i%5-2))...)
		}
		checkPair(t, k, x, y)
		places := []int{0, speculationBlock - k.Type.Size, 2*speculationBlock - k.Type.Size, size - k.Type.Size}
		for vector := range 16 {
			places = append(places, speculationBlock+32*vector+vector*k.Type.Size%32)
		}
		for _, at := range places {
			for _, pair := range pairs {
				a, b := bytes.Clone(x), bytes.Clone(y)
				copy(a[at:], encode(kind, pair[0]))
				copy(b[at:], encode(kind, pair[1]))
				checkPair(t, k, a, b)
				checkPair(t, k, b, a)
			}
		}
	}
}

func TestMaximumSpeculatesUntilItMeetsNaN(t *testing.T) {
	needAVX2(t)
	checkSpeculation(t, 2*os.Getpagesize())
	checkSpeculation(t, longFrom+os.Getpagesize())
}

func checkSpeculation(t *testing.T, size int) {
	page := os.Getpagesize()
	for _, kind := range []fold.Kind{fold.Float32, fold.Float64} {
		for _, first := range []float64{0, -1, math.Inf(1), math.NaN()} {
			x, dst := aligned(size, 0), aligned(size, 0)
			copy(x, encode(kind, first))
			a := foldtest.FirstAccess(size, func(y unsafe.Pointer) {
				check(t, unix.Mprotect(unsafe.Slice((*byte)(y), page), unix.PROT_READ))
				lookup(t, kind, fold.Max).FoldPair(pointers(dst)[0], pointers(x)[0], y, size)
			})
			if a.Stack != nil && a.Line == "" {
				t.Skip("the sources cannot be read")
			}
			if strings.Contains(a.Line, "VMAXP") == math.IsNaN(first) {
				t.Errorf("after a %v of %v, the second page was read by %q", kind, first, a.Line)
			}
		}
	}
}

// A fault is reported at the first load of a step, which in a long loop follows the prefetches.
func TestLongMinimaPrefetch(t *testing.T) {
	needAVX2(t)
	k := lookup(t, fold.Float32, fold.Min)
	for _, size := range []int{longFrom - 32, longFrom} {
		dst := pointers(aligned(size, 0))[0]
		a := foldtest.FirstAccess(size, func(src unsafe.Pointer) { k.FoldPair(dst, src, src, size) })
		if a.Stack != nil && a.Line == "" {
			t.Skip("the sources cannot be read")
		}
		if strings.Contains(a.Previous, "PREFETCH") != (size >= longFrom) {
			t.Errorf("the first load of %d bytes follows %q", size, a.Previous)
		}
	}
}
