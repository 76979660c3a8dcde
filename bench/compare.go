package bench

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gompirun/gompi/bench/internal/compare"
	"github.com/gompirun/gompi/internal/fold"
)

// statusInterrupted is what a shell reports after Ctrl-C.
const statusInterrupted = 130

//go:embed peers/*.c
var peerSources embed.FS

// compareCommand times gompi against other libraries.
type compareCommand struct {
	settings    compare.Options
	mpiexecArgs string
	combine     bool
	flags       *flag.FlagSet

	comparison *compare.Comparison
}

func (c *compareCommand) declare(f *flag.FlagSet) {
	o := &c.settings
	c.flags = f
	single(f, &o.Rounds, "rounds", "5", "the `number` of rounds", wholeNumber(1, 1000))
	list(f, &o.Sizes, "sizes", "", "a `list` of sizes of the larger of a rank's two buffers (default 64,16K,256K,4M,32M; for local 16K,256K,64M; for halo 2M,128M)", parseSizes)
	single(f, &o.Batch, "batch", "5ms", batchUsage, parseDuration)
	single(f, &o.Timeout, "timeout", "", "the `time` that a library may take for one size, besides 20 times -batch (default 10s; on a GPU 30s)", parseDuration)
	list(f, &o.Peers, "peer", "", "a `list` of the installed peers to run, such as 'Open MPI,Intel MPI' (default all)",
		func(name string) ([]string, error) { return []string{name}, nil })
	f.StringVar(&o.MPICC, "mpicc", "", "the compiler `wrapper` of your own MPI, which then replaces the peers in $PEERS (default mpicc, if there are none)")
	f.StringVar(&o.MPIExec, "mpiexec", "", "the `launcher` of your own MPI (default mpiexec)")
	f.StringVar(&c.mpiexecArgs, "mpiexec-args", "", "further `arguments` for that launcher, with spaces between them")
	single(f, &o.BindTo, "bind-to", "none", "`core` to confine each of gompi's ranks to its share of cores, or none", oneOf(bindCore, "none"))
	f.StringVar(&o.Gompibench, "gompibench", "", "the `program` that times gompi (default this one)")
	f.BoolVar(&c.combine, "combine", false, "time nothing: the arguments are files of saved runs in JSON, and each cell gets its median over them")
}

func (*compareCommand) arguments() (synopsis, description string) {
	return "[case...]", `A case is one of the words on the left, and then any of those on its right, with commas between them.
The default is shm,produce tcp,produce. Above 1, a ratio says that gompi is faster than the best peer.

  shm, tcp       host memory: RANKS, produce, inplace, shared, operations, all
  cuda           device memory, against MPI: RANKS, produce, inplace, operations, all
  stream, graph  bound plans on a stream or in a graph, against NCCL under MPS: RANKS, produce, inplace, operations
  local          reduce.Apply against MPI_Reduce_local: types, operators
  halo           grid.Halo against subarray types: produce
  startup        a job that only calls Init and Barrier: RANKS

The default operations are allreduce, reduce, reducescatter, bcast, allgather, alltoall and sendrecv.
Against MPI there are also gather, scatter, scan, exscan and pingpong.

`
}

func (c *compareCommand) prepare() (_ int, err error) {
	args := c.flags.Args()
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }); i >= 0 {
		return 0, fmt.Errorf("%s must come before %s, as all flags do", args[i], args[0])
	}
	if c.combine && len(args) == 0 {
		return 0, errors.New("-combine wants the files of one or more runs")
	}
	if c.combine {
		return 0, nil
	}
	o := c.settings
	o.MPIExecArgs, o.SIMD = strings.Fields(c.mpiexecArgs), fold.Active().String()
	if o.Gompibench == "" {
		o.Gompibench, err = os.Executable()
	}
	if err == nil {
		o.Installed, err = filepath.Abs(cmp.Or(os.Getenv("PEERS"), filepath.Join(os.Getenv("HOME"), ".cache/gompi-peers")))
	}
	if err == nil {
		o.Sources, err = fs.Sub(peerSources, "peers")
	}
	if err == nil {
		c.comparison, err = compare.New(o, args)
	}
	return 0, err
}

func (c *compareCommand) run(ctx context.Context, out *report) error {
	output := compare.Output{Results: out.stdout, Warnings: out, JSON: out.json, Progress: out.setProgress}
	if c.combine {
		return compare.Combine(c.flags.Args(), output)
	}
	// The libraries run in process groups of their own, which a terminal's signals do not reach.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	err := c.comparison.Run(ctx, output)
	if ctx.Err() != nil {
		return jobFailed(statusInterrupted)
	}
	return err
}
