package collective_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// join starts the examples. They run alone, as a job of one rank.
func join() (context.Context, *comm.Comm) {
	ctx := context.Background()
	world, err := comm.Init(ctx, comm.Config{})
	must(err)
	return ctx, world
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleAllreduce() {
	ctx, world := join()
	defer world.Close()

	hits := []int64{3, 1, 4}
	x := accel.Host(hits)
	must(collective.Allreduce(ctx, world, x, x, reduce.Sum))
	fmt.Println("over all ranks:", hits)
	// Output: over all ranks: [3 1 4]
}

func ExampleReduce() {
	ctx, world := join()
	defer world.Close()

	mine := []reduce.Loc[float64]{{Value: 0.25, Index: int64(world.Rank())}}
	best := make([]reduce.Loc[float64], 1)
	must(collective.Reduce(ctx, world, accel.Host(best), accel.Host(mine), reduce.MinLoc, 0))
	if world.Rank() == 0 {
		fmt.Println("rank", best[0].Index, "has the least error:", best[0].Value)
	}
	// Output: rank 0 has the least error: 0.25
}

func ExampleBarrier() {
	ctx, world := join()
	defer world.Close()

	must(collective.Barrier(ctx, world))
	fmt.Println("all ranks are here")
	// Output: all ranks are here
}

func ExampleAllreduceValue() {
	ctx, world := join()
	defer world.Close()

	residual := 1e-9
	converged, err := collective.AllreduceValue(ctx, world, residual < 1e-6, reduce.And)
	must(err)
	fmt.Println("converged everywhere:", converged)
	// Output: converged everywhere: true
}

func ExampleScan() {
	ctx, world := join()
	defer world.Close()

	peak := accel.Host([]float64{7.5})
	must(collective.Scan(ctx, world, peak, peak, reduce.Max))
	fmt.Println("the peak up to this rank:", peak.Elems())
	// Output: the peak up to this rank: [7.5]
}

func ExampleExscan() {
	ctx, world := join()
	defer world.Close()

	size, offset := []int64{4096}, []int64{0} // rank 0's offset is left as it is
	must(collective.Exscan(ctx, world, accel.Host(offset), accel.Host(size), reduce.Sum))
	fmt.Println("this rank writes at byte", offset[0])
	// Output: this rank writes at byte 0
}

func ExampleReduceScatter() {
	ctx, world := join()
	defer world.Close()

	gradient, shard := slices.Repeat([]float32{0.5, -2}, world.Size()), make([]float32, 2)
	must(collective.ReduceScatter(ctx, world, accel.Host(shard), accel.Host(gradient), reduce.Avg))
	fmt.Println("this rank's part of the mean:", shard)
	// Output: this rank's part of the mean: [0.5 -2]
}

func ExampleReduceScatterv() {
	ctx, world := join()
	defer world.Close()

	histogram := []int{4, 0, 2, 9, 1}
	counts := deal(len(histogram), world.Size())
	bins := make([]int, counts[world.Rank()])
	must(collective.ReduceScatterv(ctx, world, accel.Host(bins), accel.Host(histogram), counts, reduce.Sum))
	fmt.Println("this rank's bins:", bins)
	// Output: this rank's bins: [4 0 2 9 1]
}

// deal returns how many of n things each rank gets.
func deal(n, ranks int) []int {
	counts := make([]int, ranks)
	for i := range n {
		counts[i%ranks]++
	}
	return counts
}
