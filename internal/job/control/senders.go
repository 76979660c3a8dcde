package control

import (
	"errors"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/p2p"
)

const (
	// sendersEvery is the time between two checks of all members. They are checked in every tick while the first
	// links to them are being made, just after one has gone, and during the grace.
	sendersEvery = 100 * time.Millisecond
	// connectAfter is how long requests for any peer are in use before links are made to all members that
	// are not neighbours, whose ends then show deaths.
	connectAfter = 100 * time.Millisecond
	// grace is how long such requests go on after a death, or after all other members have closed. A program
	// whose workers exit without Close once they have sent their results still gets those of the others.
	grace = 400 * time.Millisecond
)

// senders is the state of watching all members of a communicator, which begins with its first request for
// any peer. Its times are readings of backoff.Now, or 0 for never.
type senders struct {
	firstUse, lastUse time.Duration
	idleTicks         int // for which such requests have waited without any being matched
	nextCheck         time.Duration
	firstDeath        time.Duration
	gone              int           // the number of members that have died or closed
	lastChange        time.Duration // when that last grew
	lost              int           // the number of ranks that the endpoint has been told of
	nextRemote        int           // the member whose turn it is to be pinged for its heartbeat
}

func (s *senders) noteAwaited(now time.Duration, idleTicks int) {
	if s.firstUse == 0 {
		s.firstUse = now
	}
	s.lastUse, s.idleTicks = now, idleTicks
}

// census is the other members of a communicator by what they can still send. It holds ranks of the job.
type census struct {
	present, closed, dead, cutOff []int
	cutOffErr                     error // of the first that is cut off
}

func (w *Watchdog) takeCensus(connect bool) (c census) {
	p := w.plane
	for _, rank := range w.group.Members {
		if rank == p.rank {
			continue
		}
		p.checkNeighbour(rank)
		switch err := w.messages.PeerErr(rank, connect && !p.cfg.Topology.IsNeighbour(rank)); {
		case err == nil:
			c.present = append(c.present, rank)
		case errors.Is(err, p2p.ErrPeerGone) && w.hasDiedByNow(rank):
			c.dead = append(c.dead, rank)
		case errors.Is(err, p2p.ErrPeerGone) || errors.Is(err, p2p.ErrPeerClosed):
			c.closed = append(c.closed, rank)
		default:
			c.cutOff = append(c.cutOff, rank)
			if c.cutOffErr == nil {
				c.cutOffErr = err
			}
		}
	}
	return c
}

// hasDiedByNow is HasDied for a caller that cannot wait, and that will ask again.
func (w *Watchdog) hasDiedByNow(rank int) bool {
	p := w.plane
	s := p.cfg.Endpoint.PeerState(rank)
	if _, asked := p.departures.Load(rank); s == p2p.Gone && !asked {
		p.tasks.Go(func() { p.departure(rank) })
	}
	return s == p2p.Died
}

// checkSenders fails the requests for any peer if a member has died or is cut off, or if all have closed.
func (w *Watchdog) checkSenders(now time.Duration) {
	s := &w.senders
	if s.firstUse == 0 || now < s.nextCheck || w.comm.Cause() != nil {
		return
	}
	s.nextCheck = now + sendersEvery
	w.plane.drainIfDue(drainEvery)
	inUse := s.lastUse == now
	c := w.takeCensus(s.lastUse-s.firstUse >= connectAfter)
	if gone := len(c.dead) + len(c.closed); gone > s.gone {
		s.gone, s.lastChange = gone, now
	}
	if len(c.dead) > 0 && s.firstDeath == 0 {
		s.firstDeath = now
	}
	if now-max(s.firstUse+connectAfter, s.lastChange) < sendersEvery || len(c.dead) > s.lost {
		s.nextCheck = now
	}
	switch lost := slices.Concat(c.cutOff, c.dead); {
	case len(lost) > s.lost && len(c.cutOff) > 0:
		s.lost = len(lost)
		w.messages.LoseSenders(lost, c.cutOffErr)
	case len(lost) > s.lost && now-s.firstDeath >= grace:
		s.lost = len(lost)
		w.messages.LoseSenders(lost, p2p.ErrPeerGone)
	case !inUse:
	case len(c.present) > 0:
		w.pingSenders(c.present)
	case len(lost) == 0 && len(c.closed) > 0 && time.Duration(s.idleTicks)*busyTick >= grace:
		last := c.closed[len(c.closed)-1]
		w.messages.FailWildcards(last, w.messages.PeerErr(last, false))
	}
}

// pingSenders finds out whether the ranks that may still send have closed, and whether their hosts are silent.
func (w *Watchdog) pingSenders(present []int) {
	s, g := &w.senders, w.group
	if s.idleTicks >= quietTicks {
		// Only the closing of all of them matters, so it is enough to ask the first until they have closed.
		for _, rank := range present[:min(len(present), pokesPerTick)] {
			w.startPoke(g.Member(rank), pingEvery)
		}
	}
	var remote []int
	for _, rank := range present {
		if _, local := w.plane.cfg.Topology.LocalRank(rank); local {
			continue
		}
		remote = append(remote, g.Member(rank))
		if err := w.checkHeartbeat(g.Member(rank)); err != nil {
			w.failSoon(err)
		}
	}
	if len(remote) > 0 && s.lastUse-s.firstUse >= connectAfter {
		s.nextRemote++
		w.startPoke(remote[s.nextRemote%len(remote)], pingEvery)
	}
}
