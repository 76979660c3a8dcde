package grid_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/reduce"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// onRanks calls f on each of n ranks.
func onRanks(n int, f func(ctx context.Context, world *comm.Comm)) {
	must(comm.Run(context.Background(), n, comm.Config{}, func(ctx context.Context, world *comm.Comm) error {
		f(ctx, world)
		return nil
	}))
}

func ExampleNew() {
	onRanks(6, func(ctx context.Context, world *comm.Comm) {
		g, err := grid.New(ctx, world, []int{0, 0}, []bool{true, false})
		must(err)
		defer g.Close()

		if world.Rank() == 5 {
			fmt.Println("at", g.Coords(), "of", g.Dims())
			fmt.Println(g.Block([]int{100, 50}))
			fmt.Println(g.Shift(0, 1))
			_, right := g.Shift(1, 1)
			fmt.Println(right == comm.NoRank)
		}
	})
	// Output:
	// at [2 1] of [3 2]
	// [67 25] [33 25]
	// 3 1
	// true
}

func ExampleNewHalo() {
	onRanks(3, func(ctx context.Context, world *comm.Comm) {
		g, err := grid.New(ctx, world, []int{0}, []bool{true})
		must(err)
		defer g.Close()

		start, size := g.Block([]int{9})
		field := []int{-1, start[0], start[0] + 1, start[0] + 2, -1}
		halo, err := grid.NewHalo(g, accel.Host(field), size, 1)
		must(err)
		must(halo.Exchange(ctx))
		if world.Rank() == 0 {
			fmt.Println(field)
		}
	})
	// Output: [8 0 1 2 3]
}

func ExampleHalo_Start() {
	onRanks(2, func(ctx context.Context, world *comm.Comm) {
		g, err := grid.New(ctx, world, []int{0}, nil)
		must(err)
		defer g.Close()

		now, next := []float64{0, 4, 4, 4, 4, 0}, make([]float64, 6)
		halo, err := grid.NewHalo(g, accel.Host(now), []int{4}, 1)
		must(err)
		smooth := func(i int) { next[i] = (now[i-1] + now[i+1]) / 2 }

		exchange, err := halo.Start()
		must(err)
		smooth(2) // these cells do not need the halo
		smooth(3)
		must(exchange.Wait(ctx))
		smooth(1)
		smooth(4)
		if world.Rank() == 0 {
			fmt.Println(next[1:5])
		}
	})
	// Output: [2 4 4 4]
}

// This sums a 2 by 2 view of each rank's matrix, and leaves the cells around it alone.
func ExampleCopy() {
	onRanks(2, func(ctx context.Context, world *comm.Comm) {
		matrix := []float64{
			1, 2, 3,
			4, 5, 6,
			7, 8, 9,
		}
		view := grid.Box[float64]{Data: accel.Host(matrix[4:]), Size: []int{2, 2}, Stride: []int{3, 1}}
		dense := grid.Box[float64]{Data: accel.Host(make([]float64, 4)), Size: view.Size}
		must(grid.Copy(dense, view))
		must(collective.Allreduce(ctx, world, dense.Data, dense.Data, reduce.Sum))
		must(grid.Copy(view, dense))
		if world.Rank() == 0 {
			fmt.Println(matrix)
		}
	})
	// Output: [1 2 3 4 10 12 7 16 18]
}
