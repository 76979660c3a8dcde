// Welford finds the count, mean and variance of samples that are spread over the ranks, with
// an operator that is written once in Go and runs on the host or on a GPU.
//
//	gompirun -n 4 ./welford -device cuda
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
)

// series are what is sampled, each as a function of a uniform number in [0, 1).
var series = []struct {
	name   string
	sample func(u float64) float64
}{
	{"die", func(u float64) float64 { return math.Floor(6*u) + 1 }},
	{"uniform", func(u float64) float64 { return u }},
	{"uniform + 1e9", func(u float64) float64 { return u + 1e9 }},
}

func main() {
	samples := flag.Uint64("n", 1_000_000, "the `number` of samples, over all ranks")
	backend := flag.String("device", "", "merge on a device: `cuda` or emu")
	flag.Parse()
	if err := start(*samples, *backend, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "welford:", err)
		os.Exit(1)
	}
}

func start(samples uint64, backend string, others []string) (err error) {
	var device *accel.Device
	switch {
	case len(others) > 0:
		err = fmt.Errorf("unexpected argument %q", others[0])
	case samples == 0:
		err = errors.New("-n is 0: want at least 1 sample")
	case backend == "cuda":
		device, err = cuda.Open(0)
	case backend == "emu":
		device, err = emu.Open(0)
	case backend != "":
		err = fmt.Errorf("-device is %q: want cuda or emu", backend)
	}
	if err != nil {
		return err
	}
	var cfg comm.Config
	if device != nil && os.Getenv("GOMPI_OFFLOAD") == "" {
		cfg.Offload = "device" // left to itself, the model keeps so short a vector on the host
	}
	ctx := context.Background()
	world, err := comm.Init(ctx, cfg)
	if err != nil {
		return err
	}
	if err := run(ctx, world, samples, device, os.Stdout); err != nil {
		return err
	}
	return world.Close()
}

// run takes this rank's share of the samples, which are the same for any number of ranks.
func run(ctx context.Context, world *comm.Comm, samples uint64, device *accel.Device, stdout io.Writer) error {
	all := make([]moments, len(series))
	for i := uint64(world.Rank()); i < samples; i += uint64(world.Size()) {
		u := float64(rand.NewPCG(i, 0).Uint64()>>11) / (1 << 53)
		for j, s := range series {
			all[j].add(s.sample(u))
		}
	}
	if err := mergeOnRoot(ctx, world, all, device); err != nil || world.Rank() != 0 {
		return err
	}
	text := fmt.Sprintf("%-14s %10s %17s %9s\n", "series", "count", "mean", "variance")
	for j, m := range all {
		text += fmt.Sprintf("%-14s %10d %17.4f %9.4f\n", series[j].name, m.Count, m.Mean, m.variance())
	}
	_, err := io.WriteString(stdout, text)
	return err
}

func mergeOnRoot(ctx context.Context, world *comm.Comm, all []moments, device *accel.Device) error {
	host := accel.Host(all)
	if device == nil {
		return collective.Reduce(ctx, world, host, host, merge, 0)
	}
	x, err := accel.Alloc[moments](device, len(all))
	if err != nil {
		return err
	}
	if err = accel.Copy(x, host); err == nil {
		err = collective.Reduce(ctx, world, x, x, merge, 0)
	}
	if err == nil {
		err = accel.Copy(host, x)
	}
	return errors.Join(err, x.Free())
}
