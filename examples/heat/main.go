// Heat solves the heat equation in a cube whose walls are kept cold. The ranks form a 3-D grid, and
// exchange the halos of their blocks while they compute the cells inside.
//
//	gompirun -n 4 ./heat -steps 100 -save cube.bin
//	gompirun -n 3 ./heat -steps 200 -load cube.bin
//
// The result has the same bits on any number of ranks, whether or not the run was restarted. All
// ranks must see the same checkpoint file.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/examples/internal/program"
)

func main() { program.Main("heat", run) }

// A task is what the command line asks for.
type task struct {
	side, steps int
	load, save  string
	check       bool
}

func run(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error {
	g, err := grid.New(ctx, world, []int{0, 0, 0}, nil)
	if err != nil {
		return err
	}
	defer g.Close()
	t, b, problem := prepare(g, args)
	if ok, err := program.Agree(ctx, world, problem, stdout); !ok {
		return err
	}
	first := b.step
	if err := advance(ctx, g, b, t.steps); err != nil {
		return err
	}
	if ok, err := finish(ctx, world, t, b, stdout); !ok {
		return err
	}
	heat, err := collective.ExactSum(ctx, world, accel.Host(b.cells()))
	if err == nil && world.Rank() == 0 {
		_, err = fmt.Fprintf(stdout, "steps %d to %d on a grid of %v: the heat is %v\n", first, b.step, g.Dims(), heat)
	}
	return err
}

// advance takes a block to a step. It is all the communication that the solver needs.
func advance(ctx context.Context, g *grid.Grid, b *block, last int) error {
	even, evenErr := grid.NewHalo(g, accel.Host(b.fields[0]), b.size, 1)
	odd, oddErr := grid.NewHalo(g, accel.Host(b.fields[1]), b.size, 1)
	err := errors.Join(evenErr, oddErr)
	for ; err == nil && b.step < last; b.step++ {
		var exchange comm.Request
		if exchange, err = []*grid.Halo{even, odd}[b.step%2].Start(); err == nil {
			b.relaxInside()
			err = exchange.Wait(ctx)
			b.relaxSurface()
		}
	}
	return errors.Join(err, even.Close(), odd.Close())
}

// prepare reads the command line, and returns this rank's block at the first step.
func prepare(g *grid.Grid, args []string) (t task, b *block, err error) {
	flags := flag.NewFlagSet("heat", flag.ContinueOnError)
	program.Count(flags, &t.side, "side", 64, 1024, "the `number` of cells along each axis")
	program.Count(flags, &t.steps, "steps", 100, 1e9, "the `number` of the last step")
	flags.StringVar(&t.load, "load", "", "begin with the checkpoint in this `file`")
	flags.StringVar(&t.save, "save", "", "write a checkpoint to this `file` at the end")
	flags.BoolVar(&t.check, "check", true, "have each rank solve the whole cube alone too, and compare the bits")
	if err := program.Parse(flags, args, 0, "[flags]\n\nSolves the heat equation in a cube."); err != nil {
		return t, nil, err
	}
	if t.side < slices.Max(g.Dims()) {
		return t, nil, fmt.Errorf("-side %d is too short for a grid of %v ranks", t.side, g.Dims())
	}
	start, size := g.Block([]int{t.side, t.side, t.side})
	b = newBlock(t.side, start, size)
	if t.load == "" {
		return t, b, nil
	}
	if err = b.load(t.load); err == nil && b.step > t.steps {
		err = fmt.Errorf("%s is at step %d, which is past -steps %d", t.load, b.step, t.steps)
	}
	return t, b, err
}

// finish checks the result and saves it, as far as the task asks for that. It reports whether all ranks have succeeded.
func finish(ctx context.Context, world *comm.Comm, t task, b *block, stdout io.Writer) (ok bool, err error) {
	var problem error
	if t.check && !slices.Equal(b.cells(), b.solvedAlone()) {
		problem = fmt.Errorf("rank %d does not have the bits of one rank that solves the cube from step 0", world.Rank())
	}
	if t.save != "" && problem == nil {
		problem = b.writePart(t.save)
	}
	if ok, err := program.Agree(ctx, world, problem, stdout); !ok || t.save == "" {
		return ok, err
	}
	if world.Rank() == 0 {
		problem = commitCheckpoint(t.save)
	}
	return program.Agree(ctx, world, problem, stdout)
}
