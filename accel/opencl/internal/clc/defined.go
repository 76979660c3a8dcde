package clc

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// defined returns an operator that gives the simulator's bits. Its element is words as wide as its alignment, so that no
// number lies in two.
func defined(p *ir.Program, forNVIDIA bool) operator {
	word := scalar{ir.Unsigned, p.Align}
	var body strings.Builder
	for i, s := range p.Steps {
		if t := scalar(s.Type); t.Size < 4 && t.Class != ir.Bool {
			fmt.Fprintf(&body, "int %s = inWord((%v)(%s));\n  ", nameOf(i), t, expression(p, s))
		} else {
			fmt.Fprintf(&body, "%v %s = %s;\n  ", t, nameOf(i), expression(p, s))
		}
	}
	body.WriteString("Value result = {{0}};\n  ")
	for _, out := range p.Outputs {
		bits := scalar(p.Steps[out.Step].Type).encoding(nameOf(out.Step))
		fmt.Fprintf(&body, "result.words[%d] |= (%v)%s << %d;\n  ", out.Offset/p.Align, word, bits, 8*(out.Offset%p.Align))
	}
	a := plain(fmt.Sprintf("struct { %v words[%d]; }", word, p.Size/p.Align), body.String()+"return result;")
	a.helpers = plainInWord
	if forNVIDIA {
		a.helpers = opaqueInWord
	}
	return operator{srcSize: p.Size, dstSize: p.Size, lanes: kernelplan.LanesOf(p), source: a.source()}
}

// An integer of 8 or 16 bits is kept in an int. NVIDIA's assembler gets some 16-bit instructions wrong: it takes the negation of
// -32768 for a positive number. There the compiler must therefore not see that a value is narrow.
const (
	plainInWord  = "INLINE int inWord(int x) { return x; }"
	opaqueInWord = `INLINE int inWord(int x) { asm("mov.b32 %0, %0;" : "+r"(x)); return x; }`
)

func nameOf(step int) string { return "v" + strconv.Itoa(step) }

// signs has the operator of C for the steps that have one.
var signs = map[ir.Op]string{ir.Add: "+", ir.Sub: "-", ir.Mul: "*", ir.And: "&", ir.Or: "|", ir.Xor: "^", ir.Eq: "==", ir.Lt: "<", ir.Le: "<="}

// expression returns the value of a step.
func expression(p *ir.Program, s ir.Step) string {
	t, a, b, c := scalar(s.Type), nameOf(s.Args[0]), nameOf(s.Args[1]), nameOf(s.Args[2])
	field := func(element string) string {
		return t.decoded(fmt.Sprintf("%s.words[%d] >> %d", element, int(s.Imm)/p.Align, 8*(int(s.Imm)%p.Align)))
	}
	switch s.Op {
	case ir.Left:
		return field("x")
	case ir.Right:
		return field("y")
	case ir.Const:
		return t.constant(s.Imm)
	case ir.Sqrt:
		return "sqrt(" + a + ")"
	case ir.Quiet:
		return quiet(t, a)
	case ir.Convert:
		return convert(t, scalar(p.Steps[s.Args[0]].Type), a)
	case ir.Bitcast:
		return t.decoded(scalar(p.Steps[s.Args[0]].Type).encoding(a))
	case ir.Add, ir.Sub, ir.Mul:
		return t.arithmetic(a, signs[s.Op], b)
	case ir.Div:
		return quotient(t, a, b)
	case ir.Min, ir.Max:
		return t.extreme(a, b, s.Op == ir.Min)
	case ir.And, ir.Or, ir.Xor:
		return t.bitwise(a, signs[s.Op], b)
	case ir.Shl, ir.Shr:
		return shift(t, s.Op, a, b)
	case ir.Eq, ir.Lt, ir.Le:
		return a + " " + signs[s.Op] + " " + b
	case ir.FMA:
		return fmt.Sprintf("fma(%s, %s, %s)", a, b, c)
	case ir.Select:
		return fmt.Sprintf("%s ? %s : %s", a, b, c)
	}
	panic(fmt.Sprintf("clc: a step has the unknown operation %d", s.Op))
}

func quiet(t scalar, a string) string {
	nan := uint64(ir.NaN32)
	if t.Size == 8 {
		nan = ir.NaN64
	}
	return t.decoded(fmt.Sprintf("isnan(%s) ? %s : %s", a, t.unsigned().constant(nan), t.encoding(a)))
}

// quotient defines the cases that C leaves open for integers: a divisor of 0, and overflow.
func quotient(t scalar, a, b string) string {
	switch t.Class {
	case ir.Float:
		return a + " / " + b
	case ir.Unsigned:
		return fmt.Sprintf("%s == 0 ? 0 : %s / %[1]s", b, a)
	}
	return fmt.Sprintf("%s == 0 ? 0 : %[1]s == -1 ? %s : %s / %[1]s", b, t.arithmetic("0", "-", a), a)
}

// shift defines counts that are too large, of which OpenCL C would take the low bits.
func shift(t scalar, op ir.Op, a, b string) string {
	tooFar := fmt.Sprintf("%s >= %d", t.encoding(b), t.bits())
	switch {
	case op == ir.Shl:
		return fmt.Sprintf("%s ? 0 : (%v)%s << %s", tooFar, t.wrapping(), a, b)
	case t.Class == ir.Signed:
		return fmt.Sprintf("%s >> (%s ? %d : %s)", a, tooFar, t.bits()-1, b)
	}
	return fmt.Sprintf("%s ? 0 : %s >> %s", tooFar, a, b)
}

// convert saturates from a float to an integer. The bounds are powers of two, which every float holds.
func convert(to, from scalar, a string) string {
	if from.Class != ir.Float || to.Class == ir.Float {
		return fmt.Sprintf("(%v)%s", to, a)
	}
	least, most, lower, upper := uint64(0), ir.Type(to).Ones(), "0", fmt.Sprintf("0x1p%df", to.bits())
	if to.Class == ir.Signed {
		least, most, upper = ir.Type(to).SignBit(), most>>1, fmt.Sprintf("0x1p%df", to.bits()-1)
		lower = "-" + upper
	}
	return fmt.Sprintf("isnan(%s) ? 0 : %[1]s <= %s ? %s : %[1]s >= %[4]s ? %s : (%v)%[1]s", a, lower, to.constant(least), upper, to.constant(most), to)
}
