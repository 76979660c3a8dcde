package launch

import (
	"os"
	"syscall"
	"time"
)

const (
	// survivorGrace is the time to exit unprompted, and again after SIGTERM.
	survivorGrace = time.Second
	// signalGrace is the time to act on a forwarded signal.
	signalGrace = 3 * time.Second
	// echoWindow makes one signal of those that reach us by several routes at
	// once, as when timeout(1) signals its child and then its process group.
	echoWindow = 250 * time.Millisecond
)

// A job ends in stages, of which it may skip some but repeats none.
type stage int

const (
	running    stage = iota
	waiting          // the processes may exit by themselves
	signalled        // they have had the user's signal
	terminated       // they have had SIGTERM
	killed           // they have had SIGKILL, and are gone
)

type ending struct {
	stage       stage
	next        time.Time // when to escalate
	interrupted time.Time // when the user's first signal came
}

func (e *ending) begin() { e.advance(waiting, survivorGrace) }

// advance moves on to a stage, and reports false if that is no advance.
func (e *ending) advance(to stage, grace time.Duration) bool {
	if e.stage >= to {
		return false
	}
	e.stage, e.next = to, time.Now().Add(grace)
	return true
}

func (e *ending) wasInterrupted() bool { return !e.interrupted.IsZero() }

// forward acts on a signal from the user.
func (s *supervisor) forward(sig syscall.Signal) {
	switch {
	case sig == syscall.SIGTSTP, sig == syscall.SIGCONT:
		s.signalRanks(sig)
	case !s.ending.wasInterrupted():
		s.ending.interrupted = time.Now()
		s.fates.interrupted(sig)
		to := signalled
		if sig == syscall.SIGTERM {
			to = terminated
		}
		if s.ending.advance(to, signalGrace) {
			s.signalRanks(sig)
			s.signalRanks(syscall.SIGCONT)
		}
	case time.Since(s.ending.interrupted) > echoWindow:
		s.kill()
	}
}

func (s *supervisor) escalate() {
	if s.ending.stage < terminated {
		s.terminate()
	} else {
		s.kill()
	}
}

// terminate sends SIGTERM to every process of the job, and wakes stopped ones
// so that they can act on it.
func (s *supervisor) terminate() {
	s.reapRanks()
	if !s.ending.advance(terminated, survivorGrace) {
		return
	}
	all := jobProcesses(os.Getpid())
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGCONT} {
		s.signalRanks(sig)
		for _, p := range all {
			if _, inRankGroup := s.live[p.group]; !inRankGroup {
				_ = syscall.Kill(p.pid, sig)
			}
		}
	}
}

func (s *supervisor) kill() {
	if s.ending.advance(killed, 0) {
		s.signalRanks(syscall.SIGKILL)
		killAll(os.Getpid(), func() { s.reapRanks() })
	}
}

// signalRanks signals the process group of each rank that has not been reaped,
// and whose ID therefore cannot have been reused.
func (s *supervisor) signalRanks(sig syscall.Signal) {
	for pid := range s.live {
		_ = syscall.Kill(-pid, sig)
	}
}
