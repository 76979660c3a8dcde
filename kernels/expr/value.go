package expr

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// Value stands for a T that is computed from the two elements. The zero Value is invalid.
type Value[T any] struct{ v value }

// A value is a Value without its type.
type value struct {
	nodes []*node // one for each leaf of the type
	scope *scope  // nil if it depends on constants alone
	valid bool
	err   error // why it is not valid, unless it is the zero value
}

// A scope is one call of Define.
type scope struct{ err error } // its first mistake, even in a value that is never used

// A node is one operation on scalars.
type node struct {
	op   ir.Op
	typ  ir.Type
	args []*node
	imm  uint64
}

// apply returns an operation whose type is that of its last operand.
func apply(op ir.Op, args ...*node) *node {
	return &node{op: op, typ: args[len(args)-1].typ, args: args}
}

func constant(t ir.Type, bits uint64) *node { return &node{op: ir.Const, typ: t, imm: bits} }

// derive returns the value that build makes. If an operand is invalid, build is not called.
func derive(what string, build func() ([]*node, error), operands ...value) value {
	var v value
	var mistake error
	for _, o := range operands {
		switch {
		case v.err != nil || mistake != nil:
		case o.err != nil:
			v.err = o.err
		case !o.valid:
			mistake = errors.New("the zero Value stands for nothing")
		case o.scope != nil && v.scope != nil && o.scope != v.scope:
			mistake = errors.New("a Value comes from another definition")
		}
		if v.scope == nil {
			v.scope = o.scope
		}
	}
	if v.err == nil && mistake == nil {
		v.nodes, mistake = build()
	}
	if mistake != nil {
		v.err = located(fmt.Errorf("%s: %w", what, mistake))
	}
	if v.valid = v.err == nil; !v.valid && v.scope != nil && v.scope.err == nil {
		v.scope.err = v.err
	}
	return v
}

// located says where the user's code called this package.
func located(err error) error {
	ours := reflect.TypeFor[scope]().PkgPath() + "."
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	for {
		f, more := frames.Next()
		if !more || !strings.HasPrefix(f.Function, ours) {
			return fmt.Errorf("%s:%d: %w", path.Base(f.File), f.Line, err)
		}
	}
}
