package control

import "time"

// scanAfter is how long a collective waits before it also checks the members that it is not waiting
// for. One of them may be gone, and be needed only by ranks that have not called the collective yet.
const scanAfter = 150 * time.Millisecond

// How far a member has got with a collective. It is the number of the reply to a progressQuery.
const (
	notCalled = iota
	running
	finished
)

// progressIn returns how far the member with this activity has got with a collective.
func (a Activity) progressIn(seq uint64) uint64 {
	switch {
	case a.Seq < seq:
		return notCalled
	case a.Seq == seq && a.Running:
		return running
	}
	return finished
}

func (w *Watchdog) progressReply(seq uint64) message {
	reply := message{kind: ack, number: w.comm.Activity().progressIn(seq)}
	if w.comm.Cause() != nil {
		reply.kind = commBroken
	}
	return reply
}

// SetUnsynchronised says that a member may finish a collective, and close, before others have called it.
func (w *Watchdog) SetUnsynchronised() { w.unsynchronised.Store(true) }

// scan breaks the communicator if a member has gone without finishing a collective. Each waiting rank
// checks the members that follow it, up to the next one that is waiting too.
func (w *Watchdog) scan(seq uint64) {
	defer w.scanning.Store(false)
	lost, closed, over := -1, false, false
	w.seekProgress(seq, func(member int, reply message) bool {
		if !over && (reply.kind == commClosed || reply.kind == gone) {
			lost, closed = member, reply.kind == commClosed
		}
		over = lost >= 0 || over || reply.kind == ack && reply.number == running
		return over
	})
	if lost >= 0 && w.someoneHasNotCalled(seq) {
		_ = w.comm.Fail(w.Departed(lost, closed)) // the collective finds it at its next check
	}
}

// someoneHasNotCalled reports whether a member has yet to call a collective. If so, no member can
// have finished it.
func (w *Watchdog) someoneHasNotCalled(seq uint64) (found bool) {
	w.seekProgress(seq, func(_ int, reply message) bool {
		found = found || reply.kind == ack && reply.number == notCalled
		return reply.kind == ack && reply.number != running
	})
	return found
}

func (w *Watchdog) seekProgress(seq uint64, visit func(member int, reply message) bool) {
	w.seek(message{kind: progressQuery, context: w.group.Context, number: seq}, pingEvery, 1, visit)
}
