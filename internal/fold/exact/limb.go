package exact

import "math/bits"

// Limb is one digit of an exact sum, or one of its counts: a signed integer of 128 bits. Digits are 64 bits apart, so
// carries need not be propagated until the sum is rounded, and two sums are merged limb by limb.
type Limb struct {
	Lo uint64
	Hi int64
}

// overflowed is the Hi of the sum of two limbs of which one has overflowed. It lies in the middle of such values, so
// no additions of digits lead out of them.
const overflowed = -1 << 63

// Overflowed reports whether the limb is outside the range from -2^126 up to 2^126, which takes over 2^62 digits.
func (l Limb) Overflowed() bool { return uint64(l.Hi+1<<62)>>63 != 0 }

// Plus returns the sum of two limbs. It has overflowed if either of them has.
func (l Limb) Plus(m Limb) Limb {
	if l.Overflowed() || m.Overflowed() {
		return Limb{Hi: overflowed}
	}
	lo, carry := bits.Add64(l.Lo, m.Lo, 0)
	return Limb{lo, l.Hi + m.Hi + int64(carry)}
}
