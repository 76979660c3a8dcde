package launch

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/bootstrap"
)

// A outcome is how a job ended: its exit status, and the line that says why.
type outcome struct {
	status int
	text   string
}

// rankStates records what became of each rank, in order to name the first failure.
// The order of exits alone cannot: a rank closes its connections before its
// exit is reported, so those that fail in consequence may be reported earlier.
type rankStates struct {
	ranks     []rankState
	remaining int      // how many are not over
	first     int      // the first rank seen to fail, or nobody
	external  *outcome // a reason from outside the ranks that came before any failure
	fatal     bool     // something has happened that not even KeepGoing survives
}

const noRank = -1

type rankState struct {
	host          string
	failure       *outcome // the rank's own, not one that we brought about
	lostPeer      int      // the rank that it found gone, or nobody
	lostInStartup bool     // it found that out during start-up
	exitedZero    bool     // it exited with status 0, unprompted
	joined        bool
	ended         bool   // it has exited, or is out of reach
	endText       string // which of those, in words
}

func newRankStates(size int, hosts []Host) *rankStates {
	f := &rankStates{ranks: make([]rankState, size), first: noRank, remaining: size}
	for _, h := range hosts {
		for _, rank := range h.Ranks {
			f.ranks[rank] = rankState{host: h.Name, lostPeer: noRank}
		}
	}
	return f
}

func (f *rankStates) failed() bool { return f.first != noRank || f.external != nil }

func (f *rankStates) hubEvent(e bootstrap.Event) {
	r := &f.ranks[e.Rank]
	if e.Kind == bootstrap.Aborted {
		f.fail(e.Rank, bootstrap.ExitStatus(e.Code), fmt.Sprintf("called Abort(%d)", e.Code))
		f.fatal = true
		return
	}
	if r.lostPeer == noRank {
		r.lostPeer, r.lostInStartup = e.Peer, e.Kind == bootstrap.StartupFailed
	}
	if e.Kind == bootstrap.StartupFailed && !f.failed() {
		f.first = e.Rank
	}
}

// exited records a rank's end. It is signalled if we had signalled the rank.
func (f *rankStates) exited(rank int, status syscall.WaitStatus, joined, signalled bool) {
	f.ranks[rank].joined, f.ranks[rank].ended = joined, true
	f.ranks[rank].endText = describeExit(status)
	f.remaining--
	switch {
	case signalled:
	case exitStatus(status) == 0:
		f.ranks[rank].exitedZero = true
	default:
		f.fail(rank, exitStatus(status), describeExit(status))
	}
}

func (f *rankStates) notStarted(rank, status int, why string) {
	f.fail(rank, status, "could not start: "+why)
	f.fatal = true
}

// hostLost makes the loss of a host the failure of those of its ranks that were not
// over, so that any blame on them leads to it.
func (f *rankStates) hostLost(ranks []int, text string) {
	for _, rank := range ranks {
		if r := &f.ranks[rank]; !r.ended {
			r.ended, r.endText, r.lostPeer = true, "is out of reach: its host is lost", noRank
			f.remaining--
			f.record(rank, outcome{exitFailed, text})
		}
	}
	f.failExternal(exitFailed, text)
}

func (f *rankStates) interrupted(sig syscall.Signal, host string) {
	if host != "" {
		host = " on " + host
	}
	f.failExternal(exitSignalBase+int(sig), "job ended by "+describeSignal(sig)+host)
}

// outputFailed treats a reader that has left as a pipeline does: in silence.
func (f *rankStates) outputFailed(err error) {
	if errors.Is(err, syscall.EPIPE) {
		f.failExternal(exitSignalBase+int(syscall.SIGPIPE), "")
	} else {
		f.failExternal(exitFailed, "job ended because its output is being lost: "+err.Error())
	}
}

func (f *rankStates) fail(rank, status int, what string) {
	f.record(rank, f.rankOutcome(rank, status, what))
}

func (f *rankStates) record(rank int, v outcome) {
	if r := &f.ranks[rank]; r.failure == nil {
		r.failure = &v
	}
	if !f.failed() {
		f.first = rank
	}
}

func (f *rankStates) failExternal(status int, text string) {
	if !f.failed() {
		f.external = &outcome{status, text}
	}
}

func (f *rankStates) rankOutcome(rank, status int, what string) outcome {
	return outcome{status, fmt.Sprintf("rank %d on %s %s", rank, f.ranks[rank].host, what)}
}

// outcome follows the blame from the first failure seen back to its cause.
func (f *rankStates) outcome() outcome {
	switch {
	case f.external != nil:
		return *f.external
	case f.first == noRank:
		return outcome{}
	}
	rank, victim := f.first, noRank
	seen := map[int]bool{rank: true}
	for next := f.ranks[rank].lostPeer; next != noRank && !seen[next]; next = f.ranks[rank].lostPeer {
		rank, victim = next, rank
		seen[rank] = true
	}
	cause := f.ranks[rank]
	if cause.failure != nil {
		return *cause.failure
	}
	if victim == noRank {
		return f.rankOutcome(rank, exitFailed, "could not finish Init")
	}

	// The cause did not fail, it just went away.
	what := "left the job"
	if cause.exitedZero {
		what = "exited with status 0"
	}
	if !f.ranks[victim].lostInStartup {
		status := exitFailed
		if v := f.ranks[victim].failure; v != nil {
			status = v.status
		}
		return f.rankOutcome(rank, status, fmt.Sprintf("%s while rank %d still needed it", what, victim))
	}
	if cause.exitedZero && !cause.joined {
		what += " without calling Init,"
	}
	return f.rankOutcome(rank, exitFailed, fmt.Sprintf("%s while rank %d needed it in Init", what, victim))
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
