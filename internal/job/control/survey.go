package control

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/job/control/overlay"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// untilSilent is the wait of a survey that gives each rank as long as the heartbeat.
const untilSilent time.Duration = math.MaxInt64

// The pause between two polls of a relay grows with the time that it has taken, from minPollPause to maxPause.
const minPollPause = time.Millisecond

// question is what a survey asks each of its ranks.
type question struct {
	request message
	wait    time.Duration // after this long without a reply, a rank counts as slow
	ranks   []int         // of the job
}

// survey puts a question to many ranks through the overlay, and collects their replies. This rank talks only to the
// first rank of each span, which is the span's relay. A relay acknowledges at once and is then polled, so no
// connection is held up by a third rank, and a relay's own failure is noticed like that of any peer.
//
// A survey always ends. A rank that has not replied by then stands as gone, slow or silent, or as noReply if a limit
// of this process has kept it from being asked.
type survey struct {
	question
	plane *Plane
	ctx   context.Context
	done  chan struct{}

	mu      sync.Mutex
	replies []message // for each of the ranks
}

// patience is how long a relay may leave a request without a reply before it is passed over. That costs only
// connections, so it is far shorter than the heartbeat.
func (p *Plane) patience() time.Duration {
	return min(max(p.cfg.Heartbeat/150, 100*time.Millisecond), time.Second)
}

// start runs a new survey on another goroutine. ctx ends it early.
func (p *Plane) start(ctx context.Context, q question, run func(*survey)) *survey {
	s := &survey{question: q, plane: p, ctx: ctx, done: make(chan struct{}), replies: make([]message, len(q.ranks))}
	started := p.tasks.Go(func() {
		defer close(s.done)
		run(s)
	})
	if !started {
		close(s.done)
	}
	return s
}

// startSurvey starts asking the ranks of a question, which are divided into the given spans.
func (p *Plane) startSurvey(ctx context.Context, q question, parts []overlay.Span) *survey {
	return p.start(ctx, q, func(s *survey) { overlay.Cover(parts, s.hand) })
}

// askAll returns the replies of the ranks of a question.
func (p *Plane) askAll(q question) []message {
	return p.startSurvey(p.tasks.Context(), q, overlay.Parts(len(q.ranks))).result()
}

// startRouted starts asking the only rank of a question along a path in the overlay. It is for a rank that any
// number of others may be asking too.
func (p *Plane) startRouted(ctx context.Context, q question) *survey {
	return p.start(ctx, q, func(s *survey) {
		all := overlay.Span{End: 1}
		for _, hop := range overlay.Hops(p.rank, q.ranks[0], p.cfg.Topology.Size) {
			if s.delegate(hop, all) == overlay.Done {
				return
			}
		}
		s.hand(all)
	})
}

// askRouted returns the reply of one rank, which it asks as startRouted does.
func (p *Plane) askRouted(rank int, request message, wait time.Duration) message {
	return p.startRouted(p.tasks.Context(), question{request, wait, []int{rank}}).result()[0]
}

// result waits until the survey has ended, and returns the replies.
func (s *survey) result() []message {
	<-s.done
	return s.replies
}

// soFar returns the replies that there are, and whether the survey has ended.
func (s *survey) soFar() (replies []message, ended bool) {
	select {
	case <-s.done:
		return s.replies, true
	default:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.replies), false
}

// stopped reports whether the survey has been ended early. A plane that is closed takes every rank for gone, so
// nothing may be recorded then.
func (s *survey) stopped() bool { return s.ctx.Err() != nil || s.plane.tasks.Context().Err() != nil }

// record keeps the replies of the ranks from a position on.
func (s *survey) record(first int, replies ...message) {
	if s.stopped() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	copy(s.replies[first:], replies)
}

