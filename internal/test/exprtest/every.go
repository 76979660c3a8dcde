package exprtest

import (
	"fmt"
	"reflect"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/kernels/expr"
)

func isFloat[T any]() bool {
	k := reflect.TypeFor[T]().Kind()
	return k == reflect.Float32 || k == reflect.Float64
}

// operations returns the result of every operation that T has and that gives a T.
func operations[T any](a, b, c expr.Value[T]) []expr.Value[T] {
	all := []expr.Value[T]{a.Add(b), a.Sub(b), a.Mul(b), a.Div(b), a.Min(b), a.Max(b), a.Neg(), a.Abs(), a.Mul(b).Add(c)}
	if isFloat[T]() {
		return append(all, a.Sqrt(), a.FMA(b, c), a.FMA(b, a.Mul(b).Neg()))
	}
	return append(all, a.Rem(b), a.And(b), a.Or(b), a.Xor(b), a.Not(), a.Shl(b), a.Shr(b))
}

func comparisons[T any](a, b expr.Value[T]) []expr.Value[bool] {
	return []expr.Value[bool]{a.Eq(b), a.Ne(b), a.Lt(b), a.Le(b), a.Gt(b), a.Ge(b)}
}

// conversions has a number of each type.
type conversions struct {
	I8  int8
	U8  uint8
	I16 int16
	U16 uint16
	I32 int32
	U32 uint32
	F32 float32
	F64 float64
	I64 int64
	U64 uint64
}

// outcomes has room for what every operation on T gives.
type outcomes[T any] struct {
	Numbers   [17]T
	Relations [6]bool
	Converted conversions
}

func every[T any]() *fold.Kernel {
	define := func(x, y expr.Value[outcomes[T]]) expr.Value[outcomes[T]] {
		left, right := expr.Field[[17]T](x, "Numbers"), expr.Field[[17]T](y, "Numbers")
		a, b, c := expr.Index[T](left, 0), expr.Index[T](right, 0), expr.Index[T](right, 1)
		var numbers, relations []expr.Part
		for _, v := range operations(a, b, c) {
			numbers = append(numbers, v)
		}
		for len(numbers) < 17 {
			numbers = append(numbers, expr.Select(a.Lt(c), b, c))
		}
		for _, v := range comparisons(a, b) {
			relations = append(relations, v)
		}
		return expr.Make[outcomes[T]](expr.Make[[17]T](numbers...), expr.Make[[6]bool](relations...), expr.Make[conversions](
			expr.Convert[int8](a), expr.Convert[uint8](a), expr.Convert[int16](a), expr.Convert[uint16](a),
			expr.Convert[int32](a), expr.Convert[uint32](a), expr.Convert[float32](a), expr.Convert[float64](a),
			expr.Convert[int64](a), expr.Convert[uint64](a)))
	}
	return Kernel[outcomes[T]](expr.MustDefine(fmt.Sprint("every operation on ", reflect.TypeFor[T]()), define))
}

// Every returns a kernel for each type of number, whose result shows each operation on its own.
func Every() []*fold.Kernel {
	return []*fold.Kernel{
		every[int8](), every[int16](), every[int32](), every[int64](),
		every[uint8](), every[uint16](), every[uint32](), every[uint64](), every[float32](), every[float64](),
	}
}
