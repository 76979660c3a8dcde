package control

import (
	"sync"

	"github.com/gompirun/gompi/internal/job/control/agreement"
)

// shrinks holds the state of each communicator on which this rank has called Shrink. The state outlives
// the call and the communicator, since other ranks may still ask for the result.
type shrinks struct {
	mu        sync.Mutex // taken before that of the registry
	byContext map[uint64]*shrinkState
}

type shrinkState struct {
	member   agreement.Member
	proposed uint64 // the context of this rank's own proposal while that may become its result, or 0
}

// withShrinkState calls f on the state of a communicator, under the lock.
func (p *Plane) withShrinkState(context uint64, f func(*shrinkState)) {
	p.shrinks.mu.Lock()
	defer p.shrinks.mu.Unlock()
	if p.shrinks.byContext[context] == nil {
		p.shrinks.byContext[context] = new(shrinkState)
	}
	f(p.shrinks.byContext[context])
}

// withMember calls f on this rank's part of the agreement of a communicator, and has the registry expect
// exactly the new communicator that the rank may get from it.
func (p *Plane) withMember(context uint64, f func(*agreement.Member)) {
	p.withShrinkState(context, func(s *shrinkState) {
		before := s.member.Child()
		f(&s.member)
		after := s.member.Child()
		if after != before && after != 0 {
			p.expect(after)
		}
		if after != before && before != 0 {
			p.abandon(before)
		}
		if s.proposed != 0 && after != 0 {
			if s.proposed != after {
				p.reclaimUnused(s.proposed)
			}
			s.proposed = 0
		}
	})
}

func (p *Plane) hasCalledShrink(context uint64) bool {
	p.shrinks.mu.Lock()
	defer p.shrinks.mu.Unlock()
	return p.shrinks.byContext[context] != nil
}

// closeShrink tells the agreement of a communicator that this rank has closed it.
func (p *Plane) closeShrink(context uint64) {
	if !p.hasCalledShrink(context) {
		return
	}
	p.withMember(context, (*agreement.Member).Close)
	p.withShrinkState(context, func(s *shrinkState) { p.reclaimUnused(s.proposed) })
}

// handleShrink replies to a request of an agreement. closed says that this rank has closed the
// communicator, or will never have it.
func (p *Plane) handleShrink(m message, closed bool) message {
	request, reply := decodeStep(m), agreement.Message{}
	handle := func(member *agreement.Member) { reply = member.Handle(request) }
	if p.hasCalledShrink(m.context) {
		p.withMember(m.context, handle)
		if request.Kind == agreement.Propose && reply.Kind == agreement.Gone {
			p.cfg.Endpoint.Context(request.Decision.Context).Close() // its other members may send to this rank
		}
	} else {
		var idle agreement.Member
		if closed {
			idle.Close()
		}
		handle(&idle)
	}
	return encodeStep(m.context, reply)
}

func encodeStep(context uint64, step agreement.Message) message {
	return message{kind: shrinkStep, context: context, body: step.Encode()}
}

func decodeStep(m message) agreement.Message {
	if m.kind == gone {
		return agreement.Message{Kind: agreement.Gone}
	}
	return agreement.Decode(m.body)
}
