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

// A role tells the child process whether to run as the supervisor or as an agent. Exactly one of Job
// and Agent is set.
type role struct {
	Job   *Job
	Agent *agentArgs

	// MPSDir is the directory to create if this host needs an MPS daemon. The parent chooses the
	// name, so that it can remove the directory if the child is killed.
	MPSDir string
}

// runParent starts the child process, forwards signals to it, and kills what is left of the job if
// the child crashes. It returns the child's exit status.
func runParent(r role, stdin uintptr) int {
	signals := make(chan os.Signal, 16)
	notifyEnding(signals)
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
	signal.Notify(signals, notices...)
	becomeSubreaper()
	r.MPSDir = newMPSDirName()
	defer os.RemoveAll(r.MPSDir)

	pid, control, err := startChild(stdin)
	if err != nil {
		return printError(fmt.Errorf("cannot start the job's supervisor: %w", err))
	}
	defer control.Close()
	go forwardSignals(gob.NewEncoder(control), r, signals)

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
		killAll(pid, noSession, func() { reap(func(int, syscall.WaitStatus) {}) })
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

// startChild starts the child process, and returns its process ID and the pipe to it.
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
	// The pipe keeps its descriptor number in the child, so that it does not replace a descriptor
	// that gompirun inherited and the ranks may expect.
	if _, err := unix.FcntlInt(theirs.Fd(), unix.F_SETFD, 0); err != nil {
		return 0, nil, err
	}
	argv := []string{supervisorName, superviseFlag, strconv.Itoa(int(theirs.Fd()))}
	pid, err := syscall.ForkExec(self, argv, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{stdin, uintptr(syscall.Stdout), uintptr(syscall.Stderr)},
		Sys:   childAttributes(),
	})
	return pid, ours, err
}

// forwardSignals sends the child its role, and then each signal as it arrives. It stops on an
// error, which means that the child has gone.
func forwardSignals(control *gob.Encoder, r role, signals <-chan os.Signal) {
	for err := control.Encode(r); err == nil; {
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

// A parentLink delivers events from the parent process to the child.
type parentLink struct {
	signals chan os.Signal // notices sent to the parent, and other signals sent to either process
	closed  chan struct{}  // closed when the parent has gone
	notices *noticeFilter
}

// runChild runs the child process: it reads its role from the parent, and then runs as the
// supervisor or as an agent.
func runChild(controlFD string, export Exporter) (int, error) {
	fd, err := strconv.Atoi(controlFD)
	if err != nil || fd <= syscall.Stderr {
		return 0, errors.New(superviseFlag + " is for gompirun's own use")
	}
	syscall.CloseOnExec(fd)
	parent := parentLink{make(chan os.Signal, 16), make(chan struct{}), new(noticeFilter)}
	notifyEnding(parent.signals)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // makes a closed output an error from Write
	nameProcess(supervisorName)

	var r role
	control := gob.NewDecoder(os.NewFile(uintptr(fd), "control"))
	if err := control.Decode(&r); err != nil {
		return 0, fmt.Errorf("reading the job from the launcher: %w", err)
	}
	go func() {
		defer close(parent.closed)
		for sig := syscall.Signal(0); control.Decode(&sig) == nil; {
			if isNotice(sig) {
				parent.deliverNotice(sig, "")
			} else {
				parent.signals <- sig
			}
		}
	}()
	if r.Agent != nil {
		return 0, runAgent(*r.Agent, r.MPSDir, parent)
	}
	return supervise(r.Job, r.MPSDir, parent, export)
}
