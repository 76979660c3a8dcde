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

// A role is what the second process of a pair is started for: one of the two.
type role struct {
	Job   *Job
	Agent *agentArgs
}

// runParent is the first process of a pair. It returns the other's exit status.
func runParent(m role, stdin uintptr) int {
	signals := make(chan os.Signal, 16)
	notifyEnding(signals)
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
	if m.Job != nil {
		signal.Notify(signals, syscall.SIGUSR1)
	}
	becomeSubreaper()

	pid, control, err := startChild(stdin)
	if err != nil {
		return printError(fmt.Errorf("cannot start the job's supervisor: %w", err))
	}
	defer control.Close()
	go forwardSignals(gob.NewEncoder(control), m, signals)

	var ended syscall.WaitStatus
	for {
		_, err = syscall.Wait4(pid, &ended, 0, nil)
		if !errors.Is(err, syscall.EINTR) {
			break
		}
	}
	if err != nil {
		return printError(fmt.Errorf("waiting for the job's supervisor: %w", err))
	}
	if ended.Signaled() || ended.ExitStatus() == exitGoPanic {
		killAll(pid, func() { reap(func(int, syscall.WaitStatus) {}) })
	}
	if ended.Signaled() {
		printError(fmt.Errorf("the job's supervisor on %s %s", hostname(), describeExit(ended)))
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

// startChild returns the supervisor's process ID and its control pipe.
func startChild(stdin uintptr) (int, *os.File, error) {
	self, err := ownExecutable()
	if err != nil {
		if self, err = exec.LookPath(os.Args[0]); err != nil {
			return 0, nil, err
		}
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

// forwardSignals sends the supervisor its mandate, and then each signal as it comes. It
// stops on an error, which means that the supervisor has gone.
func forwardSignals(control *gob.Encoder, m role, signals <-chan os.Signal) {
	for err := control.Encode(m); err == nil; {
		sig := (<-signals).(syscall.Signal)
		if sig == syscall.SIGTSTP && !underJobControl() {
			continue
		}
		err = control.Encode(sig)
		if err == nil && sig == syscall.SIGTSTP {
			err = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		}
	}
}

// A parentLink is what the second process of a pair hears of the first.
type parentLink struct {
	signals chan os.Signal // the first's and our own
	closed  chan struct{}  // closed when the first has gone
}

// runChild is the second process of a pair.
func runChild(controlFD string, export Exporter) (int, error) {
	fd, err := strconv.Atoi(controlFD)
	if err != nil || fd <= syscall.Stderr {
		return 0, errors.New(superviseFlag + " is for gompirun's own use")
	}
	syscall.CloseOnExec(fd)
	t := parentLink{make(chan os.Signal, 16), make(chan struct{})}
	notifyEnding(t.signals)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // makes a closed output an error from Write
	nameProcess(supervisorName)

	var m role
	control := gob.NewDecoder(os.NewFile(uintptr(fd), "control"))
	if err := control.Decode(&m); err != nil {
		return 0, fmt.Errorf("reading the job from the launcher: %w", err)
	}
	go func() {
		defer close(t.closed)
		for sig := syscall.Signal(0); control.Decode(&sig) == nil; {
			t.signals <- sig
		}
	}()
	if m.Agent != nil {
		return 0, runAgent(*m.Agent, t)
	}
	return supervise(m.Job, t, export)
}
