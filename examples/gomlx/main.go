// Gomlx trains a GoMLX model data-parallel, on GoMLX's pure Go back end. Each rank computes the
// gradients of its share of a batch, one AllreduceMany reduces all gradient tensors, and every
// rank applies the same update. It is a module of its own, so run it from this folder:
//
//	go build && go tool gompirun -n 4 ./gomlx -gradients bfloat16
//
// It fails unless the loss falls, all ranks end with bit-identical weights, and those are within
// a tolerance of the weights that one process gets from the whole batches in float32.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"

	"github.com/gomlx/gomlx/pkg/core/dtypes/bfloat16"
	"github.com/x448/float16"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
)

func main() { program.Main("gomlx", run) }

// A format is a type in which the ranks exchange gradients.
type format struct {
	train func(ctx context.Context, c *comm.Comm, t task, lo, hi int) (*model, error)
	// tolerance is how far a weight may be from that of one process. Only rounding separates them.
	tolerance float64
}

// formats has the values of -gradients. GoMLX takes its float16 type from package x448/float16.
var formats = map[string]format{
	"float32":  {trainShare[float32], 1e-5},
	"float16":  {trainShare[float16.Float16], 5e-4},
	"bfloat16": {trainShare[bfloat16.BFloat16], 5e-3},
}

// A task is what the command line asks for.
type task struct {
	steps, batch int
	gradients    string
}

func run(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error {
	t, problem := parse(args)
	if ok, err := program.Agree(ctx, world, problem, stdout); !ok {
		return err
	}
	lo, hi := program.Share(world, t.batch)
	m, err := formats[t.gradients].train(ctx, world, t, lo, hi)
	if err != nil {
		return err
	}
	return check(ctx, world, t, m, stdout)
}

func parse(args []string) (t task, err error) {
	flags := flag.NewFlagSet("gomlx", flag.ContinueOnError)
	program.Count(flags, &t.steps, "steps", 300, 2000, "the `number` of steps")
	program.Count(flags, &t.batch, "batch", 50, 4096, "the `number` of samples in a step, over all ranks")
	flags.StringVar(&t.gradients, "gradients", "float32", "the `type` in which gradients are exchanged: float32, float16 or bfloat16")
	if err := program.Parse(flags, args, 0, "[flags]\n\nTrains a GoMLX model on all ranks, and checks it against one process."); err != nil {
		return t, err
	}
	if _, known := formats[t.gradients]; !known {
		return t, fmt.Errorf("-gradients is %q: want float32, float16 or bfloat16", t.gradients)
	}
	return t, nil
}
