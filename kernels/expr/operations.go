package expr

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// A domain is the types that an operation takes.
type domain struct {
	name    string
	classes []ir.Class
}

var (
	numbers  = domain{"integers and floats", []ir.Class{ir.Signed, ir.Unsigned, ir.Float}}
	integers = domain{"integers", []ir.Class{ir.Signed, ir.Unsigned}}
	floats   = domain{"floats", []ir.Class{ir.Float}}
	patterns = domain{"integers and bools", []ir.Class{ir.Signed, ir.Unsigned, ir.Bool}}
	scalars  = domain{"integers, floats and bools", []ir.Class{ir.Signed, ir.Unsigned, ir.Float, ir.Bool}}
)

func (d domain) admit(t reflect.Type) (ir.Type, error) {
	s, ok := scalarOf(t)
	if !ok || !slices.Contains(d.classes, s.Class) {
		return s, fmt.Errorf("it takes %s, not %v", d.name, t)
	}
	return s, nil
}

// compute returns what build makes of the nodes of scalar operands, if t is in d.
func (d domain) compute(what string, t reflect.Type, build func(n []*node) *node, operands ...value) value {
	return derive(what, func() ([]*node, error) {
		if _, err := d.admit(t); err != nil {
			return nil, err
		}
		var nodes []*node
		for _, o := range operands {
			nodes = append(nodes, o.nodes[0])
		}
		return []*node{build(nodes)}, nil
	}, operands...)
}

func (x Value[T]) unary(what string, d domain, build func(a *node) *node) Value[T] {
	return Value[T]{d.compute(what, reflect.TypeFor[T](), func(n []*node) *node { return build(n[0]) }, x.v)}
}

func (x Value[T]) pair(what string, d domain, y Value[T], build func(a, b *node) *node) value {
	return d.compute(what, reflect.TypeFor[T](), func(n []*node) *node { return build(n[0], n[1]) }, x.v, y.v)
}

func (x Value[T]) binary(what string, d domain, op ir.Op, y Value[T]) Value[T] {
	return Value[T]{x.pair(what, d, y, func(a, b *node) *node { return apply(op, a, b) })}
}

// Add returns x + y.
func (x Value[T]) Add(y Value[T]) Value[T] { return x.binary("Add", numbers, ir.Add, y) }

// Sub returns x - y.
func (x Value[T]) Sub(y Value[T]) Value[T] { return x.binary("Sub", numbers, ir.Sub, y) }

// Mul returns x * y.
func (x Value[T]) Mul(y Value[T]) Value[T] { return x.binary("Mul", numbers, ir.Mul, y) }

// Div returns x / y. For integers it truncates, and is 0 where y is 0.
func (x Value[T]) Div(y Value[T]) Value[T] { return x.binary("Div", numbers, ir.Div, y) }

// Rem returns x % y for integers, which is x where y is 0.
func (x Value[T]) Rem(y Value[T]) Value[T] { return Value[T]{x.pair("Rem", integers, y, remainder)} }

// Min is Go's min: NaN wins, and -0 is below +0.
func (x Value[T]) Min(y Value[T]) Value[T] { return x.binary("Min", numbers, ir.Min, y) }

// Max is Go's max: NaN wins, and -0 is below +0.
func (x Value[T]) Max(y Value[T]) Value[T] { return x.binary("Max", numbers, ir.Max, y) }

// Neg returns -x.
func (x Value[T]) Neg() Value[T] { return x.unary("Neg", numbers, negate) }

// Abs returns the magnitude of x. That of the lowest signed integer wraps to itself.
func (x Value[T]) Abs() Value[T] { return x.unary("Abs", numbers, magnitude) }

// Sqrt returns the square root of a float, correctly rounded.
func (x Value[T]) Sqrt() Value[T] {
	return x.unary("Sqrt", floats, func(a *node) *node { return apply(ir.Sqrt, a) })
}

// FMA returns x*y + z for floats, rounded once.
func (x Value[T]) FMA(y, z Value[T]) Value[T] {
	return Value[T]{floats.compute("FMA", reflect.TypeFor[T](), func(n []*node) *node { return apply(ir.FMA, n...) }, x.v, y.v, z.v)}
}

