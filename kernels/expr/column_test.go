package expr_test

import (
	"bytes"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/test/exprtest"
	"github.com/gompirun/gompi/kernels/expr"
)

// atLevel runs f with a SIMD level active. At level none, the simulator evaluates every operator.
func atLevel(level fold.Level, f func()) {
	defer fold.UseLevel(fold.Active())
	fold.UseLevel(level)
	f()
}

func needColumns(t *testing.T) {
	if fold.Active() == fold.None {
		t.Skip("no SIMD level is active")
	}
}

func filled(k *fold.Kernel, count int, seed uint64) []byte {
	b := make([]byte, max(count*k.Type.Size, 16))[:count*k.Type.Size]
	foldtest.Fill(b, k, false, seed)
	return b
}

func foldPair(k *fold.Kernel, dst, x, y []byte, count int) {
	k.FoldPair(unsafe.Pointer(&dst[0]), unsafe.Pointer(&x[0]), unsafe.Pointer(&y[0]), count*k.Type.Size)
}

// matchSimulator folds count elements into a third operand and into each source, and checks that the
// element after them is left alone.
func matchSimulator(t *testing.T, k *fold.Kernel, count int) {
	t.Helper()
	before := [][]byte{filled(k, count+1, 1), filled(k, count+1, 2), filled(k, count+1, 3)}
	want := make([]byte, count*k.Type.Size)
	atLevel(fold.None, func() { foldPair(k, want, before[0], before[1], count) })
	for into := range before {
		operands := [][]byte{bytes.Clone(before[0]), bytes.Clone(before[1]), bytes.Clone(before[2])}
		foldPair(k, operands[into], operands[0], operands[1], count)
		if err := foldtest.Diff(operands[into][:len(want)], want, k, false); err != nil {
			t.Errorf("%d elements into operand %d: %v", count, into, err)
		}
		if !bytes.Equal(operands[into][len(want):], before[into][len(want):]) {
			t.Errorf("%s wrote beyond %d elements", k.Name, count)
		}
	}
}

func define[T any](name string, f func(x, y expr.Value[T]) expr.Value[T]) *fold.Kernel {
	return exprtest.Kernel[T](expr.MustDefine(fmt.Sprint(name, " on ", reflect.TypeFor[T]()), f))
}

func TestStructsAreEvaluatedInColumns(t *testing.T) {
	needColumns(t)
	inColumns := func(k *fold.Kernel, count int) bool {
		dst := unsafe.Pointer(&filled(k, count, 1)[0])
		a := foldtest.FirstAccess(count*k.Type.Size, func(src unsafe.Pointer) { k.FoldPair(dst, src, src, count*k.Type.Size) })
		return a.In("column.avx2Run")
	}
	matrix := exprtest.Kernel[exprtest.Matrix](exprtest.MatrixProduct)
	for _, k := range []*fold.Kernel{matrix, exprtest.Kernel[exprtest.DoubleDouble](exprtest.DoubleDoubleSum), exprtest.Every()[0]} {
		if !inColumns(k, 8) {
			t.Errorf("%s is not evaluated in columns", k.Name)
		}
	}
	if inColumns(matrix, 7) || inColumns(exprtest.Kernel[float32](exprtest.AbsMax), 64) {
		t.Error("less than a vector, or an element of one number, is evaluated in columns")
	}
	atLevel(fold.None, func() {
		if inColumns(matrix, 64) {
			t.Error("level none uses vector code")
		}
	})
}

// Nearly all of these have 64-bit lanes.
func TestColumnsMatchTheSimulator(t *testing.T) {
	needColumns(t)
	for _, k := range append(exprtest.Every(), exprtest.Samples()...) {
		matchSimulator(t, k, 1003)
	}
	for seed := range uint64(2 * exprtest.Layouts) {
		matchSimulator(t, exprtest.Random(seed), 131)
	}
}

// narrow has the numbers that can be converted to each other in 32-bit lanes, and to a float32.
type narrow struct {
	I8  int8
	U8  uint8
	I16 int16
	U16 uint16
	I32 int32
}

type narrowResults[T any] struct {
	Numbers   [14]T
	Relations [3]bool
	Integers  narrow
	Unsigned  uint32
	Float     float32
}

