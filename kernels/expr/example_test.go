package expr_test

import (
	"fmt"
	"log"
	"math"

	"github.com/gompirun/gompi/kernels/expr"
	"github.com/gompirun/gompi/reduce"
)

// show prints the reduction of some vectors.
func show[T any](op reduce.Op, srcs ...[]T) {
	dst := make([]T, len(srcs[0]))
	if err := reduce.Apply(op, dst, srcs...); err != nil {
		log.Fatal(err)
	}
	fmt.Println(dst)
}

// The absolute maximum.
func ExampleMustDefine() {
	absMax := expr.MustDefine("absmax", func(x, y expr.Value[float32]) expr.Value[float32] {
		return x.Abs().Max(y.Abs())
	})
	show(absMax, []float32{1, -7}, []float32{-3, 2})
	// Output: [3 7]
}

func ExampleDefine() {
	_, err := expr.Define("norm", func(x, y expr.Value[int32]) expr.Value[int32] {
		return x.Mul(x).Add(y.Mul(y)).Sqrt()
	})
	fmt.Println(err)
	// Output: expr: defining operator "norm": example_test.go:32: Sqrt: it takes floats, not int32
}

// A sum that saturates.
func ExampleConvert() {
	add := expr.MustDefine("saturating add", func(x, y expr.Value[uint8]) expr.Value[uint8] {
		sum := expr.Convert[uint16](x).Add(expr.Convert[uint16](y))
		return expr.Convert[uint8](sum.Min(expr.Const[uint16](math.MaxUint8)))
	})
	show(add, []uint8{5, 200}, []uint8{6, 100})
	// Output: [11 255]
}

// A double-double sum keeps what a float64 would lose.
func ExampleField() {
	type wide struct{ Hi, Lo float64 }
	twoSum := func(a, b expr.Value[float64]) (sum, lost expr.Value[float64]) {
		sum = a.Add(b)
		kept := sum.Sub(a)
		return sum, a.Sub(sum.Sub(kept)).Add(b.Sub(kept))
	}
	add := expr.MustDefine("double-double sum", func(x, y expr.Value[wide]) expr.Value[wide] {
		hi, lost := twoSum(expr.Field[float64](x, "Hi"), expr.Field[float64](y, "Hi"))
		return expr.Make[wide](twoSum(hi, lost.Add(expr.Field[float64](x, "Lo")).Add(expr.Field[float64](y, "Lo"))))
	})
	show(add, []wide{{Hi: 1e20}}, []wide{{Hi: 1}}, []wide{{Hi: -1e20}})
	// Output: [{1 0}]
}

// The product of 2x2 matrices does not commute: lower ranks are on the left.
func ExampleIndex() {
	type matrix [4]int64
	product := expr.MustDefine("product", func(x, y expr.Value[matrix]) expr.Value[matrix] {
		at := expr.Index[int64, matrix]
		var entries []expr.Part
		for _, row := range []int{0, 2} {
			for column := range 2 {
				entries = append(entries, at(x, row).Mul(at(y, column)).Add(at(x, row+1).Mul(at(y, 2+column))))
			}
		}
		return expr.Make[matrix](entries...)
	})
	a, swap := []matrix{{1, 2, 3, 4}}, []matrix{{0, 1, 1, 0}}
	show(product, a, swap)
	show(product, swap, a)
	// Output:
	// [[2 1 4 3]]
	// [[3 4 1 2]]
}

func ExampleMake() {
	type span struct{ Lo, Hi float32 }
	hull := expr.MustDefine("hull", func(x, y expr.Value[span]) expr.Value[span] {
		field := expr.Field[float32, span]
		return expr.Make[span](field(x, "Lo").Min(field(y, "Lo")), field(x, "Hi").Max(field(y, "Hi")))
	})
	show(hull, []span{{1, 2}}, []span{{-4, 0}})
	// Output: [{-4 2}]
}

// A maximum that passes over NaN.
func ExampleSelect() {
	known := expr.MustDefine("nanmax", func(x, y expr.Value[float64]) expr.Value[float64] {
		return expr.Select(x.Ne(x).Or(y.Gt(x)), y, x)
	})
	show(known, []float64{math.NaN(), 2}, []float64{1, math.NaN()})
	// Output: [1 2]
}

func ExampleConst() {
	modular := expr.MustDefine("sum modulo 97", func(x, y expr.Value[uint32]) expr.Value[uint32] {
		return x.Add(y).Rem(expr.Const[uint32](97))
	})
	show(modular, []uint32{90}, []uint32{10})
	// Output: [3]
}

// The product of the signs, with the magnitude of the lowest rank.
func ExampleBitcast() {
	signs := expr.MustDefine("signs", func(x, y expr.Value[float32]) expr.Value[float32] {
		sign := expr.Bitcast[uint32](y).And(expr.Const[uint32](1 << 31))
		return expr.Bitcast[float32](expr.Bitcast[uint32](x).Xor(sign))
	})
	show(signs, []float32{2.5, -2.5}, []float32{-1, -1})
	// Output: [-2.5 2.5]
}

func ExampleValue() {
	norm := expr.MustDefine("norm", func(x, y expr.Value[float64]) expr.Value[float64] {
		return x.FMA(x, y.Mul(y)).Sqrt()
	})
	show(norm, []float64{3}, []float64{4}, []float64{12})
	// Output: [13]
}
