package collective_test

import (
	"context"
	"fmt"
	"log"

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
