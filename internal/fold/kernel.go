package fold

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/fold/simd"
)

// Kernel is a reduction operator bound to one element type. It runs the fold on the host, and
// tells a device which of its own kernels to launch. It is never modified.
type Kernel struct {
	// Type is that of the values which the kernel combines, and in which its operands are counted. Element is the type
	// that it was resolved for, which may be an array of those.
	Type, Element *Type
	Code          Code
	Name          string // the operator's
	// ID is the same in every process for the same operator: the Code, or for a
	// user operator a hash of its name and Program, from 256 up.
	ID uint32
	// PartialSize is the size of one partial result: 4 for a built-in operator
	// on a 16- or 8-bit float, and otherwise Type.Size.
	PartialSize int
	// ResultSize is the size of one result: 4 if the kernel is wide, and otherwise Type.Size.
	ResultSize int
	// Scaled says that an Avg multiplies the sum by Factor in place of dividing it. The factor is first rounded to the
	// type of the sum.
	Scaled bool
	Factor float64
	// Program is what a device runs if Code is Defined, and otherwise nil.
	Program *ir.Program

	arithmetic
	routines routines
	binary   simd.Binary // folds two sources in any pass, or is zero
	wide     *Kernel     // nil unless the kernel rounds its results to 16- or 8-bit floats
}

// newKernel returns a kernel whose partial results and results are of its type, and which has no arithmetic yet.
func newKernel(typ *Type, code Code, name string, id uint32) *Kernel {
	return &Kernel{Type: typ, Element: typ, Code: code, Name: name, ID: id, PartialSize: typ.Size, ResultSize: typ.Size}
}

// Widths returns the sizes of the items in the destinations and in the sources of a pass.
func (k *Kernel) Widths(p Pass) (dst, src int) {
	dst, src = k.ResultSize, k.Type.Size
	if p.ToPartial {
		dst = k.PartialSize
	}
	if p.FromPartial {
		src = k.PartialSize
	}
	return dst, src
}

// Resolve returns the kernel of op on T. Unless op is a ScaledSum, that is the same pointer each time.
func Resolve[T any](op Op) (*Kernel, error) {
	if e := findEntry(typeKey[T]()); e != nil && levelChosen() && !op.scaled {
		if op.code < User {
			if k := e.kernels[op.code]; k != nil {
				return k, nil
			}
		} else if k := op.user.kernel; op.user.used.Load() && k.Type == e.typ {
			return k, nil
		}
	}
	return entryOf[T]().resolve(op)
}

// resolve is the slow path of [Resolve]: first uses, and errors.
func (e *entry) resolve(op Op) (*Kernel, error) {
	if err := chooseLevel(); err != nil {
		return nil, err
	}
	switch {
	case e.err != nil:
		return nil, e.err
	case op.scaled:
		return e.resolveScaled(op.factor)
	case op.user == nil:
		return pick(e.typ, &e.kernels, op.code)
	case op.user.err != nil:
		return nil, op.user.err
	case op.user.kernel.Type != e.typ:
		return nil, fmt.Errorf("user operator %q is for %s, not %s", op.user.name, op.user.kernel.Type.Name, e.typ.Name)
	}
	op.user.markUsed()
	return op.user.kernel, nil
}

// pick returns kernels[code], or an error that lists the operators of typ.
func pick(typ *Type, kernels *[User]*Kernel, code Code) (*Kernel, error) {
	if code == Invalid {
		return nil, errors.New("the zero Op is not an operator")
	}
	if code < User && kernels[code] != nil {
		return kernels[code], nil
	}
	var names []string
	for _, k := range kernels {
		if k != nil {
			names = append(names, k.Name)
		}
	}
	if names == nil {
		names = []string{"user operators only"}
	}
	return nil, fmt.Errorf("operator %v is not defined on %s, which takes %s", code, typ.Name, strings.Join(names, ", "))
}

// kernelsFor returns the built-in kernels on typ, by code, for elements that are made of that.
func kernelsFor(typ, element *Type) (kernels [User]*Kernel) {
	for code, a := range arithmeticOf(typ.Kind) {
		k := newKernel(typ, code, code.String(), uint32(code))
		k.Element, k.arithmetic, k.routines = element, a, routinesOf(typ.Kind, code, false)
		if a.widen == nil && a.divide == nil {
			k.binary = k.routines.of(false, false).Binary()
		}
		if a.widen != nil {
			k.PartialSize = 4
			k.wide = k.widened()
		}
		kernels[code] = k
	}
	return kernels
}

// matrix holds an entry for each kind, with a type that is named after the kind.
var matrix = sync.OnceValue(func() *[kindCount]entry {
	var m [kindCount]entry
	for kind := range kindCount {
		typ := &Type{Kind: kind, Size: kinds[kind].size, Name: kind.String(), ID: uint32(kind)}
		m[kind].typ, m[kind].kernels = typ, kernelsFor(typ, typ)
	}
	return &m
})

// Lookup returns the built-in kernel with this kind and code.
func Lookup(kind Kind, code Code) (*Kernel, error) {
	if kind >= kindCount {
		return nil, fmt.Errorf("%v is not a kind of element", kind)
	}
	e := &matrix()[kind]
	return pick(e.typ, &e.kernels, code)
}

// Builtins returns a kernel for each built-in operator on each kind but Limb,
// ordered by kind and then by code. Their types are named after the kinds.
func Builtins() []*Kernel {
	var all []*Kernel
	for kind := range Limb {
		for _, k := range matrix()[kind].kernels {
			if k != nil {
				all = append(all, k)
			}
		}
	}
	return all
}
