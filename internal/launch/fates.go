package launch

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/bootstrap"
)

// A verdict is how a job ended: its exit status, and the line that says why.
type verdict struct {
	status int
	text   string
}

// fates records what became of each rank, in order to name the first failure.
// The order of exits alone cannot: a rank closes its connections before its
// exit is reported, so those that fail in consequence may be reported earlier.
type fates struct {
	ranks []fate
	left  int      // how many are not over
	first int      // the first rank seen to fail, or nobody
	outer *verdict // a reason from outside the ranks that came before any failure
	fatal bool     // something has happened that not even KeepGoing survives
}

const nobody = -1

type fate struct {
	host     string
	failure  *verdict // the rank's own, not one that we brought about
	culprit  int      // the rank that it found gone, or nobody
	stranded bool     // it found that out during start-up
	quit     bool     // it exited with status 0, unprompted
	joined   bool
	over     bool   // it has exited, or is out of reach
	end      string // which of those, in words
}

func newFates(size int, hosts []Host) *fates {
	f := &fates{ranks: make([]fate, size), first: nobody, left: size}
	for _, h := range hosts {
		for _, rank := range h.Ranks {
			f.ranks[rank] = fate{host: h.Name, culprit: nobody}
		}
	}
	return f
}

func (f *fates) failed() bool { return f.first != nobody || f.outer != nil }

func (f *fates) heard(e bootstrap.Event) {
	r := &f.ranks[e.Rank]
	if e.Kind == bootstrap.Aborted {
		f.fail(e.Rank, bootstrap.ExitStatus(e.Code), fmt.Sprintf("called Abort(%d)", e.Code))
		f.fatal = true
		return
	}
	if r.culprit == nobody {
		r.culprit, r.stranded = e.Culprit, e.Kind == bootstrap.Stranded
	}
	if e.Kind == bootstrap.Stranded && !f.failed() {
		f.first = e.Rank
	}
}

// exited records a rank's end. It is prompted if we had signalled the rank.
func (f *fates) exited(rank int, status syscall.WaitStatus, joined, prompted bool) {
	f.ranks[rank].joined, f.ranks[rank].over = joined, true
	f.ranks[rank].end = describeExit(status)
	f.left--
	switch {
	case prompted:
	case exitStatus(status) == 0:
		f.ranks[rank].quit = true
	default:
		f.fail(rank, exitStatus(status), describeExit(status))
	}
}

func (f *fates) notStarted(rank, status int, why string) {
	f.fail(rank, status, "could not start: "+why)
	f.fatal = true
}

// hostLost makes the loss of a host the failure of those of its ranks that were not
// over, so that any blame on them leads to it.
func (f *fates) hostLost(ranks []int, text string) {
	for _, rank := range ranks {
		if r := &f.ranks[rank]; !r.over {
			r.over, r.end, r.culprit = true, "is out of reach: its host is lost", nobody
			f.left--
			f.record(rank, verdict{statusFailed, text})
		}
	}
	f.failOutside(statusFailed, text)
}

func (f *fates) interrupted(sig syscall.Signal, host string) {
	if host != "" {
		host = " on " + host
	}
	f.failOutside(statusSignalBase+int(sig), "job ended by "+describeSignal(sig)+host)
}

// outputFailed treats a reader that has left as a pipeline does: in silence.
func (f *fates) outputFailed(err error) {
	if errors.Is(err, syscall.EPIPE) {
		f.failOutside(statusSignalBase+int(syscall.SIGPIPE), "")
	} else {
		f.failOutside(statusFailed, "job ended because its output is being lost: "+err.Error())
	}
}

func (f *fates) fail(rank, status int, what string) { f.record(rank, f.naming(rank, status, what)) }

func (f *fates) record(rank int, v verdict) {
	if r := &f.ranks[rank]; r.failure == nil {
		r.failure = &v
	}
	if !f.failed() {
		f.first = rank
	}
}

func (f *fates) failOutside(status int, text string) {
	if !f.failed() {
		f.outer = &verdict{status, text}
	}
}

func (f *fates) naming(rank, status int, what string) verdict {
	return verdict{status, fmt.Sprintf("rank %d on %s %s", rank, f.ranks[rank].host, what)}
}

// verdict follows the blame from the first failure seen back to its cause.
func (f *fates) verdict() verdict {
	switch {
	case f.outer != nil:
		return *f.outer
	case f.first == nobody:
		return verdict{}
	}
	rank, victim := f.first, nobody
	seen := map[int]bool{rank: true}
	for next := f.ranks[rank].culprit; next != nobody && !seen[next]; next = f.ranks[rank].culprit {
		rank, victim = next, rank
		seen[rank] = true
	}
	cause := f.ranks[rank]
	if cause.failure != nil {
		return *cause.failure
	}
	if victim == nobody {
		return f.naming(rank, statusFailed, "could not finish Init")
	}

	// The cause did not fail, it just went away.
	what := "left the job"
	if cause.quit {
		what = "exited with status 0"
	}
	if !f.ranks[victim].stranded {
		status := statusFailed
		if v := f.ranks[victim].failure; v != nil {
			status = v.status
		}
		return f.naming(rank, status, fmt.Sprintf("%s while rank %d still needed it", what, victim))
	}
	if cause.quit && !cause.joined {
		what += " without calling Init,"
	}
	return f.naming(rank, statusFailed, fmt.Sprintf("%s while rank %d needed it in Init", what, victim))
}

func exitStatus(s syscall.WaitStatus) int {
	if s.Signaled() {
		return statusSignalBase + int(s.Signal())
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
