package main

import (
	"context"
	"fmt"
	"math"
	"path"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/programtest"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

var small = task{steps: 30, batch: 8, layers: 2, width: 12}

func TestTrainsHoweverItRuns(t *testing.T) {
	alone, err := replay(small, 3)
	if err != nil {
		t.Fatal(err)
	}
	ranktest.OnEachBackend(t, func(t *testing.T, _ ranktest.Opener) {
		backend := path.Base(t.Name())
		for _, c := range []struct{ setting, bucket, says string }{
			{"GOMPI_OFFLOAD=device", "50", "operator device"},
			{"GOMPI_OFFLOAD=host", "1000", "buckets: 1,"},
			{"GOMPI_TRANSPORT=tcp", "77", "transport tcp"},
		} {
			args := []string{"-device", backend, "-steps", "30", "-batch", "8", "-layers", "2", "-width", "12", "-bucket", c.bucket}
			programtest.Job{Ranks: 3, Options: []string{"-x", c.setting}, Args: args}.
				Prints(t, c.says, "in "+backend+":0 memory", "the loss fell", fmt.Sprintf("one process: %.8x\n", alone.digest()))
		}
	})
}

func TestGradientIsTheSlopeOfTheLoss(t *testing.T) {
	const h = 1e-2
	n := newNetwork(small)
	n.forward(0, 0)
	if err := n.backward(func(int) error { return nil }); err != nil {
		t.Fatal(err)
	}
	for i, p := range n.params {
		n.params[i] = p + h
		above := n.forward(0, 0)
		n.params[i] = p - h
		slope := (above - n.forward(0, 0)) / (2 * h)
		n.params[i] = p
		if !(math.Abs(slope-float64(n.gradient[i])) < 1e-3) {
			t.Errorf("parameter %d has the gradient %v, and the slope %v", i, n.gradient[i], slope)
		}
	}
}

func TestCheckNoticesOneWrongBit(t *testing.T) {
	for says, firstWrong := range map[string]int{"ranks 0 and 1 have different": 1, "not those of a run in one process": 0} {
		ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
			n, err := replay(small, 2)
			if err != nil {
				return err
			}
			if c.Rank() >= firstWrong {
				n.params[7] = math.Float32frombits(math.Float32bits(n.params[7]) ^ 1)
			}
			err = compare(ctx, c, small, n)
			if c.Rank() == 0 {
				return ranktest.Says(err, nil, says)
			}
			return err
		})
	}
}

func TestCommandLine(t *testing.T) {
	programtest.Job{Ranks: 2, Args: []string{"-h"}}.Prints(t, "Usage: train", "(default 300)")
	programtest.Fails(t, "-bucket: want a whole number from 1", "-bucket", "0")
	programtest.Fails(t, "want cuda or emu", "-device", "tpu")
	programtest.Fails(t, `unexpected argument "x"`, "x")
}