// And returns x & y for integers, and x && y for bools.
func (x Value[T]) And(y Value[T]) Value[T] { return x.binary("And", patterns, ir.And, y) }

// Or returns x | y for integers, and x || y for bools.
func (x Value[T]) Or(y Value[T]) Value[T] { return x.binary("Or", patterns, ir.Or, y) }

// Xor returns x ^ y for integers, and x != y for bools.
func (x Value[T]) Xor(y Value[T]) Value[T] { return x.binary("Xor", patterns, ir.Xor, y) }

// Not returns ^x for integers, and !x for bools.
func (x Value[T]) Not() Value[T] { return x.unary("Not", patterns, invert) }

// Shl returns x << n for integers. A count that is negative, or too large, shifts every bit out.
func (x Value[T]) Shl(n Value[T]) Value[T] { return x.binary("Shl", integers, ir.Shl, n) }

// Shr returns x >> n for integers, keeping the sign of a signed one. Counts are as for Shl.
func (x Value[T]) Shr(n Value[T]) Value[T] { return x.binary("Shr", integers, ir.Shr, n) }

// Eq returns x == y. Like all comparisons but Ne, it is false if either is NaN.
func (x Value[T]) Eq(y Value[T]) Value[bool] { return Value[bool]{x.pair("Eq", scalars, y, equal)} }

// Ne returns x != y, so x.Ne(x) says whether x is NaN.
func (x Value[T]) Ne(y Value[T]) Value[bool] {
	return Value[bool]{x.pair("Ne", scalars, y, func(a, b *node) *node { return invert(equal(a, b)) })}
}

// Lt returns x < y.
func (x Value[T]) Lt(y Value[T]) Value[bool] { return Value[bool]{x.pair("Lt", numbers, y, less)} }

// Le returns x <= y.
func (x Value[T]) Le(y Value[T]) Value[bool] { return Value[bool]{x.pair("Le", numbers, y, atMost)} }

// Gt returns x > y.
func (x Value[T]) Gt(y Value[T]) Value[bool] { return Value[bool]{y.pair("Gt", numbers, x, less)} }

// Ge returns x >= y.
func (x Value[T]) Ge(y Value[T]) Value[bool] { return Value[bool]{y.pair("Ge", numbers, x, atMost)} }

// Convert returns the number or bool x as the number To. Integers wrap, floats round to nearest
// even, and true is 1. A float becomes an integer by truncating and saturating, and NaN gives 0.
func Convert[To, From any](x Value[From]) Value[To] {
	return Value[To]{derive("Convert", func() ([]*node, error) {
		if _, err := scalars.admit(reflect.TypeFor[From]()); err != nil {
			return nil, err
		}
		to, ok := scalarOf(reflect.TypeFor[To]())
		if !ok || to == boolType {
			return nil, fmt.Errorf("it gives %s, not %v", numbers.name, reflect.TypeFor[To]())
		}
		return []*node{convert(x.v.nodes[0], to)}, nil
	}, x.v)}
}

// Bitcast returns the number To that has the encoding of x, which is a number of the same size.
// Every NaN has the encoding of the positive quiet one without a payload.
func Bitcast[To, From any](x Value[From]) Value[To] {
	return Value[To]{derive("Bitcast", func() ([]*node, error) {
		from, err := numbers.admit(reflect.TypeFor[From]())
		if err != nil {
			return nil, err
		}
		to, err := numbers.admit(reflect.TypeFor[To]())
		switch {
		case err != nil:
			return nil, err
		case to.Size != from.Size:
			return nil, fmt.Errorf("%v has %d bytes, and %v has %d", reflect.TypeFor[From](), from.Size, reflect.TypeFor[To](), to.Size)
		case (to.Class == ir.Float) == (from.Class == ir.Float):
			return []*node{convert(x.v.nodes[0], to)}, nil
		}
		return []*node{{op: ir.Bitcast, typ: to, args: []*node{storable(x.v.nodes[0])}}}, nil
	}, x.v)}
}
