package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"strconv"
	"testing"

	"github.com/gomlx/gomlx/pkg/core/tensors"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
	"github.com/gompirun/gompi/examples/internal/programtest"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func TestAgreesWithOneProcess(t *testing.T) {
	for gradients := range formats {
		// Seven samples give unequal shares, and two leave the third rank without any.
		for _, c := range []struct{ ranks, batch int }{{1, 7}, {2, 7}, {3, 7}, {3, 2}} {
			args := []string{"-steps", "60", "-batch", strconv.Itoa(c.batch), "-gradients", gradients}
			programtest.Job{Ranks: c.ranks, Args: args}.
				Prints(t, fmt.Sprintf("ranks: %d,", c.ranks), " "+gradients+" values", "the loss fell", "bit-identical", "of one process")
		}
	}
}

// checkFails fails the test unless check, on three ranks, rejects the models for the given reason.
func checkFails(t *testing.T, job task, reason string, train func(context.Context, *comm.Comm) (*model, error)) {
	t.Helper()
	ranktest.Run(t, 3, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		m, err := train(ctx, c)
		if err != nil {
			return err
		}
		err = check(ctx, c, job, m, io.Discard)
		if c.Rank() == 0 {
			return ranktest.Says(err, nil, reason)
		}
		return err
	})
}

func TestCheckNoticesMissingGradients(t *testing.T) {
	for gradients, f := range formats {
		t.Run(gradients, func(t *testing.T) {
			job := task{steps: 60, batch: 50, gradients: gradients}
			checkFails(t, job, "differ from those of one process", func(ctx context.Context, c *comm.Comm) (*model, error) {
				lo, hi := program.Share(c, job.batch)
				if c.Rank() == 1 {
					hi = lo
				}
				return f.train(ctx, c, job, lo, hi)
			})
		})
	}
}

func TestCheckNoticesOneWrongBit(t *testing.T) {
	job := task{steps: 10, batch: 50, gradients: "float32"}
	checkFails(t, job, "on rank 2", func(ctx context.Context, c *comm.Comm) (*model, error) {
		lo, hi := program.Share(c, job.batch)
		m, err := trainShare[float32](ctx, c, job, lo, hi)
		if err != nil || c.Rank() != 2 {
			return m, err
		}
		return m, tensors.MutableFlatData(m.trainable[len(m.trainable)-1].MustValue(), func(weights []float32) {
			weights[0] = math.Float32frombits(math.Float32bits(weights[0]) ^ 1)
		})
	})
}

func TestCheckNoticesAnUntrainedModel(t *testing.T) {
	job := task{steps: 0, batch: 50, gradients: "float32"}
	checkFails(t, job, "the loss did not fall", func(context.Context, *comm.Comm) (*model, error) { return newModel() })
}

func TestCommandLine(t *testing.T) {
	programtest.Job{Ranks: 2, Args: []string{"-h"}}.Prints(t, "Usage: gomlx", "(default 300)")
	programtest.Fails(t, "-steps: want a whole number from 1 to 2000", "-steps", "0")
	programtest.Fails(t, "-batch: want a whole number from 1 to 4096", "-batch", "many")
	programtest.Fails(t, `-gradients is "int8": want float32, float16 or bfloat16`, "-gradients", "int8")
	programtest.Fails(t, `unexpected argument "x"`, "x")
}
