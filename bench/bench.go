// Package bench is the benchmark suite behind the gompibench command, which
// docs/gompibench.md describes. Its directory peers holds the other libraries' side.
//
// A benchmark owns all its buffers, and checks a result before it times anything. One
// runs at a time in a process: it sets the SIMD level and joins a job.
package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/gompirun/gompi/internal/launch"
)

const (
	statusFailed = 1
	statusUsage  = 2
)

// A benchmark is one subcommand with its options.
type benchmark interface {
	// declare adds the benchmark's own flags.
	declare(*flag.FlagSet)
	// prepare checks the parsed options, and returns how many rows they ask for.
	prepare() (rows int, err error)
	run(ctx context.Context, out *report) error
}

// A withArguments is a benchmark that takes arguments after its flags. It reads them from the flag set.
type withArguments interface {
	// arguments returns the text for its help.
	arguments() (synopsis, description string)
}

type command struct {
	name, summary string
	create        func(*options) benchmark
}

var commands = slices.Concat(
	[]command{{"local", "time the operators in one process, at each SIMD level and on each device",
		func(c *options) benchmark { return &localBench{options: c} }}},
	collectiveCommands(),
	[]command{
		{"pingpong", "time Send and Recv between two ranks",
			func(c *options) benchmark { return &messageBench{sweep: sweep[messageRow]{options: c}} }},
		{"sendrecv", "time Sendrecv in a ring: each rank sends to the next and receives from the previous",
			func(c *options) benchmark { return &messageBench{sweep: sweep[messageRow]{options: c}, atOnce: true} }},
		{"halo", "time the exchange of a halo around a cube on each rank",
			func(c *options) benchmark { return &haloBench{options: c} }},
		{"startup", "time a whole job that only calls Init and Barrier",
			func(c *options) benchmark { return &startupBench{options: c} }},
		{"compare", "time gompi and other libraries in alternating rounds, and print the ratios",
			func(*options) benchmark { return &compareCommand{} }},
		{"model", "hold the bandwidth model's choices against measured times",
			func(c *options) benchmark { return &modelBench{options: c} }},
		{"simulate", "predict a collective's time, connections and memory on many hosts, from a model",
			func(c *options) benchmark { return &simulateBench{options: c} }},
		{"chart", "draw the JSON lines of compare or of model, from standard input, as SVG",
			func(*options) benchmark { return chartCommand{} }},
	},
)

// Main runs gompibench on the process's arguments, and exits. It must be all that the
// program's main does, because the executable starts itself again as the ranks of a job.
func Main() {
	if status, ok := launch.Supervise(); ok {
		os.Exit(status)
	}
	if len(os.Args) > 1 && os.Args[1] == launcherFlag {
		os.Exit(serveAsLauncher(os.Args[2:]))
	}
	os.Exit(execute(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs one command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts := &options{args: args}
	b, rows, err := parse(opts, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "gompibench: %v\n", err)
		return statusUsage
	}
	out := newReport(stdout, stderr, opts.format == formatJSON, rows)
	err = b.run(ctx, out)
	out.close()
	if failed, ok := errors.AsType[jobFailed](err); ok {
		return int(failed)
	}
	if err != nil {
		fmt.Fprintf(stderr, "gompibench: %v\n", err)
		return statusFailed
	}
	return 0
}

// parse returns the benchmark that opts.args asks for. If they ask for help, it prints
// that and returns flag.ErrHelp.
func parse(opts *options, help io.Writer) (b benchmark, rows int, err error) {
	if len(opts.args) == 0 {
		return nil, 0, fmt.Errorf("no command: want one of %s", commandNames())
	}
	name := opts.args[0]
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, name) {
		printCommands(help)
		return nil, 0, flag.ErrHelp
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == name })
	if i < 0 {
		return nil, 0, fmt.Errorf("unknown command %q: want one of %s", name, commandNames())
	}
	b = commands[i].create(opts)
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	opts.declare(flags)
	b.declare(flags)
	args, err := adaptArguments(flags, opts.args[1:])
	if err == nil {
		err = flags.Parse(args)
	}
	var synopsis, description string
	if b, ok := b.(withArguments); ok {
		synopsis, description = b.arguments()
	}
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(help, "Usage: gompibench %s %s\n\nRun it to %s.\nA list has commas between its items.\n\n%s",
			name, strings.TrimSpace("[flags] "+synopsis), commands[i].summary, description)
		flags.SetOutput(help)
		flags.PrintDefaults()
		return nil, 0, err
	}
	if err == nil && flags.NArg() > 0 && synopsis == "" {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err == nil {
		rows, err = b.prepare()
	}
	if err != nil {
		return nil, 0, fmt.Errorf("%w (see gompibench %s -h)", err, name)
	}
	return b, rows, nil
}

func commandNames() string {
	var names []string
	for _, c := range commands {
		names = append(names, c.name)
	}
	return strings.Join(append(names, "help"), ", ")
}

func printCommands(w io.Writer) {
	fmt.Fprint(w, "Usage: gompibench command [flags]\n\n")
	for _, c := range commands {
		fmt.Fprintf(w, "  %-13s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, `
"gompibench command -h" lists a command's flags. Commands start their own ranks,
or run as the ranks of gompirun.

Examples:
  gompibench local -type float32,bfloat16 -op sum,max
  gompibench allreduce -n 4 -transport shm,tcp -produce
  gompibench allreduce -memory device -sizes 8:64M:8 -format json
  gompibench allreduce -b 8 -e 128M -f 2
  gompibench pingpong -transport shm,tcp
  gompibench compare -rounds 3 shm,produce tcp,4,produce,allreduce
  gompibench model -device emu -max 1M
  gompibench simulate -n 1024,65536 -per-host 8 -latency 5us -bandwidth 12.5
`)
}
