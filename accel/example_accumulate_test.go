package accel_test

import (
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/reduce"
)

func ExampleAccumulate() {
	gpu := must(emu.Open(0)) // or cuda.Open(0)
	defer gpu.Close()

	x := must(accel.Alloc[float32](gpu, 3))
	check(accel.Copy(x, accel.Host([]float32{1e30, 1, -1e30})))
	var sum reduce.Accumulator
	check(accel.Accumulate(&sum, x))
	fmt.Println(sum.Float64())
	// Output: 1
}

func ExampleAccumulateProducts() {
	gpu := must(emu.Open(0)) // or cuda.Open(0)
	defer gpu.Close()

	weights := must(accel.Alloc[float64](gpu, 3))
	check(accel.Fill(weights, 0.5))
	var sum reduce.Accumulator
	check(accel.AccumulateProducts(&sum, weights, accel.Host([]float64{1, 2, 3})))
	fmt.Println(sum.Float64())
	// Output: 3
}
