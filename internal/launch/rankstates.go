package launch

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/bootstrap"
)

// An outcome says how a job ended: its exit status, and the message that gives the reason.
type outcome struct {
	status int
	text   string
}

// rankStates records what happened to each rank, in order to find the first failure. The order of
// the exits is not enough for that: a rank's connections close before its exit is reported, so
// ranks that fail in consequence may be reported first.
type rankStates struct {
	ranks     []rankState
	remaining int      // how many ranks have not ended
	first     int      // the first rank seen to fail, or noRank
	external  *outcome // a cause outside the ranks, if it came before any rank's failure
	fatal     bool     // the job must end even with KeepGoing
}

const noRank = -1

type rankState struct {
	host          string
	failure       *outcome // the rank's own failure; nil if it ended because we signalled it
	lostPeer      int      // the rank that this one reported as gone, or noRank
	lostInStartup bool     // it lost that rank during start-up
	exitedZero    bool     // it exited with status 0 before we signalled it
	joined        bool
	ended         bool   // it has exited, or its host is lost
	endText       string // how it ended, for the status table
}

func newRankStates(size int, hosts []Host) *rankStates {
	s := &rankStates{ranks: make([]rankState, size), first: noRank, remaining: size}
	for _, h := range hosts {
		for _, rank := range h.Ranks {
			s.ranks[rank] = rankState{host: h.Name, lostPeer: noRank}
		}
	}
	return s
}

func (s *rankStates) failed() bool { return s.first != noRank || s.external != nil }

func (s *rankStates) hubEvent(e bootstrap.Event) {
	r := &s.ranks[e.Rank]
	if e.Kind == bootstrap.Aborted {
		s.fail(e.Rank, bootstrap.ExitStatus(e.Code), fmt.Sprintf("called Abort(%d)", e.Code))
		s.fatal = true
		return
	}
	if r.lostPeer == noRank {
		r.lostPeer, r.lostInStartup = e.Peer, e.Kind == bootstrap.StartupFailed
	}
	if e.Kind == bootstrap.StartupFailed && !s.failed() {
		s.first = e.Rank
	}
}

// exited records a rank's exit. signalled says that we had already told the rank to end.
func (s *rankStates) exited(rank int, status syscall.WaitStatus, joined, signalled bool) {
	s.ranks[rank].joined, s.ranks[rank].ended = joined, true
	s.ranks[rank].endText = describeExit(status)
	s.remaining--
	switch {
	case signalled:
	case exitStatus(status) == 0:
		s.ranks[rank].exitedZero = true
	default:
		s.fail(rank, exitStatus(status), describeExit(status))
	}
}

func (s *rankStates) notStarted(rank, status int, why string) {
	s.fail(rank, status, "could not start: "+why)
	s.fatal = true
}

// hostLost records the loss of a host as the failure of each of its ranks that had not ended. A
// rank that fails because it lost one of them is then traced back to the host.
func (s *rankStates) hostLost(ranks []int, text string) {
	for _, rank := range ranks {
		if r := &s.ranks[rank]; !r.ended {
			r.ended, r.endText, r.lostPeer = true, "is out of reach: its host is lost", noRank
			s.remaining--
			s.record(rank, outcome{exitFailed, text})
		}
	}
	s.failExternal(exitFailed, text)
}

func (s *rankStates) interrupted(sig syscall.Signal, host string) {
	if host != "" {
		host = " on " + host
	}
	s.failExternal(exitSignalBase+int(sig), "job ended by "+describeSignal(sig)+host)
}

// outputFailed records that output could not be written. If the reader has closed the pipe, the job
// ends without a message, as a command in a shell pipeline does.
func (s *rankStates) outputFailed(err error) {
	if errors.Is(err, syscall.EPIPE) {
		s.failExternal(exitSignalBase+int(syscall.SIGPIPE), "")
	} else {
		s.failExternal(exitFailed, "job ended because its output is being lost: "+err.Error())
	}
}

func (s *rankStates) fail(rank, status int, what string) {
	s.record(rank, s.rankOutcome(rank, status, what))
}

func (s *rankStates) record(rank int, v outcome) {
	if r := &s.ranks[rank]; r.failure == nil {
		r.failure = &v
	}
	if !s.failed() {
		s.first = rank
	}
}

func (s *rankStates) failExternal(status int, text string) {
	if !s.failed() {
		s.external = &outcome{status, text}
	}
}

func (s *rankStates) rankOutcome(rank, status int, what string) outcome {
	return outcome{status, fmt.Sprintf("rank %d on %s %s", rank, s.ranks[rank].host, what)}
}

// outcome returns the job's outcome. It starts at the first rank seen to fail, and follows each
// rank's lost peer back to the original cause.
func (s *rankStates) outcome() outcome {
	switch {
	case s.external != nil:
		return *s.external
	case s.first == noRank:
		return outcome{}
	}
	rank, victim := s.first, noRank
	seen := map[int]bool{rank: true}
	for next := s.ranks[rank].lostPeer; next != noRank && !seen[next]; next = s.ranks[rank].lostPeer {
		rank, victim = next, rank
		seen[rank] = true
	}
	cause := s.ranks[rank]
	if cause.failure != nil {
		return *cause.failure
	}
	if victim == noRank {
		return s.rankOutcome(rank, exitFailed, "could not finish Init")
	}

	// The rank at the end of the chain did not fail. It left while another still needed it.
	what := "left the job"
	if cause.exitedZero {
		what = "exited with status 0"
	}
	if !s.ranks[victim].lostInStartup {
		status := exitFailed
		if v := s.ranks[victim].failure; v != nil {
			status = v.status
		}
		return s.rankOutcome(rank, status, fmt.Sprintf("%s while rank %d still needed it", what, victim))
	}
	if cause.exitedZero && !cause.joined {
		what += " without calling Init,"
	}
	return s.rankOutcome(rank, exitFailed, fmt.Sprintf("%s while rank %d needed it in Init", what, victim))
}

func exitStatus(s syscall.WaitStatus) int {
	if s.Signaled() {
		return exitSignalBase + int(s.Signal())
	}
	return s.ExitStatus()
}

func describeExit(s syscall.WaitStatus) string {
	if s.Signaled() {
		return "was killed by " + describeSignal(s.Signal())
	}
	return fmt.Sprintf("exited with status %d", s.ExitStatus())
}

func describeSignal(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return fmt.Sprintf("signal %d (%s)", sig, name)
	}
	return fmt.Sprintf("signal %d", sig)
}

func hostname() string {
	if name, err := os.Hostname(); err == nil && name != "" {
		return name
	}
	return "localhost"
}
