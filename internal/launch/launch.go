// Package launch runs a job's ranks on this host and sees that they all end.
//
// It takes two processes, so that either can clean up when the other is
// killed. The launcher, in Run, stays in the shell's process group and passes
// on signals. The supervisor is the same executable in a session of its own:
// it is the ranks' parent, runs the hub, carries their output and decides the
// exit status. It gets the job, and then signals, as data through a pipe, and
// kills the job when that pipe closes.
//
// Run and Supervise each take over their process's signals, children and
// standard streams: call one of them, once, and exit with its result.
package launch

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Job says what to run.
type Job struct {
	Ranks     int
	Argv      []string // the program, then its arguments
	BindCores bool     // confine each rank to its share of the cores
	TagOutput bool     // start each line of output with its rank
}

// Exit statuses of our own, as shells use them.
const (
	statusFailed     = 1
	statusGoPanic    = 2
	statusCannotRun  = 126
	statusNotFound   = 127
	statusSignalBase = 128
)

// Run runs the job to its end, reports a failure on standard error, and
// returns the exit status. The executable's main must begin with Supervise.
func Run(job Job) int {
	signals := make(chan os.Signal, 16)
	notifyEnding(signals)
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
	adoptOrphans()

	pid, control, err := startSupervisor()
	if err != nil {
		return complain(fmt.Errorf("cannot start the job's supervisor: %w", err))
	}
	defer control.Close()
	go relay(gob.NewEncoder(control), job, signals)

	var ended syscall.WaitStatus
	for {
		if _, err = syscall.Wait4(pid, &ended, 0, nil); !errors.Is(err, syscall.EINTR) {
			break
		}
	}
	if err != nil {
		return complain(fmt.Errorf("waiting for the job's supervisor: %w", err))
	}
	if ended.Signaled() || ended.ExitStatus() == statusGoPanic {
		killAll(pid, func() { reap(func(int, syscall.WaitStatus) {}) })
	}
	if ended.Signaled() {
		complain(fmt.Errorf("the job's supervisor on %s %s", hostname(), describeExit(ended)))
	}
	return exitStatus(ended)
}

// notifyEnding subscribes to the signals that end a job. Under nohup, SIGHUP
// stays ignored, here and in the ranks.
func notifyEnding(c chan<- os.Signal) {
	signal.Notify(c, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(c, syscall.SIGHUP)
	}
}

// startSupervisor returns the supervisor's process ID and its control pipe.
func startSupervisor() (int, *os.File, error) {
	self, err := ownExecutable()
	if err != nil {
		if self, err = exec.LookPath(os.Args[0]); err != nil {
			return 0, nil, err
		}
	}
	stdin, err := inputForRanks()
	if err != nil {
		return 0, nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer theirs.Close()
	// The pipe keeps its number, and so displaces no descriptor that the
	// launcher inherited and the ranks may expect.
	if _, err := unix.FcntlInt(theirs.Fd(), unix.F_SETFD, 0); err != nil {
		return 0, nil, err
	}
	argv := []string{supervisorName, superviseFlag, strconv.Itoa(int(theirs.Fd()))}
	pid, err := syscall.ForkExec(self, argv, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{stdin, uintptr(syscall.Stdout), uintptr(syscall.Stderr)},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	return pid, ours, err
}

// relay sends the supervisor the job, and then each signal as it comes. It
// stops on an error, which means that the supervisor has gone.
func relay(control *gob.Encoder, job Job, signals <-chan os.Signal) {
	for err := control.Encode(job); err == nil; {
		sig := (<-signals).(syscall.Signal)
		if sig == syscall.SIGTSTP && !underJobControl() {
			continue
		}
		if err = control.Encode(sig); err == nil && sig == syscall.SIGTSTP {
			err = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		}
	}
}

func complain(err error) int {
	fmt.Fprintf(os.Stderr, "%s%v\n", messagePrefix, err)
	return statusFailed
}
