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
	killed           // they have had SIGKILL
	abandoned        // other hosts are left to finish that by themselves
)

type ending struct {
	stage       stage
	next        time.Time // when to escalate
	interrupted time.Time // when the user's first signal came, or the time was up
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
		s.command(order{orderSignal, sig})
	case sig == syscall.SIGUSR1:
		s.callRoll()
	case !s.ending.wasInterrupted():
		s.interrupt(sig, "")
	case time.Since(s.ending.interrupted) > echoWindow:
		s.kill()
	}
}

// interrupt ends the job with a signal, which came to the named host's agent or else to us.
func (s *supervisor) interrupt(sig syscall.Signal, host string) {
	s.ending.interrupted = time.Now()
	s.fates.interrupted(sig, host)
	to := signalled
	if sig == syscall.SIGTERM {
		to = terminated
	}
	if s.ending.advance(to, signalGrace) {
		s.command(order{orderInterrupt, sig})
	}
}

func (s *supervisor) escalate() {
	switch {
	case s.ending.stage < terminated:
		s.terminate()
	case s.ending.stage < killed:
		s.kill()
	default:
		s.ending.advance(abandoned, 0)
		s.hangUp()
	}
}

// nextEscalation returns when escalate is due. Unless the user is waiting, a host that
// does not confirm the kill is given until it counts as lost, and so gets named.
func (e *ending) nextEscalation() <-chan time.Time {
	if e.stage == running || e.stage == abandoned || e.stage == killed && !e.wasInterrupted() {
		return nil
	}
	return time.After(time.Until(e.next))
}

func (s *supervisor) terminate() {
	if s.ending.advance(terminated, survivorGrace) {
		s.command(order{Kind: orderTerminate})
	}
}

func (s *supervisor) kill() {
	if s.ending.advance(killed, survivorGrace) {
		s.command(order{Kind: orderKill})
	}
}
