// Package programtest runs an example under the real gompirun, with the example's test
// binary as the program.
package programtest

import (
	"context"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/test/source"
)

const (
	// asProgram is the first argument of a test binary that is to be the program.
	asProgram = "as-program"
	// timeout is how long a job runs before it counts as hung.
	timeout = 2 * time.Minute
)

// launcher is the gompirun that all tests of the process share. The first to need it builds it.
var launcher struct {
	sync.Mutex
	dir, path string
}

func buildLauncher(t *testing.T) string {
	t.Helper()
	launcher.Lock()
	defer launcher.Unlock()
	if launcher.dir == "" {
		dir, err := os.MkdirTemp("", "example") //nolint:usetesting // later tests use the folder too, and Main removes it
		if err != nil {
			t.Fatal(err)
		}
		launcher.dir = dir
	}
	if launcher.path == "" {
		launcher.path = source.Build(t, "cmd/gompirun", launcher.dir)
	}
	return launcher.path
}

// Main is an example's TestMain. It runs the tests, unless the process is a rank, which runs main.
func Main(m *testing.M, main func()) {
	if len(os.Args) > 1 && os.Args[1] == asProgram {
		os.Args = slices.Delete(os.Args, 1, 2)
		main()
		return
	}
	m.Run()
	if err := os.RemoveAll(launcher.dir); err != nil {
		log.Fatal(err)
	}
}

// Job describes a run of the program.
type Job struct {
	Ranks   int
	Options []string // for gompirun
	Args    []string // for the program
}

// Outcome is how a job ended.
type Outcome struct {
	Status         int
	Stdout, Stderr string
}

// Run runs the job to its end.
func (j Job) Run(t *testing.T) Outcome {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	gompirun := buildLauncher(t)
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, gompirun, slices.Concat(j.Options, []string{"-n", strconv.Itoa(j.Ranks), self, asProgram}, j.Args)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err = cmd.Run()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%+v: %v\n%s%s", j, err, &stdout, &stderr)
	}
	return Outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Prints fails the test unless the job ends with status 0, and prints each of the texts once.
func (j Job) Prints(t *testing.T, texts ...string) {
	t.Helper()
	o := j.Run(t)
	if o.Status != 0 || slices.ContainsFunc(texts, func(text string) bool { return strings.Count(o.Stdout, text) != 1 }) {
		t.Errorf("%+v: want %q, and got status %d and\n%s%s", j, texts, o.Status, o.Stdout, o.Stderr)
	}
}

// Fails fails the test unless a job of two ranks ends with status 1, and gives the reason once.
func Fails(t *testing.T, reason string, args ...string) {
	t.Helper()
	if o := (Job{Ranks: 2, Args: args}).Run(t); o.Status != 1 || strings.Count(o.Stderr, reason) != 1 {
		t.Errorf("%q: want %q, and got status %d and\n%s%s", args, reason, o.Status, o.Stdout, o.Stderr)
	}
}
