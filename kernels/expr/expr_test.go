package expr_test

import (
	"math"
	"reflect"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/kernels/expr"
	"github.com/gompirun/gompi/reduce"
)

func apply[T any](t *testing.T, f func(x, y expr.Value[T]) expr.Value[T], operands ...T) T {
	t.Helper()
	op, err := expr.Define(t.Name(), f)
	if err != nil {
		t.Fatal(err)
	}
	var srcs [][]T
	for i := range operands {
		srcs = append(srcs, operands[i:i+1])
	}
	dst := make([]T, 1)
	if err := reduce.Apply(op, dst, srcs...); err != nil {
		t.Fatal(err)
	}
	return dst[0]
}

// expect compares encodings, so that the sign of a zero counts.
func expect[T any](t *testing.T, got, want T) {
	t.Helper()
	bytes := func(v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }
	if !reflect.DeepEqual(bytes(&got), bytes(&want)) {
		t.Errorf("got %v (% x), want %v (% x)", got, bytes(&got), want, bytes(&want))
	}
}

func left[T any](f func(expr.Value[T]) expr.Value[T]) func(x, y expr.Value[T]) expr.Value[T] {
	return func(x, _ expr.Value[T]) expr.Value[T] { return f(x) }
}

func asNumber[T any](f func(x, y expr.Value[T]) expr.Value[bool]) func(x, y expr.Value[T]) expr.Value[T] {
	return func(x, y expr.Value[T]) expr.Value[T] { return expr.Convert[T](f(x, y)) }
}

func TestIntegersAreAsInGo(t *testing.T) {
	type v = expr.Value[int8]
	bit := func(b bool) int8 { return map[bool]int8{true: 1}[b] }
	orElse := func(y int8, f func() int8, other int8) int8 {
		if y == 0 {
			return other
		}
		return f()
	}
	var xs, ys []int8
	for i := range 1 << 16 {
		xs, ys = append(xs, int8(i>>8)), append(ys, int8(i))
	}
	for name, c := range map[string]struct {
		f    func(x, y v) v
		want func(x, y int8) int8
	}{
		"Add": {v.Add, func(x, y int8) int8 { return x + y }},
		"Sub": {v.Sub, func(x, y int8) int8 { return x - y }},
		"Mul": {v.Mul, func(x, y int8) int8 { return x * y }},
		"Div": {v.Div, func(x, y int8) int8 { return orElse(y, func() int8 { return x / y }, 0) }},
		"Rem": {v.Rem, func(x, y int8) int8 { return orElse(y, func() int8 { return x % y }, x) }},
		"Min": {v.Min, func(x, y int8) int8 { return min(x, y) }},
		"Max": {v.Max, func(x, y int8) int8 { return max(x, y) }},
		"And": {v.And, func(x, y int8) int8 { return x & y }},
		"Or":  {v.Or, func(x, y int8) int8 { return x | y }},
		"Xor": {v.Xor, func(x, y int8) int8 { return x ^ y }},
		"Shl": {v.Shl, func(x, y int8) int8 { return x << uint8(y) }},
		"Shr": {v.Shr, func(x, y int8) int8 { return x >> uint8(y) }},
		"Neg": {left(v.Neg), func(x, _ int8) int8 { return -x }},
		"Not": {left(v.Not), func(x, _ int8) int8 { return ^x }},
		"Abs": {left(v.Abs), func(x, _ int8) int8 { return int8(int(math.Abs(float64(x)))) }},
		"Eq":  {asNumber(v.Eq), func(x, y int8) int8 { return bit(x == y) }},
		"Ne":  {asNumber(v.Ne), func(x, y int8) int8 { return bit(x != y) }},
		"Lt":  {asNumber(v.Lt), func(x, y int8) int8 { return bit(x < y) }},
		"Le":  {asNumber(v.Le), func(x, y int8) int8 { return bit(x <= y) }},
		"Gt":  {asNumber(v.Gt), func(x, y int8) int8 { return bit(x > y) }},
		"Ge":  {asNumber(v.Ge), func(x, y int8) int8 { return bit(x >= y) }},
	} {
		got := make([]int8, len(xs))
		if err := reduce.Apply(expr.MustDefine(name, c.f), got, xs, ys); err != nil {
			t.Fatal(err)
		}
		for i := range got {
			if want := c.want(xs[i], ys[i]); got[i] != want {
				t.Fatalf("%s of %d and %d is %d, want %d", name, xs[i], ys[i], got[i], want)
			}
		}
	}
	expect(t, apply(t, left(expr.Value[uint8].Abs), 200, 0), 200)
}

