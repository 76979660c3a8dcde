// Package program holds what the examples do before and after their work: joining the job,
// reading flags, opening a device, and reporting a problem once for all ranks.
package program

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/accel/opencl"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// Main joins the job, calls run with the command line, and leaves the job. After an error
// it exits with status 1.
func Main(name string, run func(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error) {
	ctx := context.Background()
	world, err := comm.Init(ctx, comm.Config{})
	if err == nil {
		err = run(ctx, world, os.Args[1:], os.Stdout)
	}
	if err == nil {
		err = world.Close()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// help is the error that Parse returns for -h. It holds the usage text.
type help string

func (h help) Error() string { return string(h) }

// Parse reads the flags and up to maxArgs arguments after them. It prints nothing: pass its
// error on to Agree, which also answers -h with the usage.
func Parse(flags *flag.FlagSet, args []string, maxArgs int, usage string) error {
	flags.SetOutput(io.Discard)
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		var defaults strings.Builder
		flags.SetOutput(&defaults)
		flags.PrintDefaults()
		return help(fmt.Sprintf("Usage: %s %s\n\n%s", flags.Name(), usage, &defaults))
	case err != nil:
		return fmt.Errorf("%w (see %s -h)", err, flags.Name())
	case flags.NArg() > maxArgs:
		return fmt.Errorf("unexpected argument %q: give flags first (see %s -h)", flags.Arg(maxArgs), flags.Name())
	}
	return nil
}

// Agree reports whether no rank has a problem. Ranks tend to have the same problem, so only
// the lowest rank that has one gets it back as an error. The others get false and no error.
func Agree(ctx context.Context, c *comm.Comm, problem error, stdout io.Writer) (ok bool, err error) {
	first := c.Size()
	if problem != nil {
		first = c.Rank()
	}
	if first, err = collective.AllreduceValue(ctx, c, first, reduce.Min); err != nil {
		return false, err
	}
	if first != c.Rank() {
		return first == c.Size(), nil
	}
	if text := help(""); errors.As(problem, &text) {
		_, problem = io.WriteString(stdout, string(text))
	}
	return false, problem
}

// AgreeDespiteDeaths is Agree for a program that outlives its ranks. A death may make any collective
// fail, including this one. Each rank then relies on its own problem.
func AgreeDespiteDeaths(ctx context.Context, c *comm.Comm, problem error, stdout io.Writer) (ok bool, err error) {
	ok, err = Agree(ctx, c, problem, stdout)
	if errors.Is(err, comm.ErrPeerLost) {
		return problem == nil, problem
	}
	return ok, err
}

// OpenDevice opens a device of the back end that -device names. A host's GPUs are assigned to
// its ranks round-robin.
func OpenDevice(c *comm.Comm, backend string) (*accel.Device, error) {
	roundRobin := func(count func() (int, error), open func(int) (*accel.Device, error)) (*accel.Device, error) {
		n, err := count()
		if err != nil {
			return nil, err
		}
		return open(c.LocalRank() % n)
	}
	switch backend {
	case "emu":
		return emu.Open(0)
	case "cuda":
		return roundRobin(cuda.Count, cuda.Open)
	case "opencl":
		return roundRobin(opencl.Count, opencl.Open)
	}
	return nil, fmt.Errorf("-device is %q: want cuda, opencl or emu", backend)
}

// Share returns this rank's part of n items, from lo to hi-1. The parts are in the order of
// the ranks. If the number of ranks does not divide n, the first parts have one item more.
func Share(c *comm.Comm, n int) (lo, hi int) {
	start := func(rank int) int { return n/c.Size()*rank + min(rank, n%c.Size()) }
	return start(c.Rank()), start(c.Rank() + 1)
}
