package ptx

import (
	"fmt"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// Invariant: an integer of 8 or 16 bits fills its word, extended as its class says. Every
// float instruction names its rounding, which keeps the driver's compiler from fusing it.

func bankOf(t ir.Type) bank {
	switch {
	case t.Class == ir.Bool:
		return flag
	case t.Size == 8:
		return wide
	}
	return word
}

// suffixOf names the type in which a number is worked on.
func suffixOf(t ir.Type) string {
	letter := [...]string{ir.Signed: "s", ir.Unsigned: "u", ir.Float: "f"}[t.Class]
	return letter + bankOf(t).bits()[1:]
}

// encoding is a constant's bits.
type encoding uint64

func (e encoding) text() string { return fmt.Sprintf("%#x", uint64(e)) }

func nanOf(t ir.Type) encoding {
	if t.Size == 8 {
		return ir.NaN64
	}
	return ir.NaN32
}

func (w *writer) constant(t ir.Type, bits uint64) register {
	return w.wrap(t, w.make(bankOf(t), "mov."+bankOf(t).bits(), encoding(bits)))
}

// wrap restores the invariant from the low bits of r.
func (w *writer) wrap(t ir.Type, r register) register {
	if t.Size >= 4 || t.Class == ir.Bool {
		return r
	}
	return w.extract([]register{r}, 0, t)
}

// typed and bitwise write an instruction on numbers of type t, or on their encodings.
func (w *writer) typed(name string, t ir.Type, operands ...operand) register {
	return w.make(bankOf(t), name+"."+suffixOf(t), operands...)
}

func (w *writer) bitwise(name string, t ir.Type, operands ...operand) register {
	return w.make(bankOf(t), name+"."+bankOf(t).bits(), operands...)
}

func (w *writer) test(relation string, t ir.Type, a, b operand) register {
	return w.make(flag, "setp."+relation+"."+suffixOf(t), a, b)
}

// mnemonics holds the instruction of a step on integers and on floats, where there is just one.
var mnemonics = [...]struct{ integer, float string }{
	ir.Add: {"add", "add.rn"}, ir.Sub: {"sub", "sub.rn"}, ir.Mul: {"mul.lo", "mul.rn"}, ir.Div: {"", "div.rn"},
	ir.Min: {"min", ""}, ir.Max: {"max", ""},
	ir.And: {"and", "and"}, ir.Or: {"or", "or"}, ir.Xor: {"xor", "xor"},
	ir.Eq: {"eq", "eq"}, ir.Lt: {"lt", "lt"}, ir.Le: {"le", "le"},
}

// step writes s, whose first operand has type from, and returns its value.
func (w *writer) step(s ir.Step, from ir.Type, a, b, c register) register {
	t := s.Type
	switch s.Op {
	case ir.Bitcast:
		return a
	case ir.Convert:
		return w.convert(t, from, a)
	case ir.Quiet:
		return w.bitwise("selp", t, nanOf(t), a, w.test("nan", t, a, a))
	case ir.Sqrt:
		return w.typed("sqrt.rn", t, a)
	case ir.FMA:
		return w.typed("fma.rn", t, a, b, c)
	case ir.Select:
		return w.bitwise("selp", t, b, c, a)
	case ir.And, ir.Or, ir.Xor:
		return w.bitwise(mnemonics[s.Op].integer, t, a, b)
	case ir.Eq, ir.Lt, ir.Le:
		return w.test(mnemonics[s.Op].integer, from, a, b)
	case ir.Shl:
		return w.wrap(t, w.bitwise("shl", t, a, w.count(t, b)))
	case ir.Shr:
		return w.typed("shr", t, a, w.count(t, b))
	}
	switch isFloat := t.Class == ir.Float; {
	case isFloat && (s.Op == ir.Min || s.Op == ir.Max):
		return w.extreme(s.Op, t, a, b)
	case isFloat:
		return w.typed(mnemonics[s.Op].float, t, a, b)
	case s.Op == ir.Div:
		return w.wrap(t, w.quotient(t, a, b))
	}
	return w.wrap(t, w.typed(mnemonics[s.Op].integer, t, a, b))
}

// count returns a shift's count as a word. The instruction clamps that to the register's width.
func (w *writer) count(t ir.Type, n register) register {
	if t.Size < 8 {
		return n
	}
	return w.make(word, "cvt.u32.u64", w.make(wide, "min.u64", n, number(64)))
}

// extreme is Go's min or max. PTX's own lets a number win over NaN.
func (w *writer) extreme(op ir.Op, t ir.Type, a, b register) register {
	relation, ofZeros := "lt", "or"
	if op == ir.Max {
		relation, ofZeros = "gt", "and"
	}
	r := w.bitwise("selp", t, a, b, w.test(relation, t, a, b))
	r = w.bitwise("selp", t, w.bitwise(ofZeros, t, a, b), r, w.test("eq", t, a, b))
	return w.bitwise("selp", t, nanOf(t), r, w.test("nan", t, a, b))
}

// quotient divides integers, and defines the cases that PTX leaves to the machine: a divisor of 0, and overflow.
func (w *writer) quotient(t ir.Type, a, b register) register {
	q := w.typed("div", t, a, b)
	if t.Class == ir.Signed {
		q = w.bitwise("selp", t, w.typed("neg", t, a), q, w.test("eq", t, b, number(-1)))
	}
	return w.bitwise("selp", t, number(0), q, w.test("eq", t, b, number(0)))
}

func (w *writer) convert(to, from ir.Type, a register) register {
	cvt := func(rounding string) register {
		return w.make(bankOf(to), "cvt."+rounding+suffixOf(to)+"."+suffixOf(from), a)
	}
	switch {
	case to.Class == ir.Float && from.Class == ir.Float && to.Size > from.Size:
		return cvt("")
	case to.Class == ir.Float:
		return cvt("rn.")
	case from.Class == ir.Float: // cvt saturates to the register's range
		return w.bitwise("selp", to, number(0), w.clamp(to, cvt("rzi.")), w.test("nan", from, a, a))
	case bankOf(to) != bankOf(from):
		return w.wrap(to, cvt(""))
	}
	return w.wrap(to, a)
}

// clamp brings a word into the range of a narrower integer.
func (w *writer) clamp(t ir.Type, r register) register {
	switch {
	case t.Size >= 4:
		return r
	case t.Class == ir.Unsigned:
		return w.typed("min", t, r, number(t.Ones()))
	}
	return w.typed("max", t, w.typed("min", t, r, number(t.SignBit()-1)), -number(t.SignBit()))
}