func TestFloats(t *testing.T) {
	type v = expr.Value[float32]
	nan, odd, minusZero := math.Float32frombits(0x7fc00000), math.Float32frombits(0xffa00001), math.Float32frombits(1<<31)
	expect(t, apply(t, left(v.Neg), 0, 0), minusZero)
	expect(t, apply(t, left(v.Abs), minusZero, 0), 0)
	expect(t, apply(t, left(v.Abs), -3, 0), 3)
	expect(t, apply(t, left(v.Sqrt), -1, 0), nan)
	expect(t, apply(t, v.Min, 0, minusZero), minusZero)
	expect(t, apply(t, v.Max, 1, odd), nan)
	expect(t, apply(t, v.Max, odd), odd) // one operand is copied
	expect(t, apply(t, asNumber(v.Ne), nan, nan), 1)
	expect(t, apply(t, asNumber(v.Ge), nan, 1), 0)
	expect(t, apply(t, v.Add, 1e8, 1, -1e8, 1), 0)
	expect(t, apply(t, left(func(x v) v { return expr.Convert[float32](expr.Bitcast[uint32](x)) }), odd, 0), 0x7fc00000)
	expect(t, apply(t, left(func(x v) v { return expr.Convert[float32](expr.Convert[int8](x)) }), -300, 0), -128)

	// The exact square is 1 + 2^-11 + 2^-24: halfway between two float32.
	const root = 1 + 0x1p-12
	expect(t, apply(t, func(x, y v) v { return x.Mul(x).Add(y) }, root, 0x1p-80), 1+0x1p-11)
	fused := func(x, y v) v { return y.FMA(y, x) }
	expect(t, apply(t, fused, 0x1p-80, root), 1+0x1p-11+0x1p-23)
	expect(t, apply(t, fused, -0x1p-80, root), 1+0x1p-11)
}

func TestBools(t *testing.T) {
	type v = expr.Value[bool]
	for _, x := range []bool{false, true} {
		for _, y := range []bool{false, true} {
			expect(t, apply(t, v.And, x, y), x && y)
			expect(t, apply(t, v.Or, x, y), x || y)
			expect(t, apply(t, v.Eq, x, y), x == y)
			expect(t, apply(t, v.Ne, x, y), x != y)
			expect(t, apply(t, func(x, y v) v { return expr.Select(x, y, y.Not()) }, x, y), x == y)
		}
	}
}

type celsius float32

type reading struct {
	sensor uint8
	_      [3]byte
	Range  [2]celsius
	Phase  complex64
}

func TestNestedTypes(t *testing.T) {
	type v = expr.Value[reading]
	a, b := reading{sensor: 1, Range: [2]celsius{2, 3}, Phase: 4 + 5i}, reading{sensor: 6, Range: [2]celsius{7, 8}, Phase: 9 + 10i}
	expect(t, apply(t, func(x, y v) v {
		phase := expr.Field[complex64](y, "Phase")
		return expr.Make[reading](expr.Field[uint8](y, "sensor"),
			expr.Make[[2]celsius](expr.Index[celsius](expr.Field[[2]celsius](x, "Range"), 1), expr.Const[celsius](-1)),
			expr.Make[complex64](expr.Index[float32](phase, 1), expr.Index[float32](phase, 0)))
	}, a, b), reading{sensor: 6, Range: [2]celsius{3, -1}, Phase: 10 + 9i})

	later := func(x, y v) v { return expr.Select(expr.Index[uint8](x, 0).Lt(expr.Index[uint8](y, 0)), y, x) }
	(*[4]byte)(unsafe.Pointer(&b))[2] = 0xff
	expect(t, apply(t, later, a, b, a), reading{sensor: 6, Range: b.Range, Phase: b.Phase})
	expect(t, apply(t, func(_, _ v) v { return expr.Const(a) }, b, b), a)
	expect(t, apply(t, func(x, _ expr.Value[struct{ _ int32 }]) expr.Value[struct{ _ int32 }] { return x }, struct{ _ int32 }{}, struct{ _ int32 }{}), struct{ _ int32 }{})
}
