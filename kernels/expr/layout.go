package expr

import (
	"fmt"
	"reflect"

	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/fold/minifloat"
)

var boolType = ir.Type{Class: ir.Bool, Size: 1}

// scalarOf returns the type of t's one node, if t is a bool, an integer or a float.
func scalarOf(t reflect.Type) (ir.Type, bool) {
	switch k := t.Kind(); {
	case k == reflect.Bool:
		return boolType, true
	case k >= reflect.Int && k <= reflect.Int64:
		return ir.Type{Class: ir.Signed, Size: int(t.Size())}, true
	case k >= reflect.Uint && k <= reflect.Uintptr:
		return ir.Type{Class: ir.Unsigned, Size: int(t.Size())}, true
	case k == reflect.Float32 || k == reflect.Float64:
		return ir.Type{Class: ir.Float, Size: int(t.Size())}, true
	}
	return ir.Type{}, false
}

// A member is a field of a struct, an element of an array, or half of a complex number.
type member struct {
	name   string // empty except in a struct
	typ    reflect.Type
	offset int
}

// membersOf leaves out blank fields, which are padding.
func membersOf(t reflect.Type) (members []member, ok bool) {
	repeat := func(elem reflect.Type, n int) ([]member, bool) {
		for i := range min(n, maxSize) { // only elements of size 0 can be more
			members = append(members, member{typ: elem, offset: i * int(elem.Size())})
		}
		return members, true
	}
	switch t.Kind() {
	case reflect.Array:
		return repeat(t.Elem(), t.Len())
	case reflect.Complex64:
		return repeat(reflect.TypeFor[float32](), 2)
	case reflect.Complex128:
		return repeat(reflect.TypeFor[float64](), 2)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Name != "_" {
				members = append(members, member{f.Name, f.Type, int(f.Offset)})
			}
		}
		return members, true
	}
	return nil, false
}

// A leaf is a scalar within a type.
type leaf struct {
	offset int
	typ    ir.Type
}

// leavesOf returns the scalars of t in order, or says why the language does not have t.
func leavesOf(t reflect.Type) ([]leaf, error) {
	if t.Size() > maxSize {
		return nil, fmt.Errorf("%v has %d bytes, and the limit is %d", t, t.Size(), maxSize)
	}
	if s, ok := scalarOf(t); ok {
		return []leaf{{0, s}}, nil
	}
	members, ok := membersOf(t)
	if !ok {
		return nil, fmt.Errorf("%v is not a number or a bool, nor a struct or an array of them", t)
	}
	var leaves []leaf
	for _, m := range members {
		if m.typ.PkgPath() == reflect.TypeFor[minifloat.Float16]().PkgPath() {
			return nil, fmt.Errorf("%v is a 16- or 8-bit float, which only built-in operators and reduce.Func take", t)
		}
		inner, err := leavesOf(m.typ)
		if err != nil {
			return nil, err
		}
		for _, l := range inner {
			leaves = append(leaves, leaf{m.offset + l.offset, l.typ})
		}
	}
	return leaves, nil
}
