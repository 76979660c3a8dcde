package fold_test

import (
	"math"
	"strings"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/reduce"
)

// widened returns the float32 values of some 16- or 8-bit floats.
func widened(kind fold.Kind, src []byte) (values []float32) {
	for _, b := range src {
		switch kind {
		case fold.Float8E4M3:
			values = append(values, reduce.Float8E4M3FromBits(b).Float32())
		case fold.Float8E5M2:
			values = append(values, reduce.Float8E5M2FromBits(b).Float32())
		}
	}
	for i := 0; i < len(src) && kind <= fold.BFloat16; i += 2 {
		bits := uint16(src[i]) | uint16(src[i+1])<<8
		values = append(values, map[fold.Kind]float32{fold.Float16: half(bits).Float32(), fold.BFloat16: brain(bits).Float32()}[kind])
	}
	return values
}

func TestAWideFoldIsTheFloat32FoldOfItsSources(t *testing.T) {
	eachLevel(t, func(t *testing.T) {
		for _, k := range fold.Derived() {
			if !k.IsWide() {
				continue
			}
			op := fold.Builtin(k.Code)
			if k.Scaled {
				op = fold.ScaledSum(k.Factor)
			}
			for _, n := range []int{1, 2, 3, 9} {
				srcs, pass := sources(k, false, n, 331), fold.Pass{Ranks: n}
				for i := range 256 { // every 8-bit value, and many 16-bit ones
					srcs[0][i] = byte(i)
				}
				var floats [][]byte
				for _, src := range srcs {
					floats = append(floats, bytesOf(widened(k.Type.Kind, src)))
				}
				got := aligned(4*331, 0)
				k.Fold(pass, pointers(got), pointers(srcs...), 331)
				check(t, foldtest.Diff(got, foldtest.Reference(resolve[float32](t, op), pass, floats), k, false))
			}
		}
	})
}

func TestScaledSum(t *testing.T) {
	big, tenth := reduce.NewFloat16(60000), 0.1
	eachLevel(t, func(t *testing.T) {
		applied(t, reduce.ScaledSum(0.1), 3*tenth, 1.0, 2)
		applied(t, reduce.ScaledSum(0.1), 9*float32(tenth), 4, 5) // the product with the factor as a float64 rounds to 0.9
		applied(t, reduce.ScaledSum(1), float32(0), 1e8, 1, -1e8, 1)
		applied(t, reduce.ScaledSum(-2), complex64(-6-2i), 1+1i, 2)
		applied(t, reduce.ScaledSum(3), 21.0, 7)
		applied(t, reduce.ScaledSum(0), 0.0, 7)
		applied(t, reduce.ScaledSum(0.25), reduce.NewFloat16(45000), big, big, big) // the sum is no Float16
		applied(t, reduce.ScaledSum(0x1p-10), reduce.NewFloat8E4M3(0.875), reduce.NewFloat8E4M3(448), reduce.NewFloat8E4M3(448))
		applied(t, reduce.ScaledSum(1e-300), [2]float64{2e-300, 0}, [2]float64{1, 1}, [2]float64{1, -1})
	})
	if a, b := resolve[float32](t, fold.ScaledSum(0.5)), resolve[float32](t, fold.ScaledSum(0.25)); a.ID == b.ID || a.ID < 256 || a.Name != "ScaledSum(0.5)" {
		t.Errorf("%s has ID %d, and %s has %d", a.Name, a.ID, b.Name, b.ID)
	}
}

func TestAFewFactorsAllocateNothing(t *testing.T) {
	if n := testing.AllocsPerRun(10, func() {
		for _, factor := range [...]float64{2, 3, 4} {
			if k := resolve[float64](t, fold.ScaledSum(factor)); k.Factor != factor {
				t.Errorf("got the kernel of %v for %v", k.Factor, factor)
			}
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestDerivedKernelsThatDoNotExist(t *testing.T) {
	wide := func(k *fold.Kernel) error {
		_, err := k.Wide()
		return err
	}
	sum := fold.Builtin(fold.Sum)
	for want, err := range map[string]error{
		"ScaledSum is not defined on int32":                          failure[int32](fold.ScaledSum(2)),
		"ScaledSum is not defined on struct { A float32 }":           failure[struct{ A float32 }](fold.ScaledSum(2)),
		"ScaledSum(NaN) is not a finite number":                      failure[float64](fold.ScaledSum(math.NaN())),
		"ScaledSum(-Inf) is not a finite number":                     failure[float64](fold.ScaledSum(math.Inf(-1))),
		"ScaledSum(1e+39) is beyond the range of float32":            failure[float32](fold.ScaledSum(1e39)),
		"ScaledSum(1e-50) is beyond the range of float32":            failure[reduce.BFloat16](fold.ScaledSum(1e-50)),
		"float32, which is no 16- or 8-bit float":                    wide(resolve[float32](t, sum)),
		"fold_test.port, which is no 16- or 8-bit float":             wide(resolve[port](t, sum)),
		"[2]reduce.Float16, which is no 16- or 8-bit float":          wide(resolve[[2]reduce.Float16](t, sum)),
		"BitOr has no float32 result":                                wide(resolve[half](t, fold.Builtin(fold.BitOr))),
		`user operator "f" has no float32 result: only the built-in`: wide(resolve[half](t, fold.Func("f", func(_, _, _ []half) {}))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

// The sources of all are read with vectors, which for 8-bit floats includes widening them.
func TestDerivedKernelsRunVectorCode(t *testing.T) {
	const count = 1024
	eachLevel(t, func(t *testing.T) {
		for _, k := range fold.Derived() {
			if k.Type.Kind == fold.Limb {
				continue
			}
			dsts := pointers(aligned(count*k.ResultSize, 0))
			a := foldtest.FirstAccess(count*k.Type.Size, func(src unsafe.Pointer) {
				k.Fold(fold.Pass{Ranks: 2}, dsts, []unsafe.Pointer{src, src}, count)
			})
			if a.In("simd.") != (fold.Active() != fold.None) || k.IsWide() && a.In("inTiles") != (fold.Active() == fold.None) {
				t.Errorf("the sources of %s on %s were read by %v", k.Name, k.Type.Name, a.Stack)
			}
		}
	})
}
