package sim

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/ir"
)

type (
	signed   interface{ int8 | int16 | int32 | int64 }
	unsigned interface {
		uint8 | uint16 | uint32 | uint64
	}
	integer interface{ signed | unsigned }
	float   interface{ float32 | float64 }
	number  interface{ integer | float }
)

// arithmetic has the loops whose first operand is of one type.
type arithmetic struct {
	kind    fold.Kind
	loops   map[ir.Op]loop
	convert map[ir.Type]loop // by the type of the result
}

var arithmetics = map[ir.Type]arithmetic{
	typeOf[int8]():    integerLoops[int8](fold.Int8),
	typeOf[int16]():   integerLoops[int16](fold.Int16),
	typeOf[int32]():   integerLoops[int32](fold.Int32),
	typeOf[int64]():   integerLoops[int64](fold.Int64),
	typeOf[uint8]():   integerLoops[uint8](fold.Uint8),
	typeOf[uint16]():  integerLoops[uint16](fold.Uint16),
	typeOf[uint32]():  integerLoops[uint32](fold.Uint32),
	typeOf[uint64]():  integerLoops[uint64](fold.Uint64),
	typeOf[float32](): floatLoops[float32](fold.Float32, fused32, quiet[uint32]),
	typeOf[float64](): floatLoops[float64](fold.Float64, fused64, quiet[uint64]),
}

func typeOf[T number]() ir.Type {
	t := ir.Type{Class: ir.Unsigned, Size: int(unsafe.Sizeof(T(0)))}
	switch one := T(1); {
	case one/2 != 0:
		t.Class = ir.Float
	case -one < 0:
		t.Class = ir.Signed
	}
	return t
}

func numberLoops[T number](kind fold.Kind) arithmetic {
	return arithmetic{
		kind:    kind,
		loops:   map[ir.Op]loop{ir.Sub: subtract[T], ir.Eq: equal[T], ir.Lt: less[T], ir.Le: atMost[T]},
		convert: map[ir.Type]loop{typeOf[float32](): convert[float32, T], typeOf[float64](): convert[float64, T]},
	}
}

func integerLoops[T integer](kind fold.Kind) arithmetic {
	a := numberLoops[T](kind)
	a.loops[ir.Div], a.loops[ir.Shl], a.loops[ir.Shr] = quotient[T], shiftLeft[T], shiftRight[T]
	for i, wrap := range []loop{convert[uint8, T], convert[uint16, T], convert[uint32, T], convert[uint64, T]} {
		a.convert[ir.Type{Class: ir.Signed, Size: 1 << i}] = wrap
		a.convert[ir.Type{Class: ir.Unsigned, Size: 1 << i}] = wrap
	}
	return a
}

func floatLoops[T float](kind fold.Kind, fused, quiet loop) arithmetic {
	a := numberLoops[T](kind)
	a.loops[ir.Div], a.loops[ir.Sqrt], a.loops[ir.FMA], a.loops[ir.Quiet] = divide[T], root[T], fused, quiet
	a.convert[typeOf[int8]()], a.convert[typeOf[uint8]()] = saturate[int8, T], saturate[uint8, T]
	a.convert[typeOf[int16]()], a.convert[typeOf[uint16]()] = saturate[int16, T], saturate[uint16, T]
	a.convert[typeOf[int32]()], a.convert[typeOf[uint32]()] = saturate[int32, T], saturate[uint32, T]
	a.convert[typeOf[int64]()], a.convert[typeOf[uint64]()] = saturate[int64, T], saturate[uint64, T]
	return a
}

// builtins are the steps that a built-in operator does, with vector instructions if it can.
var builtins = map[ir.Op]fold.Code{
	ir.Add: fold.Sum, ir.Mul: fold.Prod, ir.Min: fold.Min, ir.Max: fold.Max,
	ir.And: fold.BitAnd, ir.Or: fold.BitOr, ir.Xor: fold.BitXor,
}

// loopFor returns the loop of a step whose first operand has type from.
func loopFor(step ir.Step, from ir.Type) loop {
	switch step.Op {
	case ir.Select:
		return moversOf(step.Type).choose
	case ir.Bitcast:
		return moversOf(step.Type).copy
	case ir.Convert:
		return arithmetics[from].convert[step.Type]
	case ir.And, ir.Or, ir.Xor:
		from.Class = ir.Unsigned
	}
	code, ok := builtins[step.Op]
	if !ok {
		return arithmetics[from].loops[step.Op]
	}
	k, err := fold.Lookup(arithmetics[from].kind, code)
	if err != nil {
		panic(err)
	}
	return func(dst, a, b, _ unsafe.Pointer, n int) {
		k.Fold(fold.Pass{}, []unsafe.Pointer{dst}, []unsafe.Pointer{a, b}, n)
	}
}
