package launch

import (
	"cmp"
	"syscall"
	"time"
)

const (
	// survivorGrace is how long processes have to exit by themselves before SIGTERM, and again
	// between SIGTERM and SIGKILL unless the job has a Grace.
	survivorGrace = time.Second
	// signalGrace is how long ranks have to act on a forwarded signal, unless the job has a Grace.
	signalGrace = 3 * time.Second
	// Signals that arrive within duplicateSignalWindow of the first count as one. For example,
	// timeout(1) signals its child and then its whole process group.
	duplicateSignalWindow = 250 * time.Millisecond
)

// A shutdownStep says how far the ending of a job has got. A job may skip steps, but never goes
// back.
type shutdownStep int

const (
	stepNone       shutdownStep = iota
	stepWaiting                 // the processes may exit by themselves
	stepSignalled               // they have had the user's signal
	stepTerminated              // they have had SIGTERM
	stepKilled                  // they have had SIGKILL
	stepAbandoned               // the supervisor no longer waits for other hosts to confirm the kill
)

// shutdown tracks the escalation from waiting, through SIGTERM, to SIGKILL.
type shutdown struct {
	step        shutdownStep
	next        time.Time // when to escalate
	interrupted time.Time // when the user's first signal came, or --timeout expired
	byAgent     bool      // so far, only agents have received a signal
}

func (sd *shutdown) begin() { sd.advance(stepWaiting, survivorGrace) }

// advance moves on to a step. It reports false if the job is already at that step or beyond it.
func (sd *shutdown) advance(to shutdownStep, grace time.Duration) bool {
	if sd.step >= to {
		return false
	}
	sd.step, sd.next = to, time.Now().Add(grace)
	return true
}

func (sd *shutdown) wasInterrupted() bool { return !sd.interrupted.IsZero() }

// forward acts on a signal from the user.
func (s *supervisor) forward(sig syscall.Signal) {
	switch {
	case sig == syscall.SIGUSR1:
		s.queryStatus()
	case sig == syscall.SIGTSTP, sig == syscall.SIGCONT, isNotice(sig):
		s.broadcast(signalCommand(commandSignal, sig))
	case !s.shutdown.wasInterrupted():
		s.interrupt(sig, "")
	case s.shutdown.byAgent:
		// A scheduler signals the agents and gompirun, in any order, so this is not a second signal.
		s.shutdown.interrupted, s.shutdown.byAgent = time.Now(), false
	case sig == syscall.SIGTERM && s.job.Grace != 0:
		s.terminate() // LSF sends SIGINT and then SIGTERM, which must not cut the grace short
	case time.Since(s.shutdown.interrupted) > duplicateSignalWindow:
		s.kill()
	}
}

// interrupt ends the job with a signal. host names the host whose agent received the signal, and is
// empty if gompirun received it.
func (s *supervisor) interrupt(sig syscall.Signal, host string) {
	s.shutdown.interrupted, s.shutdown.byAgent = time.Now(), host != ""
	s.states.interrupted(sig, host)
	to := stepSignalled
	if sig == syscall.SIGTERM {
		to = stepTerminated
	}
	if s.shutdown.advance(to, cmp.Or(s.job.Grace, signalGrace)) {
		s.broadcast(signalCommand(commandInterrupt, sig))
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

// nextEscalation returns a channel that fires when escalate is due, or nil. After SIGKILL it fires
// only if the job was interrupted. Otherwise the supervisor waits for each host to confirm the kill
// or to time out, so that an unresponsive host is reported.
func (sd *shutdown) nextEscalation() <-chan time.Time {
	if sd.step == stepNone || sd.step == stepAbandoned || sd.step == stepKilled && !sd.wasInterrupted() {
		return nil
	}
	return time.After(time.Until(sd.next))
}

func (s *supervisor) terminate() {
	if s.shutdown.advance(stepTerminated, cmp.Or(s.job.Grace, survivorGrace)) {
		s.broadcast(command{Kind: commandTerminate})
	}
}

func (s *supervisor) kill() {
	if s.shutdown.advance(stepKilled, survivorGrace) {
		s.broadcast(command{Kind: commandKill})
	}
}
