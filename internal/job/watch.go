package job

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// lookEvery spaces the system calls that ask whether neighbours are alive.
	lookEvery = 10 * time.Millisecond
	// A rank that has waited for firstProbe tells some that it waits for what it has
	// called, and again every probeEvery. That shows up calls that differ so much that no
	// message of one meets the other, groups that have been closed, and silent hosts.
	firstProbe = 50 * time.Millisecond
	probeEvery = 200 * time.Millisecond
)

// Vigil is the state of one long wait. The zero value is ready, and End makes it so again.
type Vigil struct {
	job                 *Job // while the wait is among its whereabouts
	nextLook, nextProbe time.Duration
	turn                int // which of the missing is probed beside the first
	stalled             bool
}

// End says that the wait is over.
func (v *Vigil) End() {
	if v.job != nil {
		v.job.endWait(v)
		*v = Vigil{}
	}
}

// sighting is what is known of a member from notices.
type sighting struct {
	seq       uint64 // of the collective that it last said it waits in
	signature call.Signature
	probing   bool
	left      bool
	frames    uint64 // that it had written when it left
}

func (g *Group) sighting(member int) *sighting {
	if g.sightings[member] == nil {
		if g.sightings == nil {
			g.sightings = map[int]*sighting{}
		}
		g.sightings[member] = new(sighting)
	}
	return g.sightings[member]
}

func (g *Group) probed(rank int, seq uint64, signature call.Signature) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.sighting(g.Member(rank))
	s.seq, s.signature = seq, signature
}

// probe sends n to a member, unless the group's last probe of it is still on its way.
func (g *Group) probe(member int, n notice) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.sighting(member)
	if member == g.Rank || s.probing {
		return
	}
	s.probing = true
	g.Job.spawn(func() {
		answer := g.Job.ask(g.Members[member], n)
		if answer.Kind == broke {
			_, _ = g.record(fault.Decode(answer.body)) // the next poll finds it
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		if s.probing = false; answer.Kind == left {
			s.left, s.frames = true, answer.Number
		}
	})
}

func (g *Group) seen(member int) (s sighting) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if known := g.sightings[member]; known != nil {
		s = *known
	}
	return s
}

// abandon fails the transfers with a member that has left the group, once all that it sent
// has arrived, and reports whether that is so.
func (g *Group) abandon(member int) bool {
	s := g.seen(member)
	return s.left && g.Job.Endpoint.Abandon(g.Members[member], g.Context, s.frames)
}

// watch sees to it that transfers fail whose members are gone, and returns an error for one
// whose host is silent. A collective gives its signature.
func (g *Group) watch(v *Vigil, waited time.Duration, missing []int, signature *call.Signature) error {
	j, now := g.Job, backoff.Now()
	if now < v.nextLook || len(missing) == 0 {
		return nil
	}
	v.nextLook = now + lookEvery
	if waited < firstProbe || now >= v.nextProbe {
		j.Endpoint.Sweep()
	}
	for _, member := range missing {
		switch rank := g.Members[member]; {
		case member == g.Rank:
		case j.neighbour(rank) && !j.Alive(rank):
			j.Endpoint.HangUp(rank, j.Segment.Closed(j.seat(rank)))
		case waited >= firstProbe && !g.abandon(member) && j.silent(rank):
			return g.unreachable(member, fmt.Sprintf("no heartbeat for %v", j.Heartbeat))
		}
	}
	if waited >= firstProbe && now >= v.nextProbe {
		v.nextProbe, v.turn = now+probeEvery, v.turn+1
		n := notice{noticeHead: noticeHead{Kind: probe, Context: g.Context}}
		if signature != nil {
			n.Number, n.body = g.Seq, append(n.body, signature[:]...)
		}
		g.probe(missing[0], n)
		g.probe(missing[v.turn%len(missing)], n)
	}
	return nil
}

// Watch is Check for a collective that has made no progress for the time waited, and
// needs the missing members in order to make any.
func (g *Group) Watch(ctx context.Context, waited time.Duration, missing []int) error {
	v, before := &g.vigil, g.vigil.nextProbe
	if err := g.Check(ctx); err != nil {
		return err
	}
	if err := g.watch(v, waited, missing, &g.Signature); err != nil || waited < firstProbe {
		return err
	}
	if v.nextProbe != before {
		g.Job.noteWait(v, waited, g.describeCall(), missing)
		if seq := g.Seq; waited >= patrolAfter && !g.patrolling.Swap(true) {
			g.Job.spawn(func() { g.patrol(seq) })
		}
	}
	if waited >= g.Job.Stall && !v.stalled {
		v.stalled = true
		g.raiseStall()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for member, s := range g.sightings {
		if s.seq == g.Seq && s.signature != g.Signature {
			return g.Call.Mismatch(g.Rank, member, &s.signature)
		}
	}
	return nil
}

// WatchMessage is Watch for a call, which describe puts into words, that waits for one member.
func (g *Group) WatchMessage(v *Vigil, waited time.Duration, missing []int, describe func() string) error {
	before := v.nextProbe
	err := g.watch(v, waited, missing, nil)
	if v.nextProbe != before {
		g.Job.noteWait(v, waited, describe(), missing)
	}
	return err
}

// Hopeless returns why no message will come from any of some members, for a request that
// the endpoint does not fail by itself: all are gone, or one has died. It drops from the
// members those that have closed.
func (g *Group) Hopeless(members []int) (rest []int, member int, err error) {
	rest = members[:0]
	for _, member = range members {
		switch err := g.Job.Endpoint.Lost(g.Members[member]); {
		case err == nil && !g.abandon(member):
			rest = append(rest, member)
		case err != nil && !errors.Is(err, match.ErrLeft) && !errors.Is(err, syscall.ECONNREFUSED):
			return nil, member, err
		}
	}
	if len(rest) == 0 && len(members) > 0 {
		err = match.ErrLeft
	}
	return rest, member, err
}
