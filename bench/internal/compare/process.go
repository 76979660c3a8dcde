package compare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	// startLimit is how long a program may take to start, on top of the limit for its first result.
	startLimit = 30 * time.Second
	// stopLimit is how long a launcher has to end its ranks before it is killed.
	stopLimit = 5 * time.Second
	// maxKept bounds what is kept of a line of output, and of a program's other messages.
	maxKept = 4 << 10
)

var errTimeout = errors.New("no result")

// A command is a program with its arguments. No shell reads them.
type command struct {
	argv   []string
	env    []string // is added to this process's environment
	byWall bool     // the figure is the time from start to exit
}

// run runs the command in a process group of its own, and ends that group before it returns. It passes each line of
// standard output to progressed, which reports whether the line shows progress. Without progress for the limit, or once
// ctx is done, it stops the program. The error of a failed program has its messages, from the second line on.
func (c command) run(ctx context.Context, limit time.Duration, progressed func(line string) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(startLimit+limit, func() { cancel(fmt.Errorf("%w within -timeout", errTimeout)) })
	defer timer.Stop()

	var printed, complaints string
	stdout := &lineWriter{handle: func(line string) {
		if progressed(line) {
			timer.Reset(limit)
		} else if len(printed) < maxKept {
			printed += line
		}
	}}
	stderr := &lineWriter{handle: func(line string) {
		if len(complaints) < maxKept {
			complaints += line
		}
	}}
	cmd := exec.CommandContext(ctx, c.argv[0], c.argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), c.env...), stdout, stderr
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, stopLimit
	// Launchers put their ranks in other process groups, so they first get a signal that they can handle.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	err := cmd.Run()
	if cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the group is normally empty by now
	}
	stdout.flush()
	stderr.flush()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil:
		return nil
	case strings.Contains(complaints, ": wrong result"):
		err = errors.New("wrong result")
	}
	return fmt.Errorf("%w\n%s", err, strings.TrimSpace(complaints+printed))
}

// A lineWriter passes on what is written to it, a line at a time.
type lineWriter struct {
	handle  func(line string)
	pending []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for _, b := range p {
		w.pending = append(w.pending, b)
		if b == '\n' || len(w.pending) == maxKept {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	w.handle(string(w.pending))
	w.pending = w.pending[:0]
}
