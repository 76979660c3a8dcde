package launch

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
)

const (
	// supervisorName does not contain "gompirun", so killing that by name
	// leaves the supervisor to clean up.
	supervisorName = "gompi-job"
	superviseFlag  = "--internal-supervise"
)

// Supervise reports false at once unless Run started this process as its
// supervisor. If it did, Supervise runs the job and returns the exit status.
func Supervise() (status int, ok bool) {
	if len(os.Args) != 3 || os.Args[1] != superviseFlag {
		return 0, false
	}
	// The kernel kills a rank when the thread that started it exits, so every
	// rank is started from this one, which lasts as long as the process.
	runtime.LockOSThread()
	s, err := newSupervisor(os.Args[2])
	if err != nil {
		return complain(err), true
	}
	s.watch()
	return s.finish(), true
}

// A supervisor's state belongs to the goroutine that called Supervise, which
// never waits for output while a rank is alive.
type supervisor struct {
	job     Job
	hub     *bootstrap.Hub
	spawner *spawner
	output  *output
	fates   *fates
	ending  ending

	signals      chan os.Signal // the launcher's and our own
	childExited  chan os.Signal
	launcherGone chan struct{}

	started int         // ranks so far
	live    map[int]int // process ID to rank, until reaped
	adopts  bool        // orphaned descendants become our children
}

func newSupervisor(controlFD string) (*supervisor, error) {
	fd, err := strconv.Atoi(controlFD)
	if err != nil || fd <= syscall.Stderr {
		return nil, errors.New(superviseFlag + " is for gompirun's own use")
	}
	syscall.CloseOnExec(fd)
	s := &supervisor{
		signals:      make(chan os.Signal, 16),
		childExited:  make(chan os.Signal, 1),
		launcherGone: make(chan struct{}),
		live:         make(map[int]int),
		adopts:       adoptOrphans(),
	}
	notifyEnding(s.signals)
	signal.Notify(s.childExited, syscall.SIGCHLD)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // makes a closed output an error from Write
	nameProcess(supervisorName)

	control := gob.NewDecoder(os.NewFile(uintptr(fd), "control"))
	if err := control.Decode(&s.job); err != nil {
		return nil, fmt.Errorf("reading the job from the launcher: %w", err)
	}
	go func() {
		defer close(s.launcherGone)
		for sig := syscall.Signal(0); control.Decode(&sig) == nil; {
			s.signals <- sig
		}
	}()
	if s.hub, err = bootstrap.NewHub(s.job.Ranks); err != nil {
		return nil, err
	}
	if s.spawner, err = newSpawner(s.job); err != nil {
		return nil, err
	}
	s.output = newOutput(s.job.TagOutput)
	s.fates = newFates(s.job.Ranks, hostname())
	return s, nil
}

// watch starts the ranks and returns when no process of the job is left.
func (s *supervisor) watch() {
	always := make(chan struct{})
	close(always)
	for s.ending.stage != killed {
		var (
			start    <-chan struct{}
			escalate <-chan time.Time
			recheck  <-chan time.Time
		)
		switch {
		case s.started < s.job.Ranks && s.ending.stage == running:
			// A rank's failure does not keep the others from starting, or what
			// a job prints would depend on timing.
			start = always
		case len(s.live) > 0:
			if s.fates.failed() {
				s.ending.begin()
			}
		case !s.anyProcessLeft():
			return
		default:
			s.ending.begin()
			if !s.adopts {
				recheck = time.After(sweepInterval)
			}
		}
		if s.ending.stage != running {
			escalate = time.After(time.Until(s.ending.next))
		}

		select {
		case <-start:
			s.startRank()
		case <-s.childExited:
			s.reapRanks()
		case e := <-s.hub.Events():
			s.fates.heard(e)
		case sig := <-s.signals:
			s.forward(sig.(syscall.Signal))
		case err := <-s.output.failed:
			s.fates.outputFailed(err)
			s.terminate()
		case <-escalate:
			s.escalate()
		case <-recheck:
		case <-s.launcherGone:
			s.kill()
		}
	}
}

func (s *supervisor) startRank() {
	rank := s.started
	s.started++
	pid, err := s.spawner.start(s.hub.Identity(rank), s.output)
	if err != nil {
		s.fates.notStarted(rank, err)
		s.terminate()
		return
	}
	s.live[pid] = rank
}

// reapRanks collects the children that have ended, and reports whether any
// others remain.
func (s *supervisor) reapRanks() bool {
	return reap(func(pid int, status syscall.WaitStatus) {
		rank, ok := s.live[pid]
		if !ok {
			return
		}
		delete(s.live, pid)
		s.hearAll() // what a rank said comes before its exit
		s.fates.exited(rank, status, s.hub.Exited(rank), s.ending.stage > waiting)
	})
}

func (s *supervisor) hearAll() {
	for len(s.hub.Events()) > 0 {
		s.fates.heard(<-s.hub.Events())
	}
}

func (s *supervisor) anyProcessLeft() bool {
	if s.reapRanks() {
		return true
	}
	return !s.adopts && len(jobProcesses(os.Getpid())) > 0
}

// finish delivers the remaining output, then the verdict, and returns the exit
// status. It waits for a slow reader unless the job is being interrupted.
func (s *supervisor) finish() int {
	s.hearAll()
	v := s.fates.verdict()
	delivered := make(chan struct{})
	go func() {
		defer close(delivered)
		s.output.drain(v.text)
	}()
	var giveUp <-chan time.Time
	for {
		if giveUp == nil && s.ending.wasInterrupted() {
			giveUp = time.After(signalGrace)
		}
		select {
		case <-delivered:
			if v.status == 0 && len(s.output.failed) > 0 {
				s.fates.outputFailed(<-s.output.failed)
				v = s.fates.verdict()
				s.output.say(v.text)
			}
			return v.status
		case sig := <-s.signals:
			s.forward(sig.(syscall.Signal))
		case <-giveUp:
			return s.fates.verdict().status
		case <-s.launcherGone:
			return statusFailed
		}
	}
}
