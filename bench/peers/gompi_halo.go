//go:build ignore

// Times the exchange of a halo of width 1, as mpi_halo_bench.c does for the peers.
//
//	gompi_halo exchange|start|cuda N AXIS PERIODIC SECONDS
//
// The method start is Start and Wait, and cuda is Exchange of a field on the first GPU.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/reduce"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// cells returns a block with its halo, where each cell has its index in the whole array, or -1 past the edge. Before an
// exchange, all of the halo is -1.
func cells(g *grid.Grid, n int, periodic, exchanged bool) []float64 {
	dims, coords, all := g.Dims(), g.Coords(), make([]float64, (n+2)*(n+2)*(n+2))
	for cell := range all {
		index, known := 0, true
		for axis, local := range [...]int{cell / (n + 2) / (n + 2), cell / (n + 2) % (n + 2), cell % (n + 2)} {
			length, at := dims[axis]*n, coords[axis]*n+local-1
			known = known && (exchanged || local >= 1 && local <= n) && (periodic || at >= 0 && at < length)
			index = index*length + (at+length)%length
		}
		all[cell] = -1
		if known {
			all[cell] = float64(index)
		}
	}
	return all
}

func main() {
	var method string
	var n, axis int
	var periodic bool
	var seconds float64
	must(fmt.Sscan(strings.Join(os.Args[1:], " "), &method, &n, &axis, &periodic, &seconds))
	ctx := context.Background()
	world := must(comm.Init(ctx, comm.Config{}))
	dims := []int{1, 1, 1}
	dims[axis] = 0
	g := must(grid.New(ctx, world, dims, []bool{periodic, periodic, periodic}))
	host := accel.Host(cells(g, n, periodic, false))
	field := host
	if method == "cuda" {
		field = must(accel.Alloc[float64](must(cuda.Open(0)), host.Len()))
		check(accel.Copy(field, host))
	}
	halo := must(grid.NewHalo(g, field, []int{n, n, n}, 1))
	batch := func(calls int) float64 {
		check(collective.Barrier(ctx, world))
		start := time.Now()
		for range calls {
			if method == "start" {
				check(must(halo.Start()).Wait(ctx))
			} else {
				check(halo.Exchange(ctx))
			}
		}
		took := []float64{time.Since(start).Seconds() / float64(calls)}
		check(collective.Allreduce(ctx, world, accel.Host(took), accel.Host(took), reduce.Max))
		return took[0]
	}

	batch(3)
	calls := 1 + int(seconds/batch(10))
	times := make([]float64, 7)
	for i := range times {
		times[i] = batch(calls)
	}
	check(accel.Copy(host, field))
	if !slices.Equal(host.Elems(), cells(g, n, periodic, true)) {
		log.Fatalf("rank %d: wrong result", world.Rank())
	}
	slices.Sort(times)
	if world.Rank() == 0 {
		fmt.Printf("{\"bytes\":%d,\"us\":%.3f}\n", 8*n*n*n, times[len(times)/2]*1e6)
	}
	check(g.Close())
	check(world.Close())
}
