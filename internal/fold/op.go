package fold

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"unsafe"
)

// Code names a built-in operator, or says that an operator is a user's.
type Code uint8

// The codes.
const (
	Invalid Code = iota
	Sum
	Prod
	Min
	Max
	Avg
	And
	Or
	Xor
	BitAnd
	BitOr
	BitXor
	MinLoc
	MaxLoc
	User    // from Func: only the host can run it
	Defined // from Define
)

var codeNames = [...]string{
	"Invalid", "Sum", "Prod", "Min", "Max", "Avg", "And", "Or", "Xor",
	"BitAnd", "BitOr", "BitXor", "MinLoc", "MaxLoc", "User", "Defined",
}

func (c Code) String() string {
	if c > Defined {
		return "Code(" + strconv.Itoa(int(c)) + ")"
	}
	return codeNames[c]
}

// Op is an operator that is not yet tied to a type. The zero Op is invalid.
type Op struct {
	code   Code    // below User, unless user is set
	scaled bool    // it is a ScaledSum
	user   *userOp // nil for a built-in operator
	factor uint64  // the bits of a ScaledSum's
}

// A userOp has either a kernel or the reason why it cannot be used.
type userOp struct {
	name   string
	kernel *Kernel
	err    error
	used   atomic.Bool // Resolve has accepted it before
}

// Builtin returns the operator with code c, or the zero Op if there is none.
func Builtin(c Code) Op {
	if c >= User {
		return Op{}
	}
	return Op{code: c}
}

// Func returns a user operator on T. [Resolve] reports bad arguments.
func Func[T any](name string, f func(dst, x, y []T)) Op {
	user := &userOp{name: name}
	typ, err := TypeOf[T]()
	switch {
	case name == "":
		user.err = errors.New("a user operator needs a name")
	case f == nil:
		user.err = fmt.Errorf("user operator %q has a nil function", name)
	case err != nil:
		user.err = fmt.Errorf("user operator %q: %w", name, err)
	default:
		user.kernel = newKernel(typ, User, name, hashID(name))
		user.kernel.combine = func(dst, x, y unsafe.Pointer, n int) {
			f(view[T](dst, n), view[T](x, n), view[T](y, n))
		}
	}
	return Op{code: User, user: user}
}

// String returns the operator's name.
func (op Op) String() string {
	switch {
	case op.user != nil:
		return op.user.name
	case op.scaled:
		return scaledName(math.Float64frombits(op.factor))
	}
	return op.code.String()
}
