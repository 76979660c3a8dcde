package clc

import (
	"fmt"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// A scalar is a type of OpenCL C.
type scalar ir.Type

func (t scalar) String() string {
	switch t.Class {
	case ir.Bool:
		return "bool"
	case ir.Float:
		return map[int]string{4: "float", 8: "double"}[t.Size]
	case ir.Unsigned:
		return "u" + t.signed().String()
	}
	return map[int]string{1: "char", 2: "short", 4: "int", 8: "long"}[t.Size]
}

func (t scalar) bits() int { return 8 * t.Size }

func (t scalar) signed() scalar { return scalar{ir.Signed, t.Size} }

func (t scalar) unsigned() scalar { return scalar{ir.Unsigned, t.Size} }

// wrapping is the type in which C works on an integer without overflow.
func (t scalar) wrapping() scalar { return scalar{ir.Unsigned, max(t.Size, 4)} }

// encoding returns an expression for the bits of x, which has this type, as an unsigned integer.
func (t scalar) encoding(x string) string {
	if t.Class == ir.Float {
		return fmt.Sprintf("as_%v(%s)", t.unsigned(), x)
	}
	return fmt.Sprintf("(%v)(%s)", t.unsigned(), x)
}

// decoded returns an expression for the value that has the low bits of an integer as its encoding.
func (t scalar) decoded(bits string) string {
	if t.Class == ir.Float {
		return fmt.Sprintf("as_%v((%v)(%s))", t, t.unsigned(), bits)
	}
	return fmt.Sprintf("(%v)(%s)", t, bits)
}

func (t scalar) constant(bits uint64) string { return t.decoded(fmt.Sprintf("%#xUL", bits)) }

// arithmetic applies +, - or *, under which integers wrap.
func (t scalar) arithmetic(x, sign, y string) string {
	if t.Class == ir.Float {
		return fmt.Sprintf("%s %s %s", x, sign, y)
	}
	return fmt.Sprintf("(%v)((%v)%s %s (%[2]v)%[5]s)", t, t.wrapping(), x, sign, y)
}

// bitwise applies &, | or ^ to the encodings.
func (t scalar) bitwise(x, sign, y string) string {
	return t.decoded(t.encoding(x) + " " + sign + " " + t.encoding(y))
}

// order returns an integer that is ordered as x is. Among floats, -0 is below +0, and every NaN is beyond all else: below
// if least, and otherwise above.
func (t scalar) order(x string, least bool) string {
	if t.Class != ir.Float {
		return x
	}
	top := ir.Type(t).SignBit() - 1
	nan := top
	if least {
		nan = ^top
	}
	bits := fmt.Sprintf("as_%v(%s)", t.signed(), x)
	return fmt.Sprintf("(isnan(%s) ? %s : %s < 0 ? %[3]s ^ %s : %[3]s)", x, t.signed().constant(nan), bits, t.signed().constant(top))
}

// beats returns the condition on which y is the lesser of the two, or else the greater.
func (t scalar) beats(y, x string, least bool) string {
	if least {
		return t.order(y, least) + " < " + t.order(x, least)
	}
	return t.order(y, least) + " > " + t.order(x, least)
}

// extreme is Go's min or max.
func (t scalar) extreme(x, y string, least bool) string {
	return fmt.Sprintf("%s ? %s : %s", t.beats(y, x, least), y, x)
}
