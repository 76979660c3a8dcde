package expr

import "github.com/gompirun/gompi/internal/fold/ir"

// These functions lower the language's operations to the smaller set that package ir has.

func compare(op ir.Op, a, b *node) *node { return &node{op: op, typ: boolType, args: []*node{a, b}} }

func less(a, b *node) *node   { return compare(ir.Lt, a, b) }
func atMost(a, b *node) *node { return compare(ir.Le, a, b) }

func equal(a, b *node) *node {
	if a.typ == boolType {
		return invert(apply(ir.Xor, a, b))
	}
	return compare(ir.Eq, a, b)
}

func invert(a *node) *node { return apply(ir.Xor, a, constant(a.typ, a.typ.Ones())) }

func negate(a *node) *node {
	if a.typ.Class == ir.Float {
		return apply(ir.Xor, a, constant(a.typ, a.typ.SignBit()))
	}
	return apply(ir.Sub, constant(a.typ, 0), a)
}

func magnitude(a *node) *node {
	switch a.typ.Class {
	case ir.Float:
		return apply(ir.And, a, constant(a.typ, a.typ.SignBit()-1))
	case ir.Signed:
		return apply(ir.Max, a, negate(a))
	}
	return a
}

func remainder(a, b *node) *node { return apply(ir.Sub, a, apply(ir.Mul, apply(ir.Div, a, b), b)) }

func convert(a *node, to ir.Type) *node {
	switch a.typ {
	case to:
		return a
	case boolType:
		return convert(choose(a, constant(byteType, 1), constant(byteType, 0)), to)
	}
	return &node{op: ir.Convert, typ: to, args: []*node{a}}
}
