//go:build ignore

// Times the exchange of a halo of width 1, as mpi_halo_bench.c does for the peers.
//
//	gompi_halo exchange|start|cuda N AXIS PERIODIC PRODUCE SECONDS
//
// The method start is Start and Wait, and cuda is Exchange of a field on the first GPU, for which PRODUCE is 0.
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

//go:noinline
func scale(cells []float64, factor float64) {
	for i := range cells {
		cells[i] *= factor
	}
}

func main() {
	var method string
	var n, axis int
	var periodic, produce bool
	var seconds float64
	must(fmt.Sscan(strings.Join(os.Args[1:], " "), &method, &n, &axis, &periodic, &produce, &seconds))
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
	// batch returns the seconds of one call, without and with what comes before it.
	batch := func(calls int) (exchange, whole float64) {
		check(collective.Barrier(ctx, world))
		began, untimed := time.Now(), time.Duration(0)
		for range calls {
			if produce {
				untimed -= time.Since(began)
				scale(field.Elems(), 1)
				check(collective.Barrier(ctx, world))
				untimed += time.Since(began)
			}
			if method == "start" {
				check(must(halo.Start()).Wait(ctx))
			} else {
				check(halo.Exchange(ctx))
			}
		}
		all := time.Since(began)
		took := []float64{(all - untimed).Seconds() / float64(calls), all.Seconds() / float64(calls)}
		check(collective.Allreduce(ctx, world, accel.Host(took), accel.Host(took), reduce.Max))
		return took[0], took[1]
	}

	batch(3)
	_, whole := batch(3)
	times := make([]float64, 7)
	for i := range times {
		times[i], _ = batch(3 + int(seconds/whole))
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
