package clc

import (
	_ "embed"
	"fmt"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

//go:embed formats.cl
var formatsSource string

// numbers has the type in which each kind's numbers are worked on.
var numbers = map[fold.Kind]scalar{
	fold.Int8: {ir.Signed, 1}, fold.Int16: {ir.Signed, 2}, fold.Int32: {ir.Signed, 4}, fold.Int64: {ir.Signed, 8},
	fold.Uint8: {ir.Unsigned, 1}, fold.Uint16: {ir.Unsigned, 2}, fold.Uint32: {ir.Unsigned, 4}, fold.Uint64: {ir.Unsigned, 8},
	fold.Float32: {ir.Float, 4}, fold.Float64: {ir.Float, 8}, fold.Complex64: {ir.Float, 4}, fold.Complex128: {ir.Float, 8},
	fold.Float16: {ir.Float, 4}, fold.BFloat16: {ir.Float, 4}, fold.Float8E4M3: {ir.Float, 4}, fold.Float8E5M2: {ir.Float, 4},
	fold.LocInt32: {ir.Signed, 4}, fold.LocInt64: {ir.Signed, 8}, fold.LocFloat32: {ir.Float, 4}, fold.LocFloat64: {ir.Float, 8},
}

// arithmetic is the parts of an operator's source.
type arithmetic struct {
	helpers         string
	value, src, dst string // types
	decode, encode  string // expressions of x
	combine         string // statements
}

// plain returns the arithmetic of values that are stored as they are.
func plain(value, combine string) arithmetic {
	return arithmetic{value: value, src: "Value", dst: "Value", decode: "x", encode: "x", combine: combine}
}

func (a arithmetic) source() string {
	return fmt.Sprintf(`%s
typedef %s Value;
typedef %s Src;
typedef %s Dst;

INLINE Value decode(Src x) { return %s; }

INLINE Value combine(Value x, Value y) {
  %s
}

INLINE Dst encode(Value x, ulong ranks, ulong factor) { return %s; }
`, a.helpers, a.value, a.src, a.dst, a.decode, a.combine, a.encode)
}

// builtIn returns an operator that gives the bits of package fold.
func builtIn(v kernelplan.Variant) operator {
	var a arithmetic
	t := numbers[v.Kind]
	switch v.Kind {
	case fold.Limb:
		a = limbSum()
	case fold.LocInt32, fold.LocInt64, fold.LocFloat32, fold.LocFloat64:
		a = extremeLoc(t, v.Code == fold.MinLoc)
	case fold.Complex64, fold.Complex128:
		a = plain(fmt.Sprintf("struct { %v re, im; }", t), "return (Value){x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};")
	case fold.Float16, fold.BFloat16, fold.Float8E4M3, fold.Float8E5M2:
		a = narrowed(onNumbers(t, v.Code), v)
	default:
		a = onNumbers(t, v.Code)
	}
	return operator{srcSize: v.SrcSize, dstSize: v.DstSize, lanes: v.Lanes(), source: a.source()}
}

func onNumbers(t scalar, code fold.Code) arithmetic {
	var result string
	switch code {
	case fold.Sum, fold.Avg:
		result = t.arithmetic("x", "+", "y")
	case fold.Prod:
		result = t.arithmetic("x", "*", "y")
	case fold.Min, fold.Max:
		result = t.extreme("x", "y", code == fold.Min)
	case fold.And, fold.BitAnd:
		result = t.bitwise("x", "&", "y")
	case fold.Or, fold.BitOr:
		result = t.bitwise("x", "|", "y")
	default:
		result = t.bitwise("x", "^", "y")
	}
	a := plain(t.String(), "return "+result+";")
	switch code {
	case fold.And, fold.Or, fold.Xor:
		a.decode = "x != 0"
	case fold.Avg:
		a.encode = average(t)
	}
	return a
}

// average returns an expression that divides x by ranks. For floats, it multiplies by the factor if ranks is 0.
func average(t scalar) string {
	switch {
	case t.Class == ir.Float:
		return fmt.Sprintf("ranks == 0 ? x * %s : x / (%v)ranks", t.decoded("factor"), t)
	case t.Size == 8:
		return fmt.Sprintf("x / (%v)ranks", t)
	case t.Class == ir.Unsigned: // a 64-bit division is many times slower
		return "ranks > UINT_MAX ? 0 : x / (uint)ranks"
	}
	return "ranks > UINT_MAX ? 0 : x < 0 ? -(-(uint)x / (uint)ranks) : (uint)x / (uint)ranks"
}

// narrowed gives an operator on floats the sources or the results, or both, of a 16- or 8-bit float.
func narrowed(a arithmetic, v kernelplan.Variant) arithmetic {
	a.helpers = formatsSource
	if v.Stage != kernelplan.FromPartial {
		a.src, a.decode = scalar{ir.Unsigned, v.SrcSize}.String(), fmt.Sprintf("widen_%v(x)", v.Kind)
	}
	if v.Stage != kernelplan.ToPartial {
		a.dst, a.encode = scalar{ir.Unsigned, v.DstSize}.String(), fmt.Sprintf("narrow_%v(%s)", v.Kind, a.encode)
	}
	return a
}

// extremeLoc is MinLoc or MaxLoc. The low bytes of value hold the number, and the rest is padding.
func extremeLoc(t scalar, least bool) arithmetic {
	a := plain("struct { ulong value; long index; }", fmt.Sprintf(`%v a = %s, b = %s;
  bool right = %s == %s ? y.index < x.index : %s;
  return (Value){right ? y.value : x.value, right ? y.index : x.index};`,
		t, t.decoded("x.value"), t.decoded("y.value"), t.order("a", least), t.order("b", least), t.beats("b", "a", least)))
	a.decode = fmt.Sprintf("(Value){(%v)x.value, x.index}", t.unsigned())
	return a
}

// limbSum is Plus of exact.Limb.
func limbSum() arithmetic {
	return plain("struct { ulong lo, hi; }", `if (((x.hi + (1UL << 62)) | (y.hi + (1UL << 62))) >> 63) return (Value){0, 1UL << 63};
  ulong lo = x.lo + y.lo;
  return (Value){lo, x.hi + y.hi + (lo < x.lo)};`)
}
