package collective_test

import (
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/reduce"
)

func ExampleAllreduceMany() {
	ctx, world := join()
	defer world.Close()

	weights, biases := []float32{0.5, -1, 2}, []float32{0.25}
	gradients := []accel.Buffer[float32]{accel.Host(weights), accel.Host(biases)}
	must(collective.AllreduceMany(ctx, world, gradients, gradients, reduce.Avg))
	fmt.Println(weights, biases)
	// Output: [0.5 -1 2] [0.25]
}

func ExamplePlanAllreduceMany() {
	ctx, world := join()
	defer world.Close()

	weights, biases := []float32{8, -16}, []float32{4}
	gradients := []accel.Buffer[float32]{accel.Host(weights), accel.Host(biases)}
	plan, err := collective.PlanAllreduceMany(world, gradients, gradients, reduce.ScaledSum(0.5))
	must(err)
	defer plan.Close()
	must(plan.Bind(ctx))
	for range 2 {
		must(plan.Run(ctx))
		fmt.Println(weights, biases)
	}
	// Output:
	// [4 -8] [2]
	// [2 -4] [1]
}

func ExampleAllreduceWide() {
	ctx, world := join()
	defer world.Close()

	// The gradient has been computed with a loss scale, without which a Float16 could not hold it.
	const lossScale = 1 << 20
	scaled, gradient := []reduce.Float16{reduce.NewFloat16(0x1p-30 * lossScale)}, make([]float32, 1)
	unscale := reduce.ScaledSum(1 / (lossScale * float64(world.Size())))
	must(collective.AllreduceWide(ctx, world, accel.Host(gradient), accel.Host(scaled), unscale))
	fmt.Println(gradient[0] == 0x1p-30)
	// Output: true
}

func ExamplePlanAllreduceWide() {
	ctx, world := join()
	defer world.Close()

	mine, sums := []reduce.BFloat16{reduce.NewBFloat16(1.5)}, make([]float32, 1)
	plan, err := collective.PlanAllreduceWide(world, accel.Host(sums), accel.Host(mine), reduce.Sum)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(sums)
	// Output: [1.5]
}

func ExampleReduceScatterWide() {
	ctx, world := join()
	defer world.Close()

	// Each rank keeps float32 gradients for its own shard of the weights.
	gradients, shard := make([]reduce.BFloat16, 2*world.Size()), make([]float32, 2)
	gradients[0] = reduce.NewBFloat16(-3)
	must(collective.ReduceScatterWide(ctx, world, accel.Host(shard), accel.Host(gradients), reduce.Avg))
	fmt.Println(shard)
	// Output: [-3 0]
}

func ExamplePlanReduceScatterWide() {
	ctx, world := join()
	defer world.Close()

	gradients, shard := make([]reduce.Float8E5M2, world.Size()), make([]float32, 1)
	plan, err := collective.PlanReduceScatterWide(world, accel.Host(shard), accel.Host(gradients), reduce.Sum)
	must(err)
	gradients[0] = reduce.NewFloat8E5M2(48)
	must(plan.Run(ctx))
	fmt.Println(shard)
	// Output: [48]
}
