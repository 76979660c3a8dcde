package exact

import (
	"math"
	"math/bits"
	"slices"
)

// Float64 returns the sum rounded to nearest, with ties to even. It is NaN if a limb has overflowed.
func (s *Sum) Float64() float64 {
	plus, minus := !s.plusInfinities.isZero(), !s.minusInfinities.isZero()
	switch {
	case !s.nans.isZero(), plus && minus, slices.ContainsFunc(s.limbs()[:], Limb.Overflowed):
		return math.NaN()
	case plus:
		return math.Inf(1)
	case minus:
		return math.Inf(-1)
	}
	var m magnitude
	sign := m.set(s)
	length := m.bitLen()
	if length == 0 && !s.terms.isZero() && s.positives.isZero() {
		sign = signBit
	}
	return math.Float64frombits(sign | m.round(length))
}

// A magnitude is an unsigned integer in the units of a Sum, with its lowest word first.
type magnitude [digits + 1]uint64

// set propagates the carries of a sum, and returns its sign bit.
func (m *magnitude) set(s *Sum) (sign uint64) {
	var carry int64
	for i, d := range &s.digits {
		d.addSigned(carry)
		m[i], carry = d.Lo, d.Hi
	}
	m[digits] = uint64(carry)
	if carry >= 0 {
		return 0
	}
	var borrow uint64
	for i, word := range m {
		m[i], borrow = bits.Sub64(0, word, borrow)
	}
	return signBit
}

func (m *magnitude) bitLen() int {
	for i, word := range slices.Backward(m[:]) {
		if word != 0 {
			return 64*i + bits.Len64(word)
		}
	}
	return 0
}

// round returns the bits of the float64 that is nearest to a magnitude with this bitLen.
func (m *magnitude) round(length int) uint64 {
	const subnormal = minExponent - unitExponent
	lowest := max(length-(fractionBits+1), subnormal) // of the bits that are kept
	if lowest-subnormal >= notFinite-1 {
		return notFinite << fractionBits
	}
	i, shift := (lowest-1)/64, uint(lowest-1)%64
	window := m[i]>>shift | m[i+1]<<(64-shift)
	kept, half := window>>1, window&1
	if kept&1 != 0 || m[i]<<(64-shift) != 0 || slices.ContainsFunc(m[:i], func(word uint64) bool { return word != 0 }) {
		kept += half
	}
	// The leading bit adds 1 to the exponent field, and a carry out of it adds another, up to infinity.
	return uint64(lowest-subnormal)<<fractionBits + kept
}
