// Package exprtest holds defined operators for tests and benchmarks: some that users might
// write, one for every operation of the language, and random ones.
//
// Nothing here changes once made, so everything may run concurrently.
package exprtest

import (
	"math"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/kernels/expr"
	"github.com/gompirun/gompi/reduce"
)

// AbsMax is the greater magnitude of two float32.
var AbsMax = expr.MustDefine("absmax", func(x, y expr.Value[float32]) expr.Value[float32] {
	return x.Abs().Max(y.Abs())
})

// SaturatingAdd adds int16 without wrapping.
var SaturatingAdd = expr.MustDefine("saturating add", func(x, y expr.Value[int16]) expr.Value[int16] {
	sum := expr.Convert[int32](x).Add(expr.Convert[int32](y))
	return expr.Convert[int16](sum.Max(expr.Const[int32](math.MinInt16)).Min(expr.Const[int32](math.MaxInt16)))
})

// DoubleDouble is the number Hi + Lo.
type DoubleDouble struct{ Hi, Lo float64 }

// DoubleDoubleSum adds, keeping in Lo what Hi cannot hold.
var DoubleDoubleSum = expr.MustDefine("double-double sum", func(x, y expr.Value[DoubleDouble]) expr.Value[DoubleDouble] {
	a, b := expr.Field[float64](x, "Hi"), expr.Field[float64](y, "Hi")
	sum := a.Add(b)
	fromB := sum.Sub(a)
	lost := a.Sub(sum.Sub(fromB)).Add(b.Sub(fromB))
	lo := lost.Add(expr.Field[float64](x, "Lo").Add(expr.Field[float64](y, "Lo")))
	hi := sum.Add(lo)
	return expr.Make[DoubleDouble](hi, lo.Sub(hi.Sub(sum)))
})

// Matrix is 2x2, row by row.
type Matrix [4]float32

// MatrixProduct does not commute.
var MatrixProduct = expr.MustDefine("matrix product", func(x, y expr.Value[Matrix]) expr.Value[Matrix] {
	at := expr.Index[float32, Matrix]
	entry := func(row, column int) expr.Part {
		return at(x, 2*row).Mul(at(y, column)).Add(at(x, 2*row+1).Mul(at(y, 2+column)))
	}
	return expr.Make[Matrix](entry(0, 0), entry(0, 1), entry(1, 0), entry(1, 1))
})

// Samples returns the kernels of the four operators above.
func Samples() []*fold.Kernel {
	return []*fold.Kernel{
		Kernel[float32](AbsMax), Kernel[int16](SaturatingAdd), Kernel[DoubleDouble](DoubleDoubleSum), Kernel[Matrix](MatrixProduct),
	}
}

// Kernel returns the kernel of op, which must be an operator on T.
func Kernel[T any](op reduce.Op) *fold.Kernel {
	k, err := fold.Resolve[T](*opaque.Unwrap(&op))
	if err != nil {
		panic(err)
	}
	return k
}
