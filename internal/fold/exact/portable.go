package exact

import "math"

// minSafeProduct is a magnitude from which the 106 bits of a product end above the smallest subnormal.
const minSafeProduct = 0x1p-968

func magnitudeBits(x float64) uint64 { return math.Float64bits(x) &^ signBit }

// portableLoad defines the routine load.
func portableLoad(t Terms, j *job) {
	var bound uint64
	values := elements[float64](j.values, 0, j.terms)
	switch t {
	case Float32s:
		for i, x := range elements[float32](j.x, 0, j.terms) {
			values[i] = float64(x)
			bound = max(bound, magnitudeBits(values[i]))
		}
	case Float64s:
		for _, x := range elements[float64](j.x, 0, j.terms) {
			bound = max(bound, magnitudeBits(x))
		}
	case Float32Products:
		ys := elements[float32](j.y, 0, j.terms)
		for i, x := range elements[float32](j.x, 0, j.terms) {
			values[i] = float64(x) * float64(ys[i]) // it has 48 bits
			bound = max(bound, magnitudeBits(values[i]))
		}
	default:
		var errorBound uint64
		ys, errors := elements[float64](j.y, 0, j.terms), elements[float64](j.errors, 0, j.terms)
		for i, x := range elements[float64](j.x, 0, j.terms) {
			y := ys[i]
			product := float64(x * y) // the conversion keeps it from being fused
			if math.Abs(product) < minSafeProduct && x != 0 && y != 0 {
				j.underflow = 1
			}
			values[i], errors[i] = product, math.FMA(x, y, -product)
			bound, errorBound = max(bound, magnitudeBits(product)), max(errorBound, magnitudeBits(errors[i]))
		}
		j.errorBound = errorBound
	}
	j.valuesBound = bound
}

// portableSplit defines the routine split.
func portableSplit(j *job) {
	var upperSum, lowerSum, bound uint64
	values, upperOffset, lowerOffset := elements[float64](j.values, 0, j.terms), j.offsets[0], j.offsets[1]
	for i, x := range elements[float64](j.x, 0, j.terms) {
		upper := x + upperOffset
		x -= upper - upperOffset
		lower := x + lowerOffset
		x -= lower - lowerOffset
		upperSum, lowerSum = upperSum+math.Float64bits(upper), lowerSum+math.Float64bits(lower)
		values[i], bound = x, max(bound, magnitudeBits(x))
	}
	j.sums, j.valuesBound = [2]uint64{upperSum, lowerSum}, bound
}
