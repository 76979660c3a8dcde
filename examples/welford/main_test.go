package main

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/programtest"
	"github.com/gompirun/gompi/internal/test/acceltest"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func printed(t *testing.T, ranks, samples int, backend string) string {
	t.Helper()
	outputs := make([]strings.Builder, ranks)
	var cfg comm.Config
	if backend != "" {
		cfg = comm.Config{Offload: "device", Transport: "tcp"} // ranks of one process cannot be neighbours on a GPU
	}
	ranktest.Run(t, ranks, cfg, func(ctx context.Context, c *comm.Comm) error {
		return run(ctx, c, []string{"-n", fmt.Sprint(samples), "-device", backend}, &outputs[c.Rank()])
	})
	for rank := 1; rank < ranks; rank++ {
		if outputs[rank].Len() > 0 {
			t.Errorf("rank %d printed %q", rank, outputs[rank].String())
		}
	}
	return outputs[0].String()
}

func TestMerge(t *testing.T) {
	parts := [][]moments{{{}}, {{}}, {{}}, {{}}, {{}}}
	for i, sample := range []float64{2, 4, 4, 4, 5, 5, 7, 9} {
		parts[[]int{2, 2, 2, 2, 2, 2, 4, 4}[i]][0].add(1e9 + sample)
	}
	got := make([]moments, 1)
	if err := reduce.Apply(merge, got, parts...); err != nil {
		t.Fatal(err)
	}
	if m := got[0]; m.Count != 8 || !(math.Abs(m.Mean-1e9-5) < 1e-6 && math.Abs(m.variance()-4) < 1e-6) {
		t.Errorf("got %+v, want 8 samples of mean 1e9+5 and variance 4", m)
	}
}

func TestResultsAreThoseOfTheDistributions(t *testing.T) {
	lines := strings.Split(printed(t, 3, 100_000, ""), "\n")
	for i, want := range [][2]float64{{3.5, 35.0 / 12}, {0.5, 1.0 / 12}, {1e9 + 0.5, 1.0 / 12}} {
		var count, mean, variance float64
		_, err := fmt.Sscan(strings.TrimPrefix(lines[1+i], series[i].name), &count, &mean, &variance)
		if err != nil || count != 100_000 || !(math.Abs(mean-want[0]) < 0.03 && math.Abs(variance/want[1]-1) < 0.02) {
			t.Errorf("got %q (%v), want a mean and a variance near %v", lines[1+i], err, want)
		}
	}
}

func TestRanksAndDevicesAgree(t *testing.T) {
	acceltest.IsolateCache(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		d, err := open(0)
		if err != nil {
			t.Fatal(err)
		}
		defer d.Close()
		for _, samples := range []int{2, 1000} {
			if got, want := printed(t, 5, samples, d.Info().Backend), printed(t, 1, samples, ""); got != want {
				t.Errorf("five ranks on %v print\n%s\nand one on the host\n%s", d, got, want)
			}
		}
		if d.Stats().Kernels == 0 {
			t.Error("the device ran nothing")
		}
	})
}

func TestUnderTheLauncher(t *testing.T) {
	acceltest.IsolateCache(t)
	programtest.Job{Ranks: 3, Args: []string{"-n", "1000", "-device", "emu"}}.Prints(t, printed(t, 1, 1000, ""))
	programtest.Fails(t, "want cuda, opencl or emu", "-device", "gpu")
	programtest.Fails(t, "want a whole number", "-n", "0")
}
