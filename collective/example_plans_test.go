package collective_test

import (
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/reduce"
)

func ExamplePlanBarrier() {
	ctx, world := join()
	defer world.Close()

	plan, err := collective.PlanBarrier(world)
	must(err)
	must(plan.Run(ctx))
	fmt.Println("all ranks are here")
	// Output: all ranks are here
}

func ExamplePlanBcast() {
	ctx, world := join()
	defer world.Close()

	weights := accel.Host([]float32{0.5, 2})
	plan, err := collective.PlanBcast(world, weights, 0)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(weights.Elems())
	// Output: [0.5 2]
}

func ExamplePlanAllreduce() {
	ctx, world := join()
	defer world.Close()

	flags := accel.Host([]uint32{0b101})
	plan, err := collective.PlanAllreduce(world, flags, flags, reduce.BitOr)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(flags.Elems())
	// Output: [5]
}

func ExamplePlanReduce() {
	ctx, world := join()
	defer world.Close()

	seconds := accel.Host([]float64{1.5})
	plan, err := collective.PlanReduce(world, seconds, seconds, reduce.Max, 0)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(seconds.Elems())
	// Output: [1.5]
}

func ExamplePlanScan() {
	ctx, world := join()
	defer world.Close()

	rows := accel.Host([]int{20})
	plan, err := collective.PlanScan(world, rows, rows, reduce.Sum)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(rows.Elems())
	// Output: [20]
}

func ExamplePlanExscan() {
	ctx, world := join()
	defer world.Close()

	firstRow, rows := accel.Host([]int{0}), accel.Host([]int{20})
	plan, err := collective.PlanExscan(world, firstRow, rows, reduce.Sum)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(firstRow.Elems())
	// Output: [0]
}

func ExamplePlanReduceScatter() {
	ctx, world := join()
	defer world.Close()

	mine, votes := accel.Host([]int{0}), accel.Host(deal(7, world.Size()))
	plan, err := collective.PlanReduceScatter(world, mine, votes, reduce.Sum)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(mine.Elems())
	// Output: [7]
}

func ExamplePlanReduceScatterv() {
	ctx, world := join()
	defer world.Close()

	bins := accel.Host([]int{4, 0, 2})
	plan, err := collective.PlanReduceScatterv(world, bins, bins, deal(3, world.Size()), reduce.Sum)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(bins.Elems())
	// Output: [4 0 2]
}

func ExamplePlanGather() {
	ctx, world := join()
	defer world.Close()

	all := accel.Host(make([]int, world.Size()))
	plan, err := collective.PlanGather(world, all, accel.Host([]int{42}), 0)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(all.Elems())
	// Output: [42]
}

func ExamplePlanGatherv() {
	ctx, world := join()
	defer world.Close()

	all := accel.Host([]int{1, 2, 3}) // each rank passes its own block of it
	plan, err := collective.PlanGatherv(world, all, all, deal(3, world.Size()), 0)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(all.Elems())
	// Output: [1 2 3]
}

func ExamplePlanScatter() {
	ctx, world := join()
	defer world.Close()

	quota := accel.Host([]int{0})
	plan, err := collective.PlanScatter(world, quota, accel.Host(deal(100, world.Size())), 0)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(quota.Elems())
	// Output: [100]
}

func ExamplePlanScatterv() {
	ctx, world := join()
	defer world.Close()

	counts := deal(3, world.Size())
	mine := accel.Host(make([]int, counts[world.Rank()]))
	plan, err := collective.PlanScatterv(world, mine, accel.Host([]int{2, 3, 5}), counts, 0)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(mine.Elems())
	// Output: [2 3 5]
}

func ExamplePlanAllgather() {
	ctx, world := join()
	defer world.Close()

	loads := accel.Host(make([]float64, world.Size()))
	plan, err := collective.PlanAllgather(world, loads, accel.Host([]float64{0.75}))
	must(err)
	must(plan.Run(ctx))
	fmt.Println(loads.Elems())
	// Output: [0.75]
}

func ExamplePlanAllgatherv() {
	ctx, world := join()
	defer world.Close()

	all := accel.Host([]int{1, 2, 3}) // each rank passes its own block of it
	plan, err := collective.PlanAllgatherv(world, all, all, deal(3, world.Size()))
	must(err)
	must(plan.Run(ctx))
	fmt.Println(all.Elems())
	// Output: [1 2 3]
}

func ExamplePlanAlltoall() {
	ctx, world := join()
	defer world.Close()

	from, to := accel.Host(make([]int, world.Size())), accel.Host(deal(9, world.Size()))
	plan, err := collective.PlanAlltoall(world, from, to)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(from.Elems())
	// Output: [9]
}

func ExamplePlanAlltoallv() {
	ctx, world := join()
	defer world.Close()

	counts := make([]int, world.Size())
	counts[world.Size()-1-world.Rank()] = 2 // ranks trade with their mirror images
	x := accel.Host([]int{6, 7})
	plan, err := collective.PlanAlltoallv(world, x, x, counts, counts)
	must(err)
	must(plan.Run(ctx))
	fmt.Println(x.Elems())
	// Output: [6 7]
}
