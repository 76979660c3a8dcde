package control

import (
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// memberState is what control messages have told of one member.
type memberState struct {
	seq       uint64 // of the collective that it last said it waits in
	signature call.Signature
	pinging   bool          // a ping to it has no reply yet
	pingedAt  time.Duration // when the latest ping was sent
	closed    bool          // it has closed the communicator
}

// peerLocked returns the state of a member. The caller holds w.mu.
func (w *Watchdog) peerLocked(member int) *memberState {
	if w.peers[member] == nil {
		if w.peers == nil {
			w.peers = map[int]*memberState{}
		}
		w.peers[member] = new(memberState)
	}
	return w.peers[member]
}

// peer returns a copy of the state of a member.
func (w *Watchdog) peer(member int) (s memberState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if known := w.peers[member]; known != nil {
		s = *known
	}
	return s
}

// PeerClosed reports whether a member has replied that it has closed the communicator, or that it
// failed to create it.
func (w *Watchdog) PeerClosed(member int) bool { return w.peer(member).closed }

// notePing records in which collective a rank says that it waits.
func (w *Watchdog) notePing(rank int, seq uint64, signature call.Signature) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.peerLocked(w.group.Member(rank))
	s.seq, s.signature = seq, signature
}

// startPing sends a poke to a member, unless the last one has no reply yet or was sent less than
// gap ago. It reports whether it has.
func (w *Watchdog) startPing(member int, m message, gap time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, now := w.peerLocked(member), backoff.Now()
	if s.pinging || s.pingedAt != 0 && now-s.pingedAt < gap {
		return false
	}
	s.pinging, s.pingedAt = true, now
	w.plane.tasks.Go(func() {
		reply := w.plane.request(w.group.Members[member], m)
		if reply.kind == commBroken {
			cause := fault.Decode(reply.body)
			w.passOnCause(cause)
			w.comm.RecordFault(cause)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		s.pinging, s.closed = false, s.closed || reply.kind == commClosed
	})
	return true
}

func (w *Watchdog) startPoke(member int, gap time.Duration) bool {
	return w.startPing(member, message{kind: poke, context: w.group.Context}, gap)
}

// stoppedAfter is how long a poke goes without a reply before a member whose process is stopped is given up.
const stoppedAfter = 2 * time.Second

// Poke asks a member to read its links, whatever its program is doing, and so to answer what it finds there.
// It does not wait. It returns an error if the member is stopped, or has not replied for the heartbeat. A rank
// with many goroutines that compute can take seconds to reply.
func (w *Watchdog) Poke(member int) error {
	w.startPoke(member, 0)
	switch p, unanswered := w.plane, backoff.Now()-w.peer(member).pingedAt; {
	case unanswered > p.cfg.Heartbeat:
		return fmt.Errorf("rank %d has not answered for %v", member, p.cfg.Heartbeat)
	case unanswered > stoppedAfter && p.cfg.Job.IsStopped(w.group.Members[member]):
		return fmt.Errorf("rank %d is stopped", member)
	}
	return nil
}

// Unreachable returns the fault of a member that cannot be reached for the given reason.
func (w *Watchdog) Unreachable(member int, reason string) *fault.Fault {
	rank := w.group.Members[member]
	return w.lost(member, "on "+w.plane.cfg.Job.HostName(rank)+" cannot be reached ("+reason+")")
}

// checkHeartbeat returns the fault of a member whose host is silent, or nil.
func (w *Watchdog) checkHeartbeat(member int) error {
	if w.plane.timedOut(w.group.Members[member]) {
		return w.noHeartbeat(member)
	}
	return nil
}

func (w *Watchdog) noHeartbeat(member int) error {
	return w.Unreachable(member, fmt.Sprintf("no heartbeat for %v", w.plane.cfg.Heartbeat))
}

// Blame tells the launcher, the first time that it is called, which member has been lost.
func (w *Watchdog) Blame(member int) {
	if !w.blamed.Swap(true) {
		w.plane.cfg.Job.Blame(w.group.Members[member])
	}
}
