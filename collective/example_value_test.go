package collective_test

import (
	"context"
	"fmt"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
)

func ExampleBcastValue() {
	must(comm.Run(context.Background(), 3, comm.Config{}, func(ctx context.Context, world *comm.Comm) error {
		var options map[string]string
		if world.Rank() == 0 {
			options = map[string]string{"mesh": "wing.msh"}
		}
		options, err := collective.BcastValue(ctx, world, options, 0)
		if world.Rank() == 2 {
			fmt.Println(options)
		}
		return err
	}))
	// Output: map[mesh:wing.msh]
}

func ExampleGatherValues() {
	must(comm.Run(context.Background(), 3, comm.Config{}, func(ctx context.Context, world *comm.Comm) error {
		all, err := collective.GatherValues(ctx, world, make([]int, world.Rank()), 0)
		if world.Rank() == 0 {
			fmt.Println(all)
		}
		return err
	}))
	// Output: [[] [0] [0 0]]
}

func ExampleAllgatherValues() {
	must(comm.Run(context.Background(), 3, comm.Config{}, func(ctx context.Context, world *comm.Comm) error {
		names, err := collective.AllgatherValues(ctx, world, fmt.Sprint("shard-", world.Rank()))
		if world.Rank() == 1 {
			fmt.Println(names)
		}
		return err
	}))
	// Output: [shard-0 shard-1 shard-2]
}

func ExampleScatterValues() {
	must(comm.Run(context.Background(), 2, comm.Config{}, func(ctx context.Context, world *comm.Comm) error {
		files, err := collective.ScatterValues(ctx, world, [][]string{{"a.csv"}, {"b.csv", "c.csv"}}, 0)
		if world.Rank() == 1 {
			fmt.Println(files)
		}
		return err
	}))
	// Output: [b.csv c.csv]
}
