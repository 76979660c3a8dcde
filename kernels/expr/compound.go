package expr

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// Const returns the constant c, which may be a struct or an array too.
func Const[T any](c T) Value[T] {
	return Value[T]{derive("Const", func() (nodes []*node, err error) {
		leaves, err := leavesOf(reflect.TypeFor[T]())
		for _, l := range leaves {
			nodes = append(nodes, constant(l.typ, bitsAt(unsafe.Add(unsafe.Pointer(&c), l.offset), l.typ.Size)))
		}
		return nodes, err
	})}
}

func bitsAt(p unsafe.Pointer, size int) uint64 {
	switch size {
	case 1:
		return uint64(*(*uint8)(p))
	case 2:
		return uint64(*(*uint16)(p))
	case 4:
		return uint64(*(*uint32)(p))
	}
	return *(*uint64)(p)
}

// Field returns the field of the struct v that has the given name, and must have type F.
func Field[F, T any](v Value[T], name string) Value[F] {
	t := reflect.TypeFor[T]()
	return Value[F]{derive("Field", func() ([]*node, error) {
		if t.Kind() != reflect.Struct {
			return nil, fmt.Errorf("%v is not a struct", t)
		}
		members, _ := membersOf(t)
		var names []string
		for i, m := range members {
			if m.name == name {
				return nodesOf(v.v, t, i, reflect.TypeFor[F]())
			}
			names = append(names, m.name)
		}
		return nil, fmt.Errorf("%v has no field %q, only %s", t, name, strings.Join(names, ", "))
	}, v.v)}
}

// Index returns part i of v, which must have type F. The parts are those that [Make] takes.
func Index[F, T any](v Value[T], i int) Value[F] {
	return Value[F]{derive("Index", func() ([]*node, error) {
		return nodesOf(v.v, reflect.TypeFor[T](), i, reflect.TypeFor[F]())
	}, v.v)}
}

// nodesOf returns the nodes of member i of v, whose type is t.
func nodesOf(v value, t reflect.Type, i int, want reflect.Type) ([]*node, error) {
	members, _ := membersOf(t)
	if i < 0 || i >= len(members) {
		return nil, fmt.Errorf("%v has %d parts, and no part %d", t, len(members), i)
	}
	if err := members[i].check(t, i, want); err != nil {
		return nil, err
	}
	count := func(m member) int {
		leaves, _ := leavesOf(m.typ) // v exists, so t has been checked
		return len(leaves)
	}
	first := 0
	for _, m := range members[:i] {
		first += count(m)
	}
	return v.nodes[first:][:count(members[i])], nil
}

// check returns an error unless m, which is member i of t, has the given type.
func (m member) check(t reflect.Type, i int, given reflect.Type) error {
	switch {
	case m.typ == given:
		return nil
	case m.name != "":
		return fmt.Errorf("field %s of %v is %v, not %v", m.name, t, m.typ, given)
	}
	return fmt.Errorf("part %d of %v is %v, not %v", i, t, m.typ, given)
}

// Part is a [Value] of any type.
type Part interface{ part() (value, reflect.Type) }

func (x Value[T]) part() (value, reflect.Type) { return x.v, reflect.TypeFor[T]() }

// Make returns a T from all its parts, in order: the fields of a struct other than blank
// ones, the elements of an array, or the real and imaginary parts of a complex number.
func Make[T any](parts ...Part) Value[T] {
	t := reflect.TypeFor[T]()
	values, types := make([]value, len(parts)), make([]reflect.Type, len(parts))
	for i, p := range parts {
		if p != nil {
			values[i], types[i] = p.part()
		}
	}
	return Value[T]{derive("Make", func() (nodes []*node, err error) {
		if _, err := leavesOf(t); err != nil {
			return nil, err
		}
		members, ok := membersOf(t)
		if !ok {
			return nil, errors.New(t.String() + " has no parts")
		}
		if len(parts) != len(members) {
			return nil, fmt.Errorf("%v has %d parts, not %d", t, len(members), len(parts))
		}
		for i, m := range members {
			if err := m.check(t, i, types[i]); err != nil {
				return nil, err
			}
			nodes = append(nodes, values[i].nodes...)
		}
		return nodes, nil
	}, values...)}
}

// Select returns yes where condition is true, and otherwise no. T may be a struct or an array.
func Select[T any](condition Value[bool], yes, no Value[T]) Value[T] {
	return Value[T]{derive("Select", func() ([]*node, error) {
		nodes := slices.Clone(yes.v.nodes)
		for i := range nodes {
			nodes[i] = choose(condition.v.nodes[0], nodes[i], no.v.nodes[i])
		}
		return nodes, nil
	}, condition.v, yes.v, no.v)}
}

func choose(condition, yes, no *node) *node {
	if yes.typ == boolType {
		return apply(ir.Xor, no, apply(ir.And, condition, apply(ir.Xor, yes, no)))
	}
	return apply(ir.Select, condition, yes, no)
}
