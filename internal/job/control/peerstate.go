package control

import (
	"errors"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// announceWait bounds how long a failing call waits until the other ranks have heard the cause.
const announceWait = 50 * time.Millisecond

// peerState is what control messages have told of one member.
type peerState struct {
	seq       uint64 // of the collective that it last said it waits in
	signature call.Signature
	pinging   bool   // a ping to it has no reply yet
	closed    bool   // it has closed the communicator
	frames    uint64 // that it had sent to this rank by then
}

// peerLocked returns the state of a member. The caller holds w.mu.
func (w *Watchdog) peerLocked(member int) *peerState {
	if w.peers[member] == nil {
		if w.peers == nil {
			w.peers = map[int]*peerState{}
		}
		w.peers[member] = new(peerState)
	}
	return w.peers[member]
}

// peer returns a copy of the state of a member.
func (w *Watchdog) peer(member int) (s peerState) {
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

// startPing sends a ping to a member, unless the last one has no reply yet.
func (w *Watchdog) startPing(member int, m message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.peerLocked(member)
	if member == w.group.Rank || s.pinging {
		return
	}
	s.pinging = true
	w.plane.tasks.Go(func() {
		reply := w.plane.request(w.group.Members[member], m)
		if reply.kind == commBroken {
			w.comm.RecordFault(fault.Decode(reply.body))
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		s.pinging = false
		if reply.kind == commClosed {
			s.closed, s.frames = true, reply.number
		}
	})
}

// failIfClosed fails the requests that need a member which has closed the communicator, once all
// that it sent has arrived. It reports whether that is so.
func (w *Watchdog) failIfClosed(member int) bool {
	s := w.peer(member)
	return s.closed && w.plane.cfg.Endpoint.PeerClosedContext(w.group.Members[member], w.group.Context, s.frames)
}

// CheckSenders is for a probe or a receive from any rank, which the endpoint does not fail when a
// peer is lost. It returns an error, and the member that it is about, if one of the members has died
// or if all have closed. Otherwise it returns those that may still send, in the same array.
func (w *Watchdog) CheckSenders(members []int) (rest []int, member int, err error) {
	rest = members[:0]
	for _, member = range members {
		switch err := w.plane.cfg.Endpoint.PeerErr(w.group.Members[member]); {
		case err == nil && !w.failIfClosed(member):
			rest = append(rest, member)
		case err != nil && !errors.Is(err, match.ErrPeerClosed) && !errors.Is(err, syscall.ECONNREFUSED):
			return nil, member, err
		}
	}
	if len(rest) == 0 && len(members) > 0 {
		err = match.ErrPeerClosed
	}
	return rest, member, err
}

// Unreachable returns the fault of a member that cannot be reached for the given reason.
func (w *Watchdog) Unreachable(member int, reason string) *fault.Fault {
	host := w.plane.cfg.Job.HostName(w.group.Members[member])
	return fault.Lost(member, "on "+host+" cannot be reached ("+reason+")")
}

// Announce tells the other members what has broken the communicator, and waits briefly for their
// replies.
func (w *Watchdog) Announce(f *fault.Fault) {
	limit := time.NewTimer(announceWait)
	defer limit.Stop()
	select {
	case <-w.plane.broadcast(w.group.Members, message{kind: commBroken, context: w.group.Context, body: f.Encode()}):
	case <-limit.C:
	}
}

// Blame tells the launcher, the first time that it is called, which member has been lost.
func (w *Watchdog) Blame(member int) {
	if !w.blamed.Swap(true) {
		w.plane.cfg.Job.Blame(w.group.Members[member])
	}
}