// hand asks the ranks of a span through its first.
func (s *survey) hand(part overlay.Span) (outcome overlay.Outcome) {
	p, rank, watching := s.plane, s.ranks[part.First], s.request.kind == presenceQuery
	switch {
	case watching && p.hasRefused(rank):
		outcome = overlay.Gone
	case part.Len() > 1:
		outcome = s.delegate(rank, part)
	default:
		reply := s.ask(rank, s.request, s.wait)
		if reply.kind == gone {
			outcome = overlay.Gone
		} else {
			s.record(part.First, reply)
		}
	}
	switch {
	case s.stopped():
		return overlay.Done
	case outcome == overlay.Gone && watching:
		s.record(part.First, message{kind: gone, number: uint64(p.shownByLink(rank))})
	case outcome == overlay.Gone:
		s.record(part.First, message{kind: gone})
	case watching && s.replyAt(part.First).kind == ack && !p.cfg.Topology.IsNeighbour(rank) && rank != p.rank:
		p.cfg.Endpoint.Link(rank) // its end will show whether the rank has closed or died
	}
	return outcome
}

func (s *survey) replyAt(position int) message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replies[position]
}

// delegate has a relay ask the ranks of a span, and records their replies as they come.
func (s *survey) delegate(relay int, part overlay.Span) overlay.Outcome {
	p, began := s.plane, backoff.Now()
	id := p.relays.lastID.Add(1)
	request := message{kind: relayStart, number: id, body: question{s.request, s.wait, s.ranks[part.First:part.End]}.encode()}
	for {
		reply := s.ask(relay, request, p.patience())
		switch reply.kind {
		case noReply:
			return overlay.Done // this process could not reach another rank either
		case gone:
			return overlay.Gone
		}
		replies, ok := decodeReplies(reply.body, part.Len())
		if reply.kind != ack || !ok {
			return overlay.Stuck
		}
		s.record(part.First, replies...)
		switch {
		case reply.number != relayEnded:
		case slices.ContainsFunc(replies, func(m message) bool { return m.kind == noReply }):
			return overlay.Stuck
		default:
			return overlay.Done
		}
		request = message{kind: relayPoll, number: id}
		time.Sleep(min(max(minPollPause, (backoff.Now()-began)/8), maxPause))
	}
}

// ask returns the reply of a rank to a request, or what stands in for it. The time for which an earlier request has
// had no reply counts, so a rank that is known to be slow delays nothing.
func (s *survey) ask(rank int, request message, wait time.Duration) message {
	p, tick := s.plane, time.NewTicker(checkEvery)
	defer tick.Stop()
	var pending <-chan message
	for !s.stopped() {
		unanswered, limited := p.unanswered(rank), p.localCause(rank) != nil
		// Questions are not queued behind a request that is stuck, since they are repeated. Notices are not.
		if pending == nil && (unanswered < p.patience() && !limited || request.kind == commBroken || request.kind == memberDied) {
			pending = p.startRequest(rank, request)
		}
		switch {
		case len(pending) > 0:
		case limited:
			return message{kind: noReply}
		case p.isSilent(rank):
			return message{kind: silent}
		case unanswered > wait:
			return message{kind: slow}
		}
		select {
		case reply := <-pending:
			return reply
		case <-tick.C:
		}
	}
	return message{kind: noReply}
}

// seek asks the members that follow this one round the ring, a span at a time, until visit has reported true for one.
// visit is called for all members of the spans that are asked. The first atOnce spans are asked together. seek returns
// how many spans it has needed.
func (w *Watchdog) seek(request message, wait time.Duration, atOnce int, visit func(member int, reply message) bool) (needed int) {
	p, g := w.plane, w.group
	parts := overlay.Parts(g.Size() - 1)
	for found := false; !found && needed < len(parts); atOnce = 1 {
		batch := slices.Clone(parts[needed:min(needed+max(atOnce, 1), len(parts))])
		skipped, q := batch[0].First, question{request: request, wait: wait}
		memberAt := func(position int) int { return (g.Rank + 1 + skipped + position) % g.Size() }
		for i := range batch {
			batch[i] = overlay.Span{First: batch[i].First - skipped, End: batch[i].End - skipped}
		}
		for position := range batch[len(batch)-1].End {
			q.ranks = append(q.ranks, g.Members[memberAt(position)])
		}
		s := p.startSurvey(p.tasks.Context(), q, batch)
		replies := s.result()
		if s.stopped() {
			break
		}
		for _, part := range batch {
			if !found {
				needed++
			}
			for position := part.First; position < part.End; position++ {
				found = visit(memberAt(position), replies[position]) || found
			}
		}
	}
	return needed
}
