package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/programtest"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// small returns a task on a device that is open until the test ends.
func small(t *testing.T, open ranktest.Opener) task {
	d, err := open(0)
	check(t, err)
	t.Cleanup(func() { _ = d.Close() }) // it repeats the failure of a stream
	k, err := loadKernels(d)
	check(t, err)
	return task{steps: 30, batch: 8, layers: 2, width: 12, bucket: 50, device: d, kernels: k}
}

func TestTrainsHoweverItRuns(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		job := small(t, open)
		alone, err := trainAlone(t.Context(), job, 3)
		check(t, err)
		want, err := alone.digest(t.Context())
		check(t, err)
		backend := job.device.Info().Backend
		hasGraphs := opaque.Unwrap(job.device).Has(driver.Capture)
		for _, c := range []struct{ setting, flags, says string }{
			{"GOMPI_OFFLOAD=device", "-bucket 50", map[bool]string{true: "operator device", false: "operator host"}[hasGraphs]},
			{"GOMPI_OFFLOAD=host", "-bucket 1000", "buckets: 1,"},
			{"GOMPI_TRANSPORT=tcp", "-bucket 77", "transport tcp"},
			{"GOMPI_OFFLOAD=device", "-bucket 50 -streams 2", fmt.Sprint("streams: 2, graph: ", hasGraphs)},
			{"GOMPI_OFFLOAD=device", "-bucket 50 -graph=false", "streams: 1, graph: false"},
			{"GOMPI_OFFLOAD=device", "-bucket 77 -streams 2 -graph=false", "streams: 2, graph: false"},
			{"GOMPI_TRANSPORT=tcp", "-bucket 77 -streams 2", "transport tcp"},
		} {
			args := strings.Fields("-steps 30 -batch 8 -layers 2 -width 12 -device " + backend + " " + c.flags)
			programtest.Job{Ranks: 3, Options: []string{"-x", c.setting}, Args: args}.
				Prints(t, c.says, "in "+backend+":0 memory", "the loss fell", fmt.Sprintf("one process: %.8x\n", want))
		}
	})
}

func TestGradientIsTheSlopeOfTheLoss(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		const h = 1e-2
		n, err := newNetwork(small(t, open))
		check(t, err)
		check(t, cmp.Or(n.forward(0), n.backward(func(int) error { return nil })))
		gradient, err := download(t.Context(), n.stream, n.gradient)
		check(t, err)
		params, err := download(t.Context(), n.stream, n.params)
		check(t, err)
		for i, p := range params {
			lossAt := func(value float32) float64 {
				check(t, accel.FillAsync(n.stream, n.params.Slice(i, i+1), value))
				loss, err := n.loss(t.Context(), 0)
				check(t, cmp.Or(err, accel.FillAsync(n.stream, n.params.Slice(i, i+1), p)))
				return loss
			}
			slope := (lossAt(p+h) - lossAt(p-h)) / (2 * h)
			if rounding := math.Abs(slope) / 256; !(math.Abs(slope-float64(gradient[i].Float32())) < 1e-3+rounding) {
				t.Errorf("parameter %d has the gradient %v, and the slope %v", i, gradient[i], slope)
			}
		}
	})
}

func TestEachRankAndStepHasItsOwnBatch(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		n, err := newNetwork(small(t, open))
		check(t, err)
		var all []float32
		for range 3 {
			for rank := -1; rank < 2; rank++ {
				check(t, n.forward(rank))
				targets, err := download(t.Context(), n.stream, n.targets)
				check(t, err)
				all = append(all, targets...)
			}
			check(t, n.kernels.update(n.stream, n))
		}
		if distinct := slices.Compact(slices.Sorted(slices.Values(all))); len(distinct) != len(all) {
			t.Errorf("only %d of %d samples differ", len(distinct), len(all))
		}
	})
}

func TestFailedCollectiveLeavesTheParameters(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		for streams := 1; streams <= 2; streams++ {
			job := small(t, open)
			job.streams = streams
			// The errors of Close are left out, since the communicator is broken.
			var failures [2]error
			ranktest.Job{Ranks: 2}.Errors(t, func(ctx context.Context, c *comm.Comm) error {
				failures[c.Rank()] = stepWithoutRank1(ctx, c, job)
				return nil
			})
			if err := errors.Join(failures[:]...); err != nil {
				t.Errorf("%d streams: %v", streams, err)
			}
		}
	}, driver.Capture)
}

// stepWithoutRank1 launches a step on rank 0, after which rank 1 leaves.
func stepWithoutRank1(ctx context.Context, c *comm.Comm, job task) error {
	n, err := newNetwork(job)
	if err != nil {
		return err
	}
	tr, err := newTrainer(ctx, c, job, n)
	if err != nil {
		return err
	}
	if c.Rank() == 1 {
		return collective.Barrier(ctx, c)
	}
	before, err := download(ctx, n.stream, n.params)
	graph, captureErr := n.stream.Capture(tr.queueStep)
	if err := cmp.Or(err, captureErr, graph.Launch(n.stream), collective.Barrier(ctx, c)); err != nil {
		return err
	}
	after, err := download(ctx, n.stream, n.params)
	switch {
	case err == nil || ctx.Err() != nil:
		return errors.New("the step did not fail")
	case !slices.Equal(before, after):
		return errors.New("the step changed the parameters")
	}
	return nil
}

func TestCheckNoticesOneWrongBit(t *testing.T) {
	job := small(t, emu.Open)
	n, err := trainAlone(t.Context(), job, 2)
	check(t, err)
	right, err := n.digest(t.Context())
	check(t, err)
	params, err := download(t.Context(), n.stream, n.params)
	check(t, err)
	check(t, accel.Fill(n.params.Slice(7, 8), math.Float32frombits(math.Float32bits(params[7])^1)))
	wrong, err := n.digest(t.Context())
	check(t, err)
	for says, digests := range map[string][]digest{
		"ranks 0 and 1 have different":      {right, wrong},
		"not those of a run in one process": {wrong, wrong},
	} {
		ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
			err := compare(ctx, c, job, digests[c.Rank()])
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
	programtest.Fails(t, "-streams: want a whole number from 1 to 2", "-streams", "3")
	programtest.Fails(t, "want cuda, opencl or emu", "-device", "tpu")
	programtest.Fails(t, `unexpected argument "x"`, "x")
}
