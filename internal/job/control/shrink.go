package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control/agreement"
	"github.com/gompirun/gompi/internal/job/control/overlay"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// The pause between rounds that find members missing grows with the wait, from minPause to maxPause.
const minPause, maxPause = 2 * time.Millisecond, 50 * time.Millisecond

// Survivors describes the communicator that a shrink has decided on.
type Survivors struct {
	Context uint64
	BoardAt int64 // what ReserveBoard returned to the rank that proposed it
	Members []int // ranks of the job
}

// ShrinkCall is one rank's call of Shrink.
type ShrinkCall struct {
	Group *group.Group
	// ReserveBoard is called if this rank proposes the new communicator.
	ReserveBoard func(ranks []int) Board
	// Closing reports whether the communicator is being closed, which ends the call.
	Closing func() bool
	// Watch is called every 10 ms while the call waits, with the members whose replies or calls it
	// waits for. It must not keep them. Its error ends the call.
	Watch func(waited time.Duration, missing []int) error
}

// limitWait is how long Shrink tries to reach a member when a limit of this process stands in the way.
const limitWait = time.Second

// WatchShrink lists a Shrink that has waited for the missing members, until s ends. It returns an error if
// the call must stop.
func (w *Watchdog) WatchShrink(s *WaitState, waited time.Duration, missing []int) error {
	w.plane.listWait(s, blocking, waited, Wait{Watchdog: w, Call: "shrink on " + w.group.Name, Missing: slices.Clone(missing)})
	for _, member := range missing {
		if err := w.plane.localCause(w.group.Members[member]); err != nil && waited > limitWait {
			return fmt.Errorf("this rank cannot connect to rank %d: %w", member, err)
		}
	}
	return nil
}

var errShrunk = errors.New("it has been shrunk before: shrink the communicator that the first call returned")

// Shrink returns the members of a communicator that have called it, once all others are gone. The caller
// registers the new communicator before it closes the old one.
//
// A call that ends with an error still counts, so the others may get a communicator that has this rank
// in it. The next call then returns that one.
func (p *Plane) Shrink(ctx context.Context, c ShrinkCall) (Survivors, error) {
	g, begun := c.Group, false
	p.withMember(g.Context, func(m *agreement.Member) { begun = m.Begin(g.Rank, g.Size()) })
	if !begun {
		return Survivors{}, errShrunk
	}
	s := shrinker{ShrinkCall: c, plane: p, start: backoff.Now(), tick: time.NewTicker(checkEvery), lateAfter: p.patience()}
	defer s.tick.Stop()
	d, err := s.agree(ctx)
	if err != nil {
		p.withMember(g.Context, (*agreement.Member).Cancel)
		return Survivors{}, err
	}
	if !d.Members.Has(g.Rank) {
		p.abandon(d.Context)
		return Survivors{}, fault.Lost(g.Rank, p.rank, "was silent for so long that the others have gone on without it")
	}
	survivors := Survivors{Context: d.Context, BoardAt: d.BoardAt}
	for member, rank := range g.Members {
		if d.Members.Has(member) {
			survivors.Members = append(survivors.Members, rank)
		} else if p.checkNeighbour(rank) {
			p.reclaim(rank)
		}
	}
	p.cfg.Endpoint.DrainAll() // a link that was reset must end before the new communicator could use it
	return survivors, nil
}

// shrinker carries the messages of one call of Shrink, and does its waiting.
type shrinker struct {
	ShrinkCall
	plane *Plane
	start time.Duration
	tick  *time.Ticker
	// lateAfter is how long a Query waits for a member. It grows, so that a busy member's reply is not always missed.
	lateAfter time.Duration
}

// agree runs the rounds of the agreement until it has a result.
func (s *shrinker) agree(ctx context.Context) (result agreement.Decision, err error) {
	p, parent := s.plane, s.Group.Context
	for done := false; !done; {
		var request agreement.Message
		var to, missing, survivors []int
		p.withMember(parent, func(m *agreement.Member) { request, to = m.Round() })
		replies, err := s.gather(ctx, request, to)
		if err != nil {
			return result, err
		}
		p.withMember(parent, func(m *agreement.Member) {
			missing, survivors = m.Advance(replies)
			result, done = m.Result()
		})
		if survivors != nil {
			s.propose(survivors)
		}
		if missing != nil && request.Kind == agreement.Query && replies[slices.Index(to, missing[0])].Kind == agreement.Late {
			s.lateAfter *= 2
		}
		if missing != nil {
			if err := s.pause(ctx, missing); err != nil {
				return result, err
			}
		}
	}
	return result, nil
}

