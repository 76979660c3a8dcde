package exact

import (
	"math"
	"math/bits"
	"unsafe"
)

const (
	// unitExponent is that of the lowest bit of a Sum, which is the square of the smallest float64.
	unitExponent = 2 * minExponent
	// digits reach past the largest product, which is below 2^2048, by enough for a device's carries.
	digits = 67
)

// The format of a float64.
const (
	fractionBits = 52
	fractionMask = 1<<fractionBits - 1
	signBit      = 1 << 63
	notFinite    = 0x7ff // the exponent field of infinities and NaNs
	minExponent  = -1074 // of the lowest bit of a subnormal
)

// Sum is an exact sum of floats and of their products. The zero Sum is empty. One value has many
// representations, so only the results of Float64 can be compared.
//
// kernels/src/exact.cu writes the same layout.
type Sum struct {
	digits [digits]Limb // digit i has the weight 2^(unitExponent + 64i)

	// Of these counts it only matters whether they are zero.
	terms, nans, plusInfinities, minusInfinities Limb
	// positives is zero if all terms are -0, and is not if a term has no minus sign. That decides the
	// sign of a sum that is zero.
	positives Limb
}

// Merge adds the terms of another sum.
func (s *Sum) Merge(t *Sum) {
	limbs := s.limbs()
	for i, l := range t.limbs() {
		limbs[i] = limbs[i].Plus(l)
	}
}

// allLimbs has the layout of a Sum, which consists of nothing else.
type allLimbs [unsafe.Sizeof(Sum{}) / unsafe.Sizeof(Limb{})]Limb

func (s *Sum) limbs() *allLimbs { return (*allLimbs)(unsafe.Pointer(s)) }

func (l *Limb) addUnsigned(digit uint64) {
	lo, carry := bits.Add64(l.Lo, digit, 0)
	l.Lo, l.Hi = lo, l.Hi+int64(carry)
}

func (l *Limb) addSigned(digit int64) {
	lo, carry := bits.Add64(l.Lo, uint64(digit), 0)
	l.Lo, l.Hi = lo, l.Hi+digit>>63+int64(carry)
}

func (l Limb) isZero() bool { return l == Limb{} }

// align returns m × 2^exponent as two digits, and the index of the lower one.
func align(m int64, exponent int) (index uint, lower uint64, upper int64) {
	position := uint(exponent - unitExponent)
	return position / 64, uint64(m) << (position % 64), m >> 1 >> (^position % 64)
}

func (s *Sum) addDigits(index uint, lower uint64, upper int64) {
	s.digits[index].addUnsigned(lower)
	s.digits[index+1].addSigned(upper)
}

// exponentField returns the biased exponent of a float64 with these bits.
func exponentField(b uint64) int { return int(b >> fractionBits & notFinite) }

// decompose returns the m and exponent for which a finite float64 with these bits is m × 2^exponent.
func decompose(b uint64) (m int64, exponent int) {
	field, sign := exponentField(b), int64(b)>>63
	normal := (field + notFinite) >> 11 // 0 for a field of 0, and otherwise 1
	m = int64(b&fractionMask) | int64(normal)<<fractionBits
	return m ^ sign - sign, field - normal + minExponent
}

// addEach adds values one at a time.
func addEach[T float32 | float64](s *Sum, xs []T) {
	signs := uint64(signBit)
	for _, x := range xs {
		b := math.Float64bits(float64(x))
		signs &= b
		if exponentField(b) == notFinite {
			s.addNotFinite(float64(x))
			continue
		}
		s.addDigits(align(decompose(b)))
	}
	s.count(len(xs), signs == 0)
}

// addEachProduct adds the products of two equally long vectors one at a time.
func addEachProduct[T float32 | float64](s *Sum, xs, ys []T) {
	signs := uint64(signBit)
	for i := range xs {
		x, y := float64(xs[i]), float64(ys[i])
		a, b := math.Float64bits(x), math.Float64bits(y)
		signs &= a ^ b
		if exponentField(a) == notFinite || exponentField(b) == notFinite {
			s.addNotFinite(x * y)
			continue
		}
		m, mExponent := decompose(a)
		n, nExponent := decompose(b)
		upper, lo := bits.Mul64(uint64(m), uint64(n))
		hi := int64(upper) - m>>63&n - n>>63&m // makes the product a signed one

		position := uint(mExponent + nExponent - unitExponent)
		index, left, right := position/64, position%64, ^position%64
		s.digits[index].addUnsigned(lo << left)
		s.addDigits(index+1, uint64(hi)<<left|lo>>1>>right, hi>>1>>right)
	}
	s.count(len(xs), signs == 0)
}

func (s *Sum) addNotFinite(x float64) {
	count := &s.nans
	if x > 0 {
		count = &s.plusInfinities
	} else if x < 0 {
		count = &s.minusInfinities
	}
	count.addUnsigned(1)
}

func (s *Sum) count(terms int, positive bool) {
	s.terms.addUnsigned(uint64(terms))
	if positive {
		s.positives.addUnsigned(1)
	}
}
