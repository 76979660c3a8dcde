package control

import (
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
)

// A neighbour's shared memory shows whether it has closed or died, and so does the end of a link. Any other
// rank only finds its connection refused. So a rank that closes first tells its witnesses, which are the
// ranks that follow it. If one of them is still there and has not been told, the rank has died.
const witnesses = 3

// witnessesOf returns the witnesses of a rank.
func (p *Plane) witnessesOf(rank int) []int {
	size := p.cfg.Topology.Size
	ranks := make([]int, min(witnesses, size-1))
	for i := range ranks {
		ranks[i] = (rank + 1 + i) % size
	}
	return ranks
}

// TellWitnesses says that this rank is closing the job. Drain waits until they have heard it.
func (p *Plane) TellWitnesses() {
	var remote []int
	for _, rank := range p.witnessesOf(p.rank) {
		if !p.cfg.Topology.IsNeighbour(rank) && p.cfg.Endpoint.PeerState(rank) == p2p.Present {
			remote = append(remote, rank)
		}
	}
	p.broadcast(remote, message{kind: leaving})
}

// witnessed returns what a witness knows of a rank that no longer listens.
func (p *Plane) witnessed(rank int) p2p.PeerState {
	t := p.cfg.Topology
	if !t.IsNeighbour(rank) {
		if p.cfg.Endpoint.PeerState(rank) == p2p.Left {
			return p2p.Left
		}
		return p2p.Died
	}
	// A rank stops listening a moment before it closes its segment or its process ends.
	for end := time.Now().Add(pingEvery); !p.checkNeighbour(rank) && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
	return p.cfg.Endpoint.PeerState(rank)
}

// checkNeighbour reports whether a rank is a neighbour that has closed or died. If so, the endpoint is told,
// and the shared and device memory of a dead one is given back.
func (p *Plane) checkNeighbour(rank int) bool {
	t := p.cfg.Topology
	switch {
	case !p.neighbourIsGone(rank):
		return false
	case t.Closed(rank):
		p.cfg.Endpoint.SetPeerState(rank, p2p.Left)
	default:
		p.cfg.Endpoint.SetPeerState(rank, p2p.Died)
		if !t.Reclaimed(rank) {
			p.tasks.Go(func() { p.reclaim(rank) })
		}
		if _, again := p.unmapped.LoadOrStore(rank, true); !again {
			p.tasks.Go(func() { p.cfg.Endpoint.Imports.DropOwner(rank) })
		}
	}
	return true
}

// reclaim returns once the shared memory of a neighbour has been given back, if it has died.
func (p *Plane) reclaim(rank int) {
	local, _ := p.cfg.Topology.LocalRank(rank)
	if err := p.cfg.Topology.Segment.Reclaim(local); err != nil {
		p.cfg.Logger.Warn("the shared memory of a dead rank stays reserved", "peer", rank, "cause", err)
	}
}

// departure returns the state of a rank that is known to be gone. It asks the witnesses if it must, once.
func (p *Plane) departure(rank int) p2p.PeerState {
	e := p.cfg.Endpoint
	if p.cfg.Topology.IsNeighbour(rank) {
		return p.witnessed(rank)
	}
	if e.PeerState(rank) < p2p.Left {
		once, _ := p.departures.LoadOrStore(rank, new(sync.Once))
		once.(*sync.Once).Do(func() { p.askWitnesses(rank) })
	}
	return e.PeerState(rank)
}

func (p *Plane) askWitnesses(rank int) {
	asked := p.witnessesOf(rank)
	replies := make(chan message, len(asked))
	for _, witness := range asked {
		ask := func() {
			replies <- p.askRouted(witness, message{kind: departureQuery, number: uint64(rank)}, 2*pingEvery)
		}
		if !p.tasks.Go(ask) {
			return
		}
	}
	for range asked {
		reply := <-replies
		if s := p2p.PeerState(reply.number); reply.kind == ack && (s == p2p.Left || s == p2p.Died) {
			p.cfg.Endpoint.SetPeerState(rank, s)
			return
		}
	}
}

// shownByLink returns the state of a rank that no longer listens, once the link to it has ended if there is one.
func (p *Plane) shownByLink(rank int) p2p.PeerState {
	e := p.cfg.Endpoint
	if p.cfg.Topology.IsNeighbour(rank) {
		return p.witnessed(rank)
	}
	for end := time.Now().Add(pingEvery); e.PeerState(rank) < p2p.Left && e.Linked(rank) && time.Now().Before(end); {
		e.DrainAll()
		time.Sleep(time.Millisecond)
	}
	return e.PeerState(rank)
}

func howGone(s p2p.PeerState) string {
	switch s {
	case p2p.Left:
		return fault.Closed
	case p2p.Died:
		return fault.Died
	}
	return fault.Exited
}

// HasDied reports whether a member that is gone has exited without Close.
func (w *Watchdog) HasDied(member int) bool {
	return w.plane.departure(w.group.Members[member]) == p2p.Died
}

// Departed returns the fault of a member that is gone. closed says that it is known to have closed the
// communicator.
func (w *Watchdog) Departed(member int, closed bool) *fault.Fault {
	if closed || w.PeerClosed(member) {
		return w.lost(member, fault.Closed)
	}
	return w.lost(member, howGone(w.plane.departure(w.group.Members[member])))
}
