package sim

import (
	"math"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// each sets every d[i] to f(x[i], y[i]). The compiler inlines it, and then f.
func each[D, T any](dst, a, b unsafe.Pointer, n int, f func(x, y T) D) {
	d, x, y := unsafe.Slice((*D)(dst), n), unsafe.Slice((*T)(a), n), unsafe.Slice((*T)(b), n)
	for i := range d {
		d[i] = f(x[i], y[i])
	}
}

func subtract[T number](dst, a, b, _ unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x - y })
}

func equal[T number](dst, a, b, _ unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) bool { return x == y })
}

func less[T number](dst, a, b, _ unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) bool { return x < y })
}

func atMost[T number](dst, a, b, _ unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) bool { return x <= y })
}

func divide[T float](dst, a, b, _ unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x / y })
}

func shiftLeft[T integer](dst, a, b, _ unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x << uint64(y) })
}

func shiftRight[T integer](dst, a, b, _ unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x >> uint64(y) })
}

// root rounds a float32 twice, which is harmless: a float64 has more than twice its digits.
func root[T float](dst, a, _, _ unsafe.Pointer, n int) {
	each(dst, a, a, n, func(x, _ T) T { return T(math.Sqrt(float64(x))) })
}

func quotient[T integer](dst, a, b, _ unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T {
		if y == 0 {
			return 0
		}
		return x / y
	})
}

func convert[To, From number](dst, a, _, _ unsafe.Pointer, n int) {
	each(dst, a, a, n, func(x, _ From) To { return To(x) })
}

// saturate converts floats to integers. It handles NaN and out-of-range values itself, because
// Go's result for those depends on the processor.
func saturate[To integer, From float](dst, a, _, _ unsafe.Pointer, n int) {
	lowest, highest := To(0), ^To(0)
	if t := typeOf[To](); t.Class == ir.Signed {
		lowest, highest = To(t.SignBit()), To(t.SignBit()-1)
	}
	each(dst, a, a, n, func(x, _ From) To {
		switch {
		case x > From(lowest) && x < From(highest):
			return To(x)
		case x > 0:
			return highest
		case x < 0:
			return lowest
		}
		return 0
	})
}

// quiet takes floats by their encodings, in which a NaN is whatever lies beyond infinity.
func quiet[T uint32 | uint64](dst, a, _, _ unsafe.Pointer, n int) {
	infinity, nan := uint64(0x7f800000), uint64(ir.NaN32)
	if unsafe.Sizeof(T(0)) == 8 {
		infinity, nan = 0x7ff0000000000000, ir.NaN64
	}
	each(dst, a, a, n, func(x, _ T) T {
		if x<<1 > T(infinity<<1) {
			return T(nan)
		}
		return x
	})
}

func fused64(dst, a, b, c unsafe.Pointer, n int) {
	d, x, y, z := view[float64](dst, n), view[float64](a, n), view[float64](b, n), view[float64](c, n)
	for i := range d {
		d[i] = math.FMA(x[i], y[i], z[i])
	}
}

func fused32(dst, a, b, c unsafe.Pointer, n int) {
	d, x, y, z := view[float32](dst, n), view[float32](a, n), view[float32](b, n), view[float32](c, n)
	for i := range d {
		d[i] = float32(sumToOdd(float64(x[i])*float64(y[i]), float64(z[i]))) // the product is exact
	}
}

// sumToOdd returns a + b if that is exact, and otherwise whichever of its two neighbours has
// an odd encoding. Unlike the nearest one, that rounds to the float32 nearest the true sum.
func sumToOdd(a, b float64) float64 {
	sum := a + b
	fromB := sum - a
	lost := (a - (sum - fromB)) + (b - fromB) // NaN if the sum is not finite
	bits := math.Float64bits(sum)
	if lost < 0 || lost > 0 {
		towardsZero := (bits ^ math.Float64bits(lost)) >> 63
		bits = (bits - towardsZero) | 1
	}
	return math.Float64frombits(bits)
}
