// Welford finds the count, mean and variance of samples that are spread over the ranks, with
// an operator that is written once in Go and runs on the host or on a GPU.
//
//	gompirun -n 4 ./welford -device cuda
//
// The vector is short, so the bandwidth model may merge it on the host even then.
// GOMPI_OFFLOAD=device insists on the GPU.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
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

func main() { program.Main("welford", run) }

func run(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error {
	var samples int
	var device *accel.Device
	flags := flag.NewFlagSet("welford", flag.ContinueOnError)
	program.Count(flags, &samples, "n", 1_000_000, math.MaxInt32, "the `number` of samples, over all ranks")
	backend := flags.String("device", "", "keep the moments in device memory: `cuda`, opencl or emu")
	problem := program.Parse(flags, args, 0, "[flags]")
	if problem == nil && *backend != "" {
		device, problem = program.OpenDevice(world, *backend)
	}
	if ok, err := program.Agree(ctx, world, problem, stdout); !ok {
		return err
	}

	// Sample i depends on i alone, so any number of ranks see the same ones.
	all := make([]moments, len(series))
	for i, end := program.Share(world, samples); i < end; i++ {
		u := float64(rand.NewPCG(uint64(i), 0).Uint64()>>11) / (1 << 53)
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
