package fold

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/exact"
)

// The loops of the portable definition. Each operator has its own, because Go
// does not inline an operator that is passed to a generic loop.

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	float  interface{ float32 | float64 }
	number interface{ integer | float }
)

func operands[T any](dst, x, y unsafe.Pointer, n int) (d, a, b []T) {
	return unsafe.Slice((*T)(dst), n), unsafe.Slice((*T)(x), n), unsafe.Slice((*T)(y), n)
}

func sum[T number](dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[T](dst, x, y, n)
	for i := range d {
		d[i] = a[i] + b[i]
	}
}

func product[T number](dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[T](dst, x, y, n)
	for i := range d {
		d[i] = a[i] * b[i]
	}
}

func minimum[T number](dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[T](dst, x, y, n)
	for i := range d {
		d[i] = min(a[i], b[i])
	}
}

func maximum[T number](dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[T](dst, x, y, n)
	for i := range d {
		d[i] = max(a[i], b[i])
	}
}

func bitAnd[T integer](dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[T](dst, x, y, n)
	for i := range d {
		d[i] = a[i] & b[i]
	}
}

func bitOr[T integer](dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[T](dst, x, y, n)
	for i := range d {
		d[i] = a[i] | b[i]
	}
}

func bitXor[T integer](dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[T](dst, x, y, n)
	for i := range d {
		d[i] = a[i] ^ b[i]
	}
}

func and[T integer](dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[T](dst, x, y, n)
	for i := range d {
		d[i] = T(bit(a[i] != 0) & bit(b[i] != 0))
	}
}

func or[T integer](dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[T](dst, x, y, n)
	for i := range d {
		d[i] = T(bit(a[i]|b[i] != 0))
	}
}

func xor[T integer](dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[T](dst, x, y, n)
	for i := range d {
		d[i] = T(bit(a[i] != 0) ^ bit(b[i] != 0))
	}
}

func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

func divide[T, Wide number](x unsafe.Pointer, n, ranks int) {
	a := view[T](x, n)
	for i := range a {
		a[i] = T(Wide(a[i]) / Wide(ranks))
	}
}

func multiply[T float](x unsafe.Pointer, n int, factor float64) {
	a, rounded := view[T](x, n), T(factor)
	for i := range a {
		a[i] *= rounded
	}
}

func sumLimbs(dst, x, y unsafe.Pointer, n int) {
	d, a, b := operands[exact.Limb](dst, x, y, n)
	for i := range d {
		d[i] = a[i].Plus(b[i])
	}
}

// complexProduct does not use Go's complex multiplication, which works in
// float64 and may be fused. The conversions forbid fusing here.
func complexProduct[T float](dst, x, y unsafe.Pointer, n int) {
	out, left, right := operands[[2]T](dst, x, y, n)
	for i := range out {
		a, b, c, d := left[i][0], left[i][1], right[i][0], right[i][1]
		out[i][0], out[i][1] = T(a*c)-T(b*d), T(a*d)+T(b*c) //nolint:unconvert // they round each product
	}
}