// propose gives the agreement a new communicator of some members.
func (s *shrinker) propose(members []int) {
	p, parent := s.plane, s.Group.Context
	ranks := make([]int, len(members))
	for i, member := range members {
		ranks[i] = s.Group.Members[member]
	}
	board := s.ReserveBoard(ranks)
	d := agreement.Decision{Context: p.NewContext(), BoardAt: board.At, Members: agreement.SetOf(members...)}
	p.keepBoard(d.Context, reservation{Board: board, ranks: ranks, unsettled: func(ranks []int) []int {
		return p.ranksWithout(ranks, encodeStep(parent, agreement.Message{Kind: agreement.Query}), func(reply message) bool {
			kind := decodeStep(reply).Kind
			return kind == agreement.Decided || kind == agreement.Gone
		})
	}})
	p.withShrinkState(parent, func(state *shrinkState) { state.proposed = d.Context })
	p.withMember(parent, func(m *agreement.Member) { m.Propose(d) })
}

// gather returns the replies of some members to a request.
func (s *shrinker) gather(ctx context.Context, request agreement.Message, members []int) ([]agreement.Message, error) {
	if err := s.stopped(ctx); err != nil {
		return nil, err
	}
	q := question{encodeStep(s.Group.Context, request), untilSilent, make([]int, len(members))}
	if request.Kind == agreement.Query {
		q.wait = s.lateAfter
	}
	for i, member := range members {
		q.ranks[i] = s.Group.Members[member]
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	round := s.plane.startSurvey(asking, q, overlay.Parts(len(members)))
	for {
		select {
		case <-round.done:
			return s.steps(request, q.ranks, round.result()), s.stopped(ctx)
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.tick.C:
		}
		var missing []int
		replies, _ := round.soFar()
		for i, reply := range replies {
			if reply.kind == noReply {
				missing = append(missing, members[i])
			}
		}
		if missing != nil {
			if err := s.watch(ctx, missing); err != nil {
				return nil, err
			}
		}
	}
}

// steps decodes the replies of some ranks to a request. A silent rank on another host counts as gone. One on this
// host is waited for, but it is not followed, since the others may go on without it.
func (s *shrinker) steps(request agreement.Message, ranks []int, replies []message) []agreement.Message {
	steps := make([]agreement.Message, len(replies))
	for i, reply := range replies {
		_, local := s.plane.cfg.Topology.LocalRank(ranks[i])
		switch {
		case reply.kind == silent && (!local || request.Kind == agreement.Query):
			steps[i].Kind = agreement.Gone
		case reply.kind == slow:
			steps[i].Kind = agreement.Late
		case i > 0 && reply.kind == shrinkStep && reply.equal(replies[i-1]):
			steps[i] = steps[i-1] // decoding would copy the decision for each rank
		default:
			steps[i] = decodeStep(reply)
		}
	}
	return steps
}

// pause waits before the next round.
func (s *shrinker) pause(ctx context.Context, missing []int) error {
	over := time.After(min(max(minPause, (backoff.Now()-s.start)/16), maxPause))
	for {
		select {
		case <-over:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-s.tick.C:
			if err := s.watch(ctx, missing); err != nil {
				return err
			}
		}
	}
}

func (s *shrinker) watch(ctx context.Context, missing []int) error {
	if err := s.stopped(ctx); err != nil {
		return err
	}
	return s.Watch(backoff.Now()-s.start, missing)
}

// stopped returns an error if the call must end. A plane that is closed takes every rank for gone, so
// the replies that it has got meanwhile must not be used.
func (s *shrinker) stopped(ctx context.Context) error {
	if s.Closing() || s.plane.tasks.Context().Err() != nil {
		return fault.ErrClosed
	}
	return ctx.Err()
}
