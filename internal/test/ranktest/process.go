package ranktest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// envTest names the test whose rank a process is.
const envTest = "GOMPI_TEST_RANK_OF"

// Outcome is how the process of one rank ended.
type Outcome struct {
	Status int // -1 after a signal
	Output string
}

// Spawn is Run with a process for each rank. See Outcomes.
func (j Job) Spawn(t *testing.T, body Body) {
	t.Helper()
	for rank, o := range j.Outcomes(t, body) {
		if o.Status != 0 || !strings.Contains(o.Output, finishedMark) {
			t.Errorf("rank %d of %d ended with status %d:\n%s", rank, j.Ranks, o.Status, o.Output)
		}
	}
}

const finishedMark = "the rank has finished"

// Outcomes runs the test binary again for each rank, as far as this call in this test,
// which must be the test's only one. There it runs body and exits, with status 1 after
// printing an error. env is added to the ranks' environment.
func (j Job) Outcomes(t *testing.T, body Body, env ...string) []Outcome {
	t.Helper()
	if os.Getenv(envTest) == t.Name() {
		j.serve(body)
	}
	hub, err := bootstrap.NewHub(j.Ranks)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	outcomes := make([]Outcome, j.Ranks)
	var ranks sync.WaitGroup
	for rank := range outcomes {
		cmd := exec.CommandContext(t.Context(), program, "-test.run="+pattern, fmt.Sprint("-test.short=", testing.Short()))
		// The race detector's pause at exit would only slow the tests down.
		cmd.Env = append(os.Environ(), envTest+"="+t.Name(), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
		cmd.Env = append(append(cmd.Env, hub.Identity(rank).Environ()...), env...)
		ranks.Go(func() {
			output, err := cmd.CombinedOutput()
			hub.Exited(rank)
			outcomes[rank] = Outcome{cmd.ProcessState.ExitCode(), string(output)}
			if cmd.ProcessState == nil {
				outcomes[rank].Output = err.Error()
			}
		})
	}
	ranks.Wait()
	return outcomes
}

func (j Job) serve(body Body) {
	id, err := bootstrap.FromEnv()
	if err == nil {
		err = j.runAsProcess(id, body)
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println(finishedMark)
	os.Exit(0)
}

// runAsProcess runs the rank that this process is.
func (j Job) runAsProcess(id bootstrap.Identity, body Body) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	s := j.setup(id, job.OS())
	c, err := communicator.Init(ctx, s.Config, s.Platform, s.Sizes)
	if err != nil {
		return fmt.Errorf("init: %w", err)
	}
	return cmp.Or(body(ctx, opaque.Wrap[comm.Comm](c)), c.Close())
}

// Suspend stops this process, and returns once something has continued it. Sending the signal is not
// enough: another thread may be the one to take it, and the caller runs on until that thread has.
func Suspend() error {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if err := syscall.Kill(os.Getpid(), syscall.SIGSTOP); err != nil {
		return err
	}
	<-continued
	return nil
}
