package control

import (
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// scanAfter is how long a collective waits before it also checks the members that it is not waiting
// for. One of them may be gone, and be needed only by ranks that have not called the collective yet.
const scanAfter = 150 * time.Millisecond

// noReply stands for the kind of a reply that has not come in time.
const noReply kind = 0

// SetUnsynchronised says that a member may finish a collective, and close, before others have called it.
func (w *Watchdog) SetUnsynchronised() { w.unsynchronised.Store(true) }

// scan breaks the communicator if a member has gone without finishing a collective. Each waiting rank
// checks the members that follow it, up to the next one that is waiting too.
func (w *Watchdog) scan(seq uint64) {
	defer w.scanning.Store(false)
	g := w.group
	for step := 1; step < g.Size(); step++ {
		member := (g.Rank + step) % g.Size()
		switch reply, activity := w.activityOf(member); {
		case reply == ack && activity.in(seq):
			return
		case reply == commClosed || reply == gone:
			if w.someoneHasNotCalled(seq) {
				_ = w.comm.Fail(w.Departed(member, reply == commClosed)) // the collective finds it at its next check
			}
			return
		}
	}
}

// someoneHasNotCalled reports whether a member has yet to call a collective. If so, no member can
// have finished it.
func (w *Watchdog) someoneHasNotCalled(seq uint64) bool {
	for member := range w.group.Members {
		if reply, activity := w.activityOf(member); reply == ack && activity.Seq < seq {
			return true
		}
	}
	return false
}

// activityOf pings a member, and returns the kind of its reply and the activity in it.
func (w *Watchdog) activityOf(member int) (kind, Activity) {
	p, rank := w.plane, w.group.Members[member]
	if since := p.pendingSince(rank); since != 0 && backoff.Now()-since > pingEvery {
		return noReply, Activity{}
	}
	select {
	case reply := <-p.startRequest(rank, message{kind: ping, context: w.group.Context}):
		if p.tasks.Context().Err() == nil {
			return reply.kind, decodeActivity(reply.number)
		}
	case <-time.After(pingEvery):
	}
	return noReply, Activity{}
}
