package reduce_test

import (
	"fmt"
	"log"
	"math"

	"github.com/gompirun/gompi/reduce"
)

// Sum merges accumulators without rounding.
func ExampleAccumulator() {
	mine, yours := make([]reduce.Accumulator, 1), make([]reduce.Accumulator, 1)
	mine[0].Add(1e100, 1)
	yours[0].Add(-1e100, 2)
	if err := reduce.Apply(reduce.Sum, mine, mine, yours); err != nil {
		log.Fatal(err)
	}
	fmt.Println(mine[0].Float64())
	// Output: 3
}

func ExampleAccumulator_Add() {
	var exact reduce.Accumulator
	rounded := 0.0
	for range 10 {
		exact.Add(0.1)
		rounded += 0.1
	}
	fmt.Println(exact.Float64(), rounded)
	// Output: 1 0.9999999999999999
}

func ExampleAccumulator_AddProducts() {
	// The determinant of a matrix that is nearly singular.
	const a, b, c, d = 1 + 0x1p-30, 1, 1, 1 - 0x1p-30
	var determinant reduce.Accumulator
	if err := determinant.AddProducts([]float64{a, -b}, []float64{d, c}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%x\n", determinant.Float64())
	// Output: -0x1p-60
}

func ExampleAccumulator_Float64() {
	var sum reduce.Accumulator
	sum.Add(math.MaxFloat64, math.MaxFloat64)
	fmt.Println(sum.Float64())
	sum.Add(-math.MaxFloat64)
	fmt.Println(sum.Float64())
	// Output:
	// +Inf
	// 1.7976931348623157e+308
}
