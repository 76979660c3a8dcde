package reduce

import (
	"strconv"

	"github.com/gompirun/gompi/internal/fold/minifloat"
)

// Float16 is an IEEE 754 binary16 number: 5 bits of exponent and 10 of fraction.
// The zero value is +0, and == compares encodings.
type Float16 struct{ bits minifloat.Float16 }

// NewFloat16 rounds f to nearest even. A value that rounds beyond ±65504 gives
// an infinity.
func NewFloat16(f float32) Float16 { return Float16{minifloat.NewFloat16(f)} }

// Float16FromBits returns the Float16 with the given encoding.
func Float16FromBits(b uint16) Float16 { return Float16{minifloat.Float16(b)} }

// Float32 returns the value of f, exactly.
func (f Float16) Float32() float32 { return f.bits.Float32() }

// Bits returns the encoding of f.
func (f Float16) Bits() uint16 { return uint16(f.bits) }

// String formats the value of f as a float32.
func (f Float16) String() string { return format(f.Float32()) }

// BFloat16 is the upper half of a float32: 8 bits of exponent and 7 of fraction.
// The zero value is +0, and == compares encodings.
type BFloat16 struct{ bits minifloat.BFloat16 }

// NewBFloat16 rounds f to nearest even. Overflow gives an infinity.
func NewBFloat16(f float32) BFloat16 { return BFloat16{minifloat.NewBFloat16(f)} }

// BFloat16FromBits returns the BFloat16 with the given encoding.
func BFloat16FromBits(b uint16) BFloat16 { return BFloat16{minifloat.BFloat16(b)} }

// Float32 returns the value of f, exactly.
func (f BFloat16) Float32() float32 { return f.bits.Float32() }

// Bits returns the encoding of f.
func (f BFloat16) Bits() uint16 { return uint16(f.bits) }

// String formats the value of f as a float32.
func (f BFloat16) String() string { return format(f.Float32()) }

// Float8E4M3 is the OCP 8-bit float with 4 bits of exponent and 3 of fraction.
// It has NaN but no infinity. The zero value is +0, and == compares encodings.
type Float8E4M3 struct{ bits minifloat.Float8E4M3 }

// NewFloat8E4M3 rounds f to nearest even. It does not saturate: an infinity, or
// a value that rounds beyond ±448, gives NaN.
func NewFloat8E4M3(f float32) Float8E4M3 { return Float8E4M3{minifloat.NewFloat8E4M3(f)} }

// Float8E4M3FromBits returns the Float8E4M3 with the given encoding.
func Float8E4M3FromBits(b uint8) Float8E4M3 { return Float8E4M3{minifloat.Float8E4M3(b)} }

// Float32 returns the value of f, exactly.
func (f Float8E4M3) Float32() float32 { return f.bits.Float32() }

// Bits returns the encoding of f.
func (f Float8E4M3) Bits() uint8 { return uint8(f.bits) }

// String formats the value of f as a float32.
func (f Float8E4M3) String() string { return format(f.Float32()) }

// Float8E5M2 is the OCP 8-bit float with 5 bits of exponent and 2 of fraction.
// The zero value is +0, and == compares encodings.
type Float8E5M2 struct{ bits minifloat.Float8E5M2 }

// NewFloat8E5M2 rounds f to nearest even. A value that rounds beyond ±57344
// gives an infinity.
func NewFloat8E5M2(f float32) Float8E5M2 { return Float8E5M2{minifloat.NewFloat8E5M2(f)} }

// Float8E5M2FromBits returns the Float8E5M2 with the given encoding.
func Float8E5M2FromBits(b uint8) Float8E5M2 { return Float8E5M2{minifloat.Float8E5M2(b)} }

// Float32 returns the value of f, exactly.
func (f Float8E5M2) Float32() float32 { return f.bits.Float32() }

// Bits returns the encoding of f.
func (f Float8E5M2) Bits() uint8 { return uint8(f.bits) }

// String formats the value of f as a float32.
func (f Float8E5M2) String() string { return format(f.Float32()) }

func format(f float32) string { return strconv.FormatFloat(float64(f), 'g', -1, 32) }
