package control

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/job/control/overlay"
	"github.com/gompirun/gompi/internal/p2p"
)

const (
	// sendersEvery is the time between two checks of all members, and between two surveys of them. They are checked
	// in every tick during the first survey, just after one has gone, and during the grace.
	sendersEvery = 100 * time.Millisecond
	// surveyAfter is how long requests for any peer are in use before the members are surveyed.
	surveyAfter = 100 * time.Millisecond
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
	lastSurvey        time.Duration
	firstDeath        time.Duration
	gone              int           // the number of members that have died or closed
	lastChange        time.Duration // when that last grew
	lost              int           // the number of ranks that the endpoint has been told of
}

func (s *senders) noteAwaited(now time.Duration, idleTicks int) {
	if s.firstUse == 0 {
		s.firstUse = now
	}
	s.lastUse, s.idleTicks = now, idleTicks
}

// census is the other members of a communicator that will send no more. It holds ranks of the job.
type census struct {
	closed       map[int]error // with the error of a request for each
	dead, cutOff []int
	cutOffErr    error // of the first that is cut off
	unread       []int // they have closed the communicator, and their links may still hold messages
}

// takeCensus combines what the endpoint knows with what the surveys have found.
func (w *Watchdog) takeCensus() census {
	p, g := w.plane, w.group
	isOther := func(rank int) bool { return rank != p.rank && g.Members[g.Member(rank)] == rank }
	for _, rank := range p.cfg.Topology.Local {
		if isOther(rank) {
			p.checkNeighbour(rank)
		}
	}
	c := census{closed: w.presence.endedRanks()}
	for _, peer := range w.messages.KnownPeers() {
		rank, err := peer.Rank, peer.Err
		hasClosed := errors.Is(c.closed[rank], p2p.ErrPeerClosed)
		switch {
		case !isOther(rank):
		case err == nil:
			delete(c.closed, rank)
			if hasClosed {
				c.unread = append(c.unread, rank)
			}
		case errors.Is(err, p2p.ErrPeerGone) && !hasClosed && w.hasDiedByNow(rank):
			delete(c.closed, rank)
			c.dead = append(c.dead, rank)
		case errors.Is(err, p2p.ErrPeerGone) || errors.Is(err, p2p.ErrPeerClosed):
			c.closed[rank] = err
		default:
			delete(c.closed, rank)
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
	inUse, c := s.lastUse == now, w.takeCensus()
	if gone := len(c.dead) + len(c.closed); gone > s.gone {
		s.gone, s.lastChange = gone, now
	}
	if len(c.dead) > 0 && s.firstDeath == 0 {
		s.firstDeath = now
		if w.isLarge() && !w.plane.cfg.Topology.AllNeighbours(w.group.Members) {
			w.announceDeath(c.dead[0])
		}
	}
	if now-max(s.firstUse+surveyAfter, s.lastChange) < sendersEvery || len(c.dead) > s.lost {
		s.nextCheck = now
	}
	switch lost, others := slices.Concat(c.cutOff, c.dead), w.group.Size()-1; {
	case len(lost) > s.lost && len(c.cutOff) > 0:
		s.lost = len(lost)
		w.messages.LoseSenders(lost, c.cutOffErr)
	case len(lost) > s.lost && now-s.firstDeath >= grace:
		s.lost = len(lost)
		w.messages.LoseSenders(lost, p2p.ErrPeerGone)
	case len(lost)+len(c.closed)+len(c.unread) < others:
		w.surveySendersIfDue(now)
	case !inUse:
	case len(c.unread) > 0:
		w.pokeUnread(c.unread)
	case len(lost) == 0 && others > 0 && time.Duration(s.idleTicks)*busyTick >= grace:
		last := slices.Max(slices.Collect(maps.Keys(c.closed)))
		w.messages.FailWildcards(last, c.closed[last])
	}
}

// pokeUnread asks the first few of some ranks to say on their links that they have closed the communicator.
func (w *Watchdog) pokeUnread(ranks []int) {
	for _, rank := range ranks[:min(len(ranks), overlay.Direct)] {
		member := w.group.Member(rank)
		w.startPoke(member, pingEvery)
		if err := w.checkHeartbeat(member); err != nil {
			w.failSoon(err)
		}
	}
}

// surveySendersIfDue has the members surveyed if requests for any peer have been in use since the last time.
// Neighbours need that only while those requests wait.
func (w *Watchdog) surveySendersIfDue(now time.Duration) {
	s := &w.senders
	if s.lastUse <= s.lastSurvey || s.lastUse-s.firstUse < surveyAfter || now-s.lastSurvey < sendersEvery {
		return
	}
	if s.idleTicks >= quietTicks || !w.plane.cfg.Topology.AllNeighbours(w.group.Members) {
		s.lastSurvey = now
		w.startPresenceSurvey()
	}
}
