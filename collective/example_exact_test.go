package collective_test

import (
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/reduce"
)

func ExampleExactSum() {
	ctx, world := join()
	defer world.Close()

	sum, err := collective.ExactSum(ctx, world, accel.Host([]float64{1e100, 0.25, -1e100}))
	must(err)
	fmt.Println(sum)
	// Output: 0.25
}

func ExampleExactDot() {
	ctx, world := join()
	defer world.Close()

	x, y := []float64{1e200, 3, 1e200}, []float64{1e200, 2, -1e200}
	dot, err := collective.ExactDot(ctx, world, accel.Host(x), accel.Host(y))
	must(err)
	fmt.Println(dot)
	// Output: 6
}

// Several exact sums share one call.
func ExampleAllreduce_accumulators() {
	ctx, world := join()
	defer world.Close()

	x := accel.Host([]float64{3, 4})
	sums := make([]reduce.Accumulator, 2)
	must(accel.Accumulate(&sums[0], x))
	must(accel.AccumulateProducts(&sums[1], x, x))
	must(collective.Allreduce(ctx, world, accel.Host(sums), accel.Host(sums), reduce.Sum))
	fmt.Println("sum", sums[0].Float64(), "and sum of squares", sums[1].Float64())
	// Output: sum 7 and sum of squares 25
}
