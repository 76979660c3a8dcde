// Package reduce defines the operators and element types of reductions, and
// applies them to local slices.
//
// The bits of a result depend on the operands and their number alone. Operands
// are combined in adjacent pairs, (0,1), (2,3) and so on, an odd one out is carried
// up, and this repeats, with the lower operand always on the left. Six operands
// give ((a+b)+(c+d))+(e+f). Only the sign and payload of a NaN are left open.
//
// Callers own all slices, and none is kept after a call returns. An [Op] never
// changes, so any number of goroutines may use one at once.
//
// On amd64 most operators use AVX2 or AVX-512, with the same results as
// elsewhere. The environment variable GOMPI_SIMD overrides the choice: auto,
// avx512, avx2 or none.
package reduce

import (
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Op is a reduction operator: one of this package's, one made by [Func], or one
// from package kernels/expr, which can also run on devices. The zero Op is invalid.
type Op struct{ opBox }

type opBox = opaque.Box[fold.Op]

// String returns the name of the operator, such as "Sum".
func (op Op) String() string { return opaque.Unwrap(&op).String() }

// The built-in operators. Each accepts named types over the types that it lists, and
// arrays of them, which it reduces element by element. Floats include the 16- and 8-bit
// floats, which are reduced as float32 and rounded once, at the end. Another package's
// type counts as one of those if its Float32 method decodes that format.
var (
	// Sum adds integers, floats or complex numbers. Integers wrap. It also merges
	// [Accumulator] values.
	Sum = builtin("Sum")
	// Prod multiplies integers, floats or complex numbers. Integers wrap.
	Prod = builtin("Prod")
	// Min is Go's min on integers or floats: NaN wins, and -0 is below +0.
	Min = builtin("Min")
	// Max is Go's max on integers or floats: NaN wins, and -0 is below +0.
	Max = builtin("Max")
	// Avg is Sum and then one division by the number of operands. For integers
	// the sum wraps and the division truncates.
	Avg = builtin("Avg")

	// And is true, or 1, where no bool or integer is false or 0.
	And = builtin("And")
	// Or is true, or 1, where some bool or integer is not false or 0.
	Or = builtin("Or")
	// Xor is true, or 1, where an odd number of bools or integers are not false or 0.
	Xor = builtin("Xor")

	// BitAnd is & on integers.
	BitAnd = builtin("BitAnd")
	// BitOr is | on integers.
	BitOr = builtin("BitOr")
	// BitXor is ^ on integers.
	BitXor = builtin("BitXor")

	// MinLoc chooses the [Loc] whose value Min would. Ties go to the lower index.
	MinLoc = builtin("MinLoc")
	// MaxLoc chooses the [Loc] whose value Max would. Ties go to the lower index.
	MaxLoc = builtin("MaxLoc")
)

// ScaledSum returns the operator that is [Sum] and then one multiplication by factor, such as
// the inverse of a loss scale. It takes floats and complex numbers. The factor is rounded to
// the type in which they are added. For 16- and 8-bit floats that is float32, and the
// multiplication comes before the final rounding. All ranks pass the same factor.
//
// A factor that is not finite, or that becomes infinite or zero by its rounding, is an error
// from any call that is given the operator.
func ScaledSum(factor float64) Op { return opaque.WrapValue[Op](fold.ScaledSum(factor)) }

// builtin returns the built-in operator with a name.
func builtin(name string) Op {
	for code := range fold.User {
		if code.String() == name {
			return opaque.WrapValue[Op](fold.Builtin(code))
		}
	}
	panic("reduce: no operator is named " + name)
}

// Loc is a value and where it was found. [MinLoc] and [MaxLoc] accept a V of
// int32, int64, int, float32 or float64.
type Loc[V any] struct {
	Value V
	Index int64
}

// Func returns an operator on T, which may be any type without pointers. The
// name identifies the operator between ranks and in errors.
//
// The function f sets dst[i] to x[i] combined with y[i], where x comes from the
// lower operands; it need not commute. The three slices have one length, and
// may be any part of the vector. dst is either exactly x or y, or overlaps
// neither. f must not write to x or y other than through dst, nor keep a slice,
// and it may be called from several goroutines at once.
//
// An empty name, a nil f or a T with pointers is an error from any call that is
// given the operator.
func Func[T any](name string, f func(dst, x, y []T)) Op {
	return opaque.WrapValue[Op](fold.Func(name, f))
}
