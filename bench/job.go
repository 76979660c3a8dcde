package bench

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/pprof"
	"slices"
	"strconv"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/launch"
	"github.com/gompirun/gompi/internal/settings"
)

// launcherFlag makes the executable act as the launcher of one job. A process can launch only
// one job. So a command that needs several jobs starts a launcher for
// each, and gathers the JSON lines that rank 0 of each job prints.
const launcherFlag = "--internal-launch"

const (
	defaultRanks = 2
	bindCore     = "core"
)

// jobOptions are the options of the commands that run on ranks.
type jobOptions struct {
	ranks   int
	binding string
	isRank  bool // a launcher started this process
}

func (j *jobOptions) declare(f *flag.FlagSet) {
	single(f, &j.ranks, "n", "", "the `number` of ranks to start (default 2; under gompirun, its ranks)", wholeNumber(1, bootstrap.MaxSize))
	single(f, &j.binding, "bind-to", "none", "`core` to confine each rank that is started to its share of cores, or none", oneOf(bindCore, "none"))
}

// prepare finds out whether this process is a rank, and so how many ranks there are.
func (j *jobOptions) prepare() error {
	var id launcher.Place
	name, err := settings.Engine.Resolve("")
	if err == nil {
		id, err = launcher.Detect(name, os.Getenv)
	}
	switch j.isRank = id.Launcher != settings.None; {
	case err != nil:
		return err
	case j.isRank && j.ranks != 0 && j.ranks != id.Size:
		return fmt.Errorf("-n is %d, but this is a rank in a job of %d: leave -n out under gompirun", j.ranks, id.Size)
	case j.isRank:
		j.ranks = id.Size
	case j.ranks == 0:
		j.ranks = defaultRanks
	}
	return nil
}

// jobFailed is the exit status of a failed job. Its launcher has already printed the reason.
type jobFailed int

func (f jobFailed) Error() string { return fmt.Sprintf("the job ended with status %d", int(f)) }

// runJob runs a command line on new ranks, with some flags overridden, and passes each line of
// the output to handle.
func (j *jobOptions) runJob(ctx context.Context, ranks int, args, overrides []string, out *report, handle func(line []byte) error) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if args[len(args)-1] == "--" {
		args = args[:len(args)-1]
	}
	n := strconv.Itoa(ranks)
	cmd := exec.CommandContext(ctx, self, slices.Concat(
		[]string{launcherFlag, n, j.binding, self}, args, overrides, []string{"-n", n, "-format", formatJSON})...)
	cmd.Stderr = out
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := eachLine(stdout, handle); err != nil {
		stdin.Close()
		_ = cmd.Wait() // it fails because of the line above
		return err
	}
	err = cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return jobFailed(exit.ExitCode())
	}
	return err
}

func eachLine(r io.Reader, handle func([]byte) error) error {
	for lines := json.NewDecoder(r); lines.More(); {
		var line json.RawMessage
		if err := lines.Decode(&line); err != nil {
			return fmt.Errorf("reading the ranks' output: %w", err)
		}
		if err := handle(line); err != nil {
			return err
		}
	}
	return nil
}

func decoded[T any](line []byte, use func(T) error) error {
	var v T
	if err := json.Unmarshal(line, &v); err != nil {
		return err
	}
	return use(v)
}

// serveAsLauncher runs the job that runJob describes, and returns its exit status.
func serveAsLauncher(args []string) int {
	if len(args) < 3 {
		return statusUsage
	}
	ranks, err := wholeNumber(1, bootstrap.MaxSize)(args[0])
	if err != nil {
		return statusUsage
	}
	// Standard input reaches its end when the parent process exits, for whatever reason. This
	// process then exits too, and the supervisor kills the ranks.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(statusFailed)
	}()
	return launch.Run(launch.Job{Ranks: ranks, BindCores: args[1] == bindCore, Programs: []launch.Program{{Ranks: ranks, Argv: args[2:]}}})
}

// asRank joins the job and runs body. label goes into the names of the job's CPU profiles.
func (c *options) asRank(ctx context.Context, cfg comm.Config, label string, body func(*comm.Comm) error) error {
	world, err := comm.Init(ctx, cfg)
	if err != nil {
		return err
	}
	if err := c.profiled(fmt.Sprintf("%s.%d", label, world.Rank()), func() error { return body(world) }); err != nil {
		// The rank stays in the job until it exits, so that the launcher names it first.
		return fmt.Errorf("rank %d: %w", world.Rank(), err)
	}
	return world.Close()
}

// profiled runs body, under the profiler if -cpuprofile asks for that.
func (c *options) profiled(label string, body func() error) error {
	if c.profile == "" {
		return body()
	}
	f, err := os.Create(c.profile + "." + label + ".prof")
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(f); err == nil {
		err = body()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, f.Close())
}
