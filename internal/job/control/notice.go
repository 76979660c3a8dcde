package control

import (
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control/overlay"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// A notice is for all members of a communicator. In a small one, its sender tells each of them. In a large one it is
// flooded: each member passes the first notice of a kind on to those that follow it in the overlay. Each also makes
// sure that the notice gets as far round the ring as the next member that passes it on. So it reaches all members that
// run, however many others are dead or stopped, and it does not depend on its first sender.

// announceWait bounds how long a failing call waits until the other ranks have heard the cause.
const announceWait = 50 * time.Millisecond

// announcement is this rank's part in telling the members what has broken a communicator.
type announcement struct {
	sentAt time.Duration
	heard  <-chan struct{}
}

// await returns once the members that this rank tells have heard the announcement, or once it is as old as limit.
func (a *announcement) await(limit time.Duration) {
	expired := time.NewTimer(a.sentAt + limit - backoff.Now())
	defer expired.Stop()
	select {
	case <-a.heard:
	case <-expired.C:
	}
}

// isLarge reports whether the members talk to each other through relays.
func (w *Watchdog) isLarge() bool { return w.group.Size() > overlay.Direct }

// Announce tells the other members what has broken the communicator, and waits briefly for their
// replies.
func (w *Watchdog) Announce(f *fault.Fault) { w.announce(f).await(announceWait) }

// announce sends the notice of a fault, unless this rank has already sent one for the communicator.
func (w *Watchdog) announce(f *fault.Fault) *announcement {
	w.announcing.Do(func() {
		w.announced.Store(&announcement{backoff.Now(), w.spread(message{kind: commBroken, body: f.Encode()})})
	})
	return w.announced.Load()
}

// passOnFault acts on a notice that is being flooded. The fault is recorded only after the next members have heard
// it, or have had the time to, since the program may exit as soon as it knows.
func (w *Watchdog) passOnFault(f *fault.Fault) {
	if !w.passingOn.CompareAndSwap(nil, f) {
		return
	}
	a := w.announce(f)
	w.plane.tasks.Go(func() {
		a.await(announceWait)
		w.comm.RecordFault(f)
	})
}

// lost returns the fault of a member that is gone or cannot be reached, unless a notice has brought an earlier one,
// which may not be recorded yet. The member may have exited because of that, since a board tells it without delay.
func (w *Watchdog) lost(member int, how string) *fault.Fault {
	if f := w.passingOn.Load(); f != nil {
		return f
	}
	return fault.Lost(member, w.group.Members[member], how)
}

// passOnCause passes on a cause that has come in another way than by a notice, for the rank that has found it may
// have died before it could send one. Neighbours have it from their board. The sender of a notice tells all members of
// a small communicator itself.
func (w *Watchdog) passOnCause(f *fault.Fault) {
	if (w.isLarge() || !w.notified.Load()) && !w.plane.cfg.Topology.AllNeighbours(w.group.Members) {
		w.announce(f)
	}
}

// announceDeath tells the other members that a rank has died, unless this rank has told them of a death before. That
// breaks nothing, but the requests for any peer then fail.
func (w *Watchdog) announceDeath(rank int) {
	if !w.deathAnnounced.Swap(true) {
		w.spread(message{kind: memberDied, body: encodeRank(rank)})
	}
}

// handleDeath acts on a memberDied notice. w is nil if this rank does not have the communicator.
func (p *Plane) handleDeath(w *Watchdog, m message) message {
	rank, ok := decodeRank(m.body, p.cfg.Topology.Size)
	if !ok || rank == p.rank {
		return message{kind: ack}
	}
	if !p.cfg.Topology.IsNeighbour(rank) {
		p.cfg.Endpoint.SetPeerState(rank, p2p.Died)
	}
	if w == nil {
		return message{kind: ack}
	}
	w.announceDeath(rank)
	return message{kind: ack, number: passOn}
}

// spread sends a notice. The channel is closed when the members that this rank tells have replied or are gone.
func (w *Watchdog) spread(m message) <-chan struct{} {
	p, g := w.plane, w.group
	m.context = g.Context
	var next []int
	for _, part := range overlay.Parts(g.Size() - 1) {
		next = append(next, g.Members[(g.Rank+1+part.First)%g.Size()])
	}
	if !w.isLarge() {
		return p.broadcast(next, m)
	}
	m.number = passOn
	sent := p.broadcast(next, m)
	return p.deliver(func() {
		w.seek(m, p.patience(), 1, func(_ int, reply message) bool { return reply.kind == ack && reply.number == passOn })
		<-sent
	})
}
