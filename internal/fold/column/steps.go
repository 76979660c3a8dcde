package column

import (
	"math"
	"strconv"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// names has the first part of the name of an operation's routines.
var names = map[ir.Op]string{
	ir.Sqrt: "Sqrt", ir.Quiet: "Quiet", ir.Add: "Add", ir.Sub: "Sub", ir.Mul: "Mul", ir.Div: "Div", ir.Min: "Min", ir.Max: "Max",
	ir.And: "And", ir.Or: "Or", ir.Xor: "Xor", ir.Shl: "Shl", ir.Shr: "Shr", ir.Eq: "Eq", ir.Lt: "Lt", ir.Le: "Le",
	ir.FMA: "FMA", ir.Select: "Select",
}

var (
	int32Type   = ir.Type{Class: ir.Signed, Size: 4}
	uint64Type  = ir.Type{Class: ir.Unsigned, Size: 8}
	float32Type = ir.Type{Class: ir.Float, Size: 4}
)

// step returns the value of a step that is not a load, and whose first operand has type from.
func (b *builder) step(s ir.Step, from ir.Type, args []value) value {
	switch s.Op {
	case ir.Const:
		return b.typed(s.Imm, s.Type)
	case ir.And, ir.Or, ir.Xor, ir.Select:
		return b.call(names[s.Op], args...)
	case ir.Bitcast:
		return b.wrap(args[0], s.Type)
	case ir.Convert:
		return b.convert(args[0], from, s.Type)
	}
	if from.Class == ir.Float {
		return b.onFloats(s.Op, from, args)
	}
	return b.onIntegers(s.Op, from, args[0], args[1])
}

// typed returns the constant of type t with an encoding.
func (b *builder) typed(bits uint64, t ir.Type) value {
	switch {
	case t.Class == ir.Bool:
		bits = -bits
	case t.Class == ir.Signed && bits&t.SignBit() != 0:
		bits |= ^t.Ones()
	}
	return b.constant(bits)
}

// wrap returns the number of type t whose encoding is in the low bits of each lane.
func (b *builder) wrap(x value, t ir.Type) value {
	switch {
	case t.Size == b.lane:
		return x
	case t.Class == ir.Signed:
		return b.onLanes("ExtendU", x, b.constant(t.Ones()), b.constant(t.SignBit()))
	}
	return b.call("And", x, b.constant(t.Ones()))
}

// onFloats also computes on the zeros beside a float32 in a 64-bit lane. Only a division or a comparison changes them.
func (b *builder) onFloats(op ir.Op, t ir.Type, args []value) value {
	if op == ir.Quiet {
		args = append(args, b.constant(map[int]uint64{4: ir.NaN32, 8: ir.NaN64}[t.Size]))
	}
	v := b.call(names[op]+floatName(t), args...)
	switch {
	case t == float32Type && op == ir.Div:
		return b.wrap(v, t)
	case t == float32Type && (op == ir.Eq || op == ir.Lt || op == ir.Le):
		return b.wrap(v, int32Type)
	}
	return v
}

func floatName(t ir.Type) string { return "F" + strconv.Itoa(8*t.Size) }

func (b *builder) onIntegers(op ir.Op, t ir.Type, x, y value) value {
	// A narrow unsigned number is the same when its lane is read as signed, which AVX2 has more instructions for.
	class := "I"
	if t.Class == ir.Unsigned && t.Size == b.lane {
		class = "U"
	}
	switch op {
	case ir.Min, ir.Max, ir.Shr:
		return b.onLanes(names[op]+class, x, y)
	case ir.Div:
		return b.wrap(b.onLanes("Div"+class, x, y), t)
	case ir.Eq:
		return b.onLanes("EqU", x, y)
	case ir.Lt, ir.Le:
		if class == "U" {
			x, y = b.call("Xor", x, b.constant(t.SignBit())), b.call("Xor", y, b.constant(t.SignBit()))
		}
		if op == ir.Lt {
			return b.onLanes("GtI", y, x)
		}
		return b.call("Xor", b.onLanes("GtI", x, y), b.constant(math.MaxUint64))
	}
	return b.wrap(b.onLanes(names[op]+"U", x, y), t)
}

func (b *builder) convert(x value, from, to ir.Type) value {
	switch {
	case from.Class == ir.Float && to.Class == ir.Float:
		return b.call(floatName(from)+"To"+floatName(to), x)
	case from == float32Type:
		return b.saturate(b.call("F32ToF64", x), to)
	case from.Class == ir.Float:
		return b.saturate(x, to)
	case to.Class == ir.Float:
		return b.round(x, from, to)
	case to.Size > from.Size && (from.Class == ir.Unsigned || to.Class == ir.Signed):
		return x
	}
	return b.wrap(x, to)
}

// round converts an integer to a float. A uint64 above the range of int64 is halved first, with its
// lowest bit kept so that it still rounds the same way.
func (b *builder) round(x value, from, to ir.Type) value {
	name := "I" + strconv.Itoa(8*b.lane) + "To" + floatName(to)
	if from != uint64Type {
		return b.call(name, x)
	}
	one := b.constant(1)
	half := b.call(name, b.call("Or", b.call("ShrU64", x, one), b.call("And", x, one)))
	return b.call("Select", b.call("GtI64", b.constant(0), x), b.call("Add"+floatName(to), half, half), b.call(name, x))
}

// saturate converts a float64 to an integer of type t.
func (b *builder) saturate(x value, t ir.Type) value {
	float := func(f float64) value { return b.constant(math.Float64bits(f)) }
	lowest, highest := uint64(0), t.Ones()
	if t.Class == ir.Signed {
		lowest, highest = t.SignBit(), t.SignBit()-1
	}
	v := b.call("F64ToI64", x)
	if t == uint64Type {
		upper := b.call("Xor", b.call("F64ToI64", b.call("SubF64", x, float(1<<63))), b.constant(1<<63))
		v = b.call("Select", b.call("LtF64", x, float(1<<63)), v, upper)
	}
	v = b.call("Select", b.call("LtF64", x, float(float64(highest))), v, b.constant(highest))
	v = b.call("Select", b.call("LtF64", float(-float64(lowest)), x), v, b.typed(lowest, t))
	return b.call("And", v, b.call("EqF64", x, x))
}