// inNarrowLanes returns an operator with each operation on T that needs no more than 32-bit lanes.
func inNarrowLanes[T any]() *fold.Kernel {
	kind := reflect.TypeFor[T]().Kind()
	return define("narrow lanes", func(x, y expr.Value[narrowResults[T]]) expr.Value[narrowResults[T]] {
		left, right := expr.Field[[14]T](x, "Numbers"), expr.Field[[14]T](y, "Numbers")
		a, b, c := expr.Index[T](left, 0), expr.Index[T](right, 1), expr.Index[T](right, 13)
		numbers := []expr.Part{a.Add(b), a.Sub(b), a.Mul(b).Add(c), a.Min(b), a.Max(b), a.Neg(), a.Abs(), expr.Select(a.Add(c).Lt(b), b, c)}
		integers, unsigned, float := expr.Field[narrow](x, "Integers"), expr.Field[uint32](x, "Unsigned"), expr.Field[float32](y, "Float")
		if kind == reflect.Float32 {
			numbers = append(numbers, a.Div(b), a.Sqrt(), a.FMA(b, c), a, b, expr.Bitcast[T](unsigned))
			unsigned = expr.Bitcast[uint32](a)
		} else {
			count := b.And(expr.Convert[T](expr.Const[int8](31)))
			numbers = append(numbers, a.And(b).Xor(c), a.Or(b).Not(), a.Shl(b), a.Shr(b), a.Shl(count), a.Shr(count))
			unsigned = expr.Convert[uint32](a)
			integers = expr.Make[narrow](expr.Convert[int8](a), expr.Convert[uint8](a), expr.Convert[int16](a), expr.Convert[uint16](a), expr.Convert[int32](a))
		}
		if kind != reflect.Uint32 {
			float = expr.Convert[float32](a)
		}
		return expr.Make[narrowResults[T]](expr.Make[[14]T](numbers...), expr.Make[[3]bool](a.Eq(b), a.Lt(b), a.Le(b)), integers, unsigned, float)
	})
}

func TestNarrowLanesMatchTheSimulator(t *testing.T) {
	needColumns(t)
	for _, k := range []*fold.Kernel{
		inNarrowLanes[int8](), inNarrowLanes[int16](), inNarrowLanes[int32](),
		inNarrowLanes[uint8](), inNarrowLanes[uint16](), inNarrowLanes[uint32](), inNarrowLanes[float32](),
	} {
		matchSimulator(t, k, 2003)
	}
}

// rotations returns two operators on an array of bytes, with 32-bit and with 64-bit lanes. Each byte of a
// result depends on others, so a chunk that is stored over a source too soon shows.
func rotations[T any]() []*fold.Kernel {
	n := reflect.TypeFor[T]().Len()
	with := func(f func(a, b expr.Value[uint8]) expr.Value[uint8]) *fold.Kernel {
		return define("rotation", func(x, y expr.Value[T]) expr.Value[T] {
			var parts []expr.Part
			for i := range n {
				parts = append(parts, f(expr.Index[uint8](x, n-1-i), expr.Index[uint8](y, (i+1)%n)))
			}
			return expr.Make[T](parts...)
		})
	}
	return []*fold.Kernel{with(expr.Value[uint8].Sub), with(expr.Value[uint8].Rem)}
}

func TestEveryTranspose(t *testing.T) {
	needColumns(t)
	for _, kernels := range [][]*fold.Kernel{
		rotations[[2]uint8](), rotations[[4]uint8](), rotations[[8]uint8](), rotations[[16]uint8](), rotations[[31]uint8](), rotations[[255]uint8](),
	} {
		for _, k := range kernels {
			for _, count := range []int{3, 4, 7, 8, 9, 32, 16<<10/k.Type.Size + 13} {
				matchSimulator(t, k, count)
			}
		}
	}
}

func TestColumnsAreSafeForConcurrentUse(t *testing.T) {
	needColumns(t)
	const count = 3000
	k := exprtest.Kernel[exprtest.Matrix](exprtest.MatrixProduct)
	var users sync.WaitGroup
	for seed := range uint64(4) {
		x, y, want := filled(k, count, seed), filled(k, count, seed+1), filled(k, count, 0)
		foldPair(k, want, x, y, count)
		users.Go(func() {
			got := make([]byte, len(want))
			for range 50 {
				foldPair(k, got, x, y, count)
				if !bytes.Equal(got, want) {
					t.Error("the results differ between calls")
				}
			}
		})
	}
	users.Wait()
}
