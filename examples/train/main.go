// Train fits a small neural network to a function, each rank on samples of its own. It computes on
// the device with its own kernels, and averages the ranks' gradients as bfloat16, with a bound plan
// for each bucket. A whole step is captured once, and replayed as a graph, except under OpenCL.
//
//	gompirun -n 4 ./train -device cuda
//
// It fails unless the loss falls, and every rank ends with the very bits that one process gets
// by running the same kernels on all the batches, and averaging with accel.ReduceAsync.
package main

import (
	"cmp"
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
	steps, batch, layers, width, bucket, streams int

	graph   bool
	device  *accel.Device
	kernels kernels
}

func run(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error {
	t, problem := prepare(world, args)
	if ok, err := program.Agree(ctx, world, problem, stdout); !ok {
		return err
	}
	n, err := newNetwork(t)
	if err != nil {
		return err
	}
	before, err := n.testLoss(ctx)
	if err != nil {
		return err
	}
	tr, err := newTrainer(ctx, world, t, n)
	if err != nil {
		return err
	}
	each, err := tr.train(ctx, t)
	if err != nil {
		return err
	}
	route := world.LastRoute()
	after, lossErr := n.testLoss(ctx)
	bits, digestErr := n.digest(ctx)
	if err := cmp.Or(lossErr, digestErr); err != nil {
		return err
	}
	if err := compare(ctx, world, t, bits); err != nil || world.Rank() != 0 {
		return err
	}
	if !(after < before) {
		return fmt.Errorf("the loss did not fall: it went from %.4g to %.4g", before, after)
	}
	_, err = fmt.Fprintf(stdout, "ranks: %d, parameters: %d, buckets: %d, streams: %d, graph: %t, steps: %d of %v each\n"+
		"gradients in %v memory: transport %s, algorithm %s, operator %s\n"+
		"the loss fell from %.4g to %.4g\nall ranks have the bits of a run in one process: %.8x\n",
		world.Size(), n.params.Len(), len(tr.buckets), t.streams, t.graph, t.steps, each.Round(time.Microsecond),
		t.device, route.Transport, route.Algorithm, route.Operator, before, after, bits)
	return err
}

// prepare reads the command line, opens the device, and loads the kernels.
func prepare(world *comm.Comm, args []string) (t task, err error) {
	flags := flag.NewFlagSet("train", flag.ContinueOnError)
	program.Count(flags, &t.steps, "steps", 300, 1e9, "the `number` of steps")
	program.Count(flags, &t.batch, "batch", 32, 4096, "the `number` of samples for each rank and step")
	program.Count(flags, &t.layers, "layers", 4, 16, "the `number` of hidden layers")
	program.Count(flags, &t.width, "width", 64, 2048, "the `number` of units in each")
	program.Count(flags, &t.bucket, "bucket", 4096, 1e9, "the `number` of parameters in a bucket")
	program.Count(flags, &t.streams, "streams", 1, 2, "the `number` of streams: with 2, the collectives have their own")
	flags.BoolVar(&t.graph, "graph", true, "capture a step and replay it; with -graph=false, queue each step directly")
	backend := flags.String("device", "emu", "where the network is trained: `cuda`, opencl or emu")
	if err := program.Parse(flags, args, 0, "[flags]\n\nTrains a small neural network on all ranks, and checks the result."); err != nil {
		return t, err
	}
	if t.device, err = program.OpenDevice(world, *backend); err == nil {
		t.kernels, err = loadKernels(t.device)
	}
	if *backend == "opencl" { // it has no graphs, so Capture fails if -graph is given
		t.graph = t.graph && isGiven(flags, "graph")
	}
	return t, err
}

func isGiven(flags *flag.FlagSet, name string) (given bool) {
	flags.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	return given
}
