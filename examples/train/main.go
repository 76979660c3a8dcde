// Train fits a small neural network to a function, each rank on samples of its own. The ranks'
// gradients are averaged as bfloat16 in device memory, in buckets that are queued on a stream
// while the host computes the next ones.
//
//	gompirun -n 4 ./train -device cuda
//
// It fails unless the loss falls, and every rank ends with the very bits that one process gets
// by averaging the same gradients with reduce.Apply.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
)

func main() { program.Main("train", run) }

// A task is what the command line asks for.
type task struct {
	steps, batch, layers, width, bucket int
	device                              *accel.Device
}

func run(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error {
	t, problem := prepare(world, args)
	if ok, err := program.Agree(ctx, world, problem, stdout); !ok {
		return err
	}
	n := newNetwork(t)
	a, err := newAverager(world, t.device, n, t.bucket)
	if err != nil {
		return err
	}
	before, began := n.testLoss(), time.Now()
	for step := range t.steps {
		if err := a.step(ctx, world.Rank(), step); err != nil {
			return fmt.Errorf("step %d: %w", step, err)
		}
	}
	took, route, after := time.Since(began), world.LastRoute(), n.testLoss()
	if err := compare(ctx, world, t, n); err != nil || world.Rank() != 0 {
		return err
	}
	if !(after < before) {
		return fmt.Errorf("the loss did not fall: it went from %.4g to %.4g", before, after)
	}
	_, err = fmt.Fprintf(stdout, "ranks: %d, parameters: %d, buckets: %d, steps: %d of %v each\n"+
		"gradients in %v memory: transport %s, algorithm %s, operator %s\n"+
		"the loss fell from %.4g to %.4g\nall ranks have the bits of a run in one process: %.8x\n",
		world.Size(), len(n.params), len(a.buckets), t.steps, (took / time.Duration(t.steps)).Round(time.Microsecond),
		t.device, route.Transport, route.Algorithm, route.Operator, before, after, n.digest())
	return err
}

// prepare reads the command line, and opens the device.
func prepare(world *comm.Comm, args []string) (t task, err error) {
	flags := flag.NewFlagSet("train", flag.ContinueOnError)
	program.Count(flags, &t.steps, "steps", 300, 1e9, "the `number` of steps")
	program.Count(flags, &t.batch, "batch", 32, 4096, "the `number` of samples for each rank and step")
	program.Count(flags, &t.layers, "layers", 4, 16, "the `number` of hidden layers")
	program.Count(flags, &t.width, "width", 64, 2048, "the `number` of units in each")
	program.Count(flags, &t.bucket, "bucket", 4096, 1e9, "the `number` of parameters in a bucket")
	backend := flags.String("device", "emu", "where the gradients are averaged: `cuda` or emu")
	if err = program.Parse(flags, args, 0, "[flags]\n\nTrains a small neural network on all ranks, and checks the result."); err == nil {
		t.device, err = program.OpenDevice(world, *backend)
	}
	return t, err
}
