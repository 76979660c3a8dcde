// Package minifloat converts between float32 and the 16- and 8-bit floats.
//
// Widening is exact. Narrowing rounds to nearest even and keeps subnormals.
// Every function is pure, so all may run concurrently.
package minifloat

import "math"

// Float16 is the bit pattern of an IEEE 754 binary16.
type Float16 uint16

// BFloat16 is the upper half of a float32.
type BFloat16 uint16

// Float8E4M3 is the bit pattern of an OCP E4M3: no infinity, one NaN of each sign.
type Float8E4M3 uint8

// Float8E5M2 is the bit pattern of an OCP E5M2: the upper half of a Float16.
type Float8E5M2 uint8

const (
	signBit  = 1 << 31
	infinity = 0xff << 23
)

// round returns the pattern nearest to the float32 magnitude abs, in a format
// with the given fraction width and bias and no upper limit on the exponent.
func round(abs, fraction, bias uint32) uint32 {
	if abs < (128-bias)<<23 {
		// One unit in the last place of anchor is the format's smallest
		// subnormal, so the addition does the rounding.
		anchor := (151 - bias - fraction) << 23
		return math.Float32bits(math.Float32frombits(abs)+math.Float32frombits(anchor)) - anchor
	}
	drop := 23 - fraction
	return (abs - (127-bias)<<23 + 1<<(drop-1) - 1 + abs>>drop&1) >> drop
}

// NewFloat16 rounds f. Overflow gives infinity.
func NewFloat16(f float32) Float16 {
	b := math.Float32bits(f)
	sign, abs := b>>31<<15, b&^signBit
	if abs > infinity {
		return Float16(sign | 0x7e00)
	}
	return Float16(sign | min(round(abs, 10, 15), 0x7c00))
}

// NewBFloat16 rounds f. Overflow gives infinity.
func NewBFloat16(f float32) BFloat16 {
	b := math.Float32bits(f)
	if b&^signBit > infinity {
		return BFloat16(b>>16 | 0x40)
	}
	return BFloat16((b + 0x7fff + b>>16&1) >> 16)
}

// NewFloat8E4M3 rounds f. Overflow and infinity give NaN.
func NewFloat8E4M3(f float32) Float8E4M3 {
	b := math.Float32bits(f)
	return Float8E4M3(b>>31<<7 | min(round(b&^signBit, 3, 7), 0x7f))
}

// NewFloat8E5M2 rounds f. Overflow gives infinity.
func NewFloat8E5M2(f float32) Float8E5M2 {
	b := math.Float32bits(f)
	sign, abs := b>>31<<7, b&^signBit
	if abs > infinity {
		return Float8E5M2(sign | 0x7e)
	}
	return Float8E5M2(sign | min(round(abs, 2, 15), 0x7c))
}

// Float32 returns the value of h.
func (h Float16) Float32() float32 {
	abs := uint32(h & 0x7fff)
	b := abs<<13 + (127-15)<<23
	if abs >= 0x7c00 {
		b |= infinity
	} else if abs < 0x400 {
		b = math.Float32bits(float32(abs) * 0x1p-24)
	}
	return math.Float32frombits(b | uint32(h>>15)<<31)
}

// Float32 returns the value of h.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h) << 16) }

// Float32 returns the value of q.
func (q Float8E4M3) Float32() float32 { return e4m3Values[q] }

// Float32 returns the value of q.
func (q Float8E5M2) Float32() float32 { return e5m2Values[q] }

var e4m3Values, e5m2Values [256]float32

func init() {
	for q := range 256 {
		e5m2Values[q] = Float16(q << 8).Float32()
		// Aligned with the fields of a Float16, E4M3 differs only in its bias.
		e4m3Values[q] = Float16(q&0x80<<8|q&0x7f<<7).Float32() * (1 << (15 - 7))
	}
	e4m3Values[0x7f] = float32(math.NaN())
	e4m3Values[0xff] = -e4m3Values[0x7f]
}
