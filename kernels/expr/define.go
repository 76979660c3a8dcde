package expr

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/column"
	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/kernels/internal/sim"
	"github.com/gompirun/gompi/reduce"
)

// The limits of a definition, which keep a device's code and registers in bounds.
const (
	maxSize  = 256
	maxSteps = 4096
)

// Define returns the operator on T that combines two elements as combine describes. x comes
// from the lower ranks, and the operator need not commute. Padding is zero in what it returns.
// A reduction of one operand is a copy.
//
// The name identifies the operator in errors. Ranks that differ in the name or in the
// operations get comm.ErrMismatch.
//
// A device keeps the code of each different definition until it is closed, so define an
// operator once, and pass what varies in the elements.
func Define[T any](name string, combine func(x, y Value[T]) Value[T]) (reduce.Op, error) {
	typ, err := fold.TypeOf[T]()
	var p *ir.Program
	switch {
	case name == "":
		err = located(errors.New("it needs a name"))
	case combine == nil:
		err = located(errors.New("the function is nil"))
	case err != nil:
		err = located(err)
	default:
		p, err = trace(reflect.TypeFor[T](), func(x, y value) value { return combine(Value[T]{x}, Value[T]{y}).v })
	}
	if err != nil {
		return reduce.Op{}, fmt.Errorf("expr: defining operator %q: %w", name, err)
	}
	return opaque.WrapValue[reduce.Op](fold.Define(name, typ, p, column.New(p, sim.New(p).Combine).Combine)), nil
}

// MustDefine is like [Define], but panics on an error. It is meant for package-level variables.
func MustDefine[T any](name string, combine func(x, y Value[T]) Value[T]) reduce.Op {
	op, err := Define(name, combine)
	if err != nil {
		panic(err)
	}
	return op
}

// trace runs combine on two symbolic elements of type t.
func trace(t reflect.Type, combine func(x, y value) value) (*ir.Program, error) {
	leaves, err := leavesOf(t)
	if err != nil {
		return nil, located(err)
	}
	s := new(scope)
	element := func(side ir.Op) value {
		v := value{scope: s, valid: true}
		for _, l := range leaves {
			v.nodes = append(v.nodes, load(side, l))
		}
		return v
	}
	x := element(ir.Left)
	result := combine(x, element(ir.Right))
	result = derive("the result", func() ([]*node, error) { return result.nodes, nil }, x, result)
	if s.err != nil {
		return nil, s.err
	}

	o := ordering{byNode: map[*node]int{}, byStep: map[ir.Step]int{}}
	var outputs []ir.Output
	for i, l := range leaves {
		outputs = append(outputs, ir.Output{Offset: l.offset, Step: o.visit(storable(result.nodes[i]))})
	}
	if len(o.steps) > maxSteps {
		return nil, located(fmt.Errorf("it has %d operations, and the limit is %d", len(o.steps), maxSteps))
	}
	return ir.New(int(t.Size()), t.Align(), o.steps, outputs), nil
}

var byteType = ir.Type{Class: ir.Unsigned, Size: 1}

func load(side ir.Op, l leaf) *node {
	if l.typ == boolType {
		return less(constant(byteType, 0), load(side, leaf{l.offset, byteType}))
	}
	return &node{op: side, typ: l.typ, imm: uint64(l.offset)}
}

// storable returns n in the form in which its bits may be exposed: a float has its NaNs made
// canonical.
func storable(n *node) *node {
	switch n.typ.Class {
	case ir.Bool:
		return convert(n, byteType)
	case ir.Float:
		return apply(ir.Quiet, n)
	}
	return n
}

// An ordering lists the steps that the outputs need, each once. The list depends on what is
// computed, and not on the order in which Go came to it.
type ordering struct {
	steps  []ir.Step
	byNode map[*node]int
	byStep map[ir.Step]int
}

func (o *ordering) visit(n *node) int {
	if i, ok := o.byNode[n]; ok {
		return i
	}
	step := ir.Step{Op: n.op, Type: n.typ, Imm: n.imm}
	for i, arg := range n.args {
		step.Args[i] = o.visit(arg)
	}
	i, ok := o.byStep[step]
	if !ok {
		i = len(o.steps)
		o.steps, o.byStep[step] = append(o.steps, step), i
	}
	o.byNode[n] = i
	return i
}
