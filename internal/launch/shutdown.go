package launch

import (
	"syscall"
	"time"
)

const (
	// survivorGrace is the time to exit unprompted, and again after SIGTERM.
	survivorGrace = time.Second
	// signalGrace is the time to act on a forwarded signal.
	signalGrace = 3 * time.Second
	// duplicateSignalWindow makes one signal of those that reach us by several routes at
	// once, as when timeout(1) signals its child and then its process group.
	duplicateSignalWindow = 250 * time.Millisecond
)

// A job ends in stages, of which it may skip some but repeats none.
type shutdownStep int

const (
	stepNone       shutdownStep = iota
	stepWaiting                 // the processes may exit by themselves
	stepSignalled               // they have had the user's signal
	stepTerminated              // they have had SIGTERM
	stepKilled                  // they have had SIGKILL
	stepAbandoned               // other hosts are left to finish that by themselves
)

type shutdown struct {
	step        shutdownStep
	next        time.Time // when to escalate
	interrupted time.Time // when the user's first signal came, or the time was up
}

func (e *shutdown) begin() { e.advance(stepWaiting, survivorGrace) }

// advance moves on to a stage, and reports false if that is no advance.
func (e *shutdown) advance(to shutdownStep, grace time.Duration) bool {
	if e.step >= to {
		return false
	}
	e.step, e.next = to, time.Now().Add(grace)
	return true
}

func (e *shutdown) wasInterrupted() bool { return !e.interrupted.IsZero() }

// forward acts on a signal from the user.
func (s *supervisor) forward(sig syscall.Signal) {
	switch {
	case sig == syscall.SIGTSTP, sig == syscall.SIGCONT:
		s.broadcast(command{commandSignal, sig})
	case sig == syscall.SIGUSR1:
		s.queryStatus()
	case !s.shutdown.wasInterrupted():
		s.interrupt(sig, "")
	case time.Since(s.shutdown.interrupted) > duplicateSignalWindow:
		s.kill()
	}
}

// interrupt ends the job with a signal, which came to the named host's agent or else to us.
func (s *supervisor) interrupt(sig syscall.Signal, host string) {
	s.shutdown.interrupted = time.Now()
	s.states.interrupted(sig, host)
	to := stepSignalled
	if sig == syscall.SIGTERM {
		to = stepTerminated
	}
	if s.shutdown.advance(to, signalGrace) {
		s.broadcast(command{commandInterrupt, sig})
	}
}

func (s *supervisor) escalate() {
	switch {
	case s.shutdown.step < stepTerminated:
		s.terminate()
	case s.shutdown.step < stepKilled:
		s.kill()
	default:
		s.shutdown.advance(stepAbandoned, 0)
		s.disconnect()
	}
}

// nextEscalation returns when escalate is due. Unless the user is waiting, a host that
// does not confirm the kill is given until it counts as lost, and so gets named.
func (e *shutdown) nextEscalation() <-chan time.Time {
	if e.step == stepNone || e.step == stepAbandoned || e.step == stepKilled && !e.wasInterrupted() {
		return nil
	}
	return time.After(time.Until(e.next))
}

func (s *supervisor) terminate() {
	if s.shutdown.advance(stepTerminated, survivorGrace) {
		s.broadcast(command{Kind: commandTerminate})
	}
}

func (s *supervisor) kill() {
	if s.shutdown.advance(stepKilled, survivorGrace) {
		s.broadcast(command{Kind: commandKill})
	}
}
