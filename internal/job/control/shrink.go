package control

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// The survivors of a communicator agree on who they are by a protocol like Paxos, in which every
// member that is not gone must reply.
//
// The coordinator is the first member that is not gone, and its ballot is its number plus 1. It sends
// prepare to all later members until each is ready or gone, and then sends them its decision. If it
// dies, the next member takes over. That member's prepare makes everybody promise to ignore lower
// ballots. It also finds any decision that somebody has accepted, which the new coordinator then
// passes on in place of its own. A rank keeps replying after it has returned from Shrink, and after it
// has closed the communicator.

// The time between rounds of prepare grows with the wait, from minPrepareGap to maxPrepareGap.
const minPrepareGap, maxPrepareGap = 5 * time.Millisecond, 50 * time.Millisecond

// shrinks holds this rank's state for each communicator that any rank has tried to shrink.
type shrinks struct {
	mu        sync.Mutex
	byContext map[uint64]*shrinkState
}

type shrinkState struct {
	ready    bool   // this rank is in Shrink
	done     bool   // it has returned from Shrink with a decision
	promised uint64 // the highest ballot that it has seen
	accepted []byte // an encoded decision, or nil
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

// handleShrink replies to a prepare or a decision. closed says that this rank has closed the
// communicator.
func (p *Plane) handleShrink(m message, closed bool) (reply message) {
	p.withShrinkState(m.context, func(s *shrinkState) {
		if m.kind == decision && m.number >= s.promised && s.accepted == nil && len(m.body) > decisionHeader {
			s.accepted = m.body
		}
		s.promised = max(s.promised, m.number)
		switch {
		case s.accepted != nil:
			reply = message{kind: decision, body: s.accepted}
		case s.ready:
			reply.kind = ready
		case closed:
			reply.kind = gone
		default:
			reply.kind = ack
		}
	})
	return reply
}

// Survivors describes the communicator that a shrink has decided on.
type Survivors struct {
	Context uint64
	BoardAt int64 // what ReserveBoard returned to the coordinator
	Members []int // ranks of the job
}

// An encoded decision is the context (8 bytes), the board (8), and a bit for each old member.
const decisionHeader = 16

func encodeDecision(g *group.Group, s Survivors) []byte {
	b := make([]byte, decisionHeader+(g.Size()+7)/8)
	binary.LittleEndian.PutUint64(b, s.Context)
	binary.LittleEndian.PutUint64(b[8:], uint64(s.BoardAt))
	for _, rank := range s.Members {
		member := g.Member(rank)
		b[decisionHeader+member/8] |= 1 << (member % 8)
	}
	return b
}

func decodeDecision(g *group.Group, b []byte) Survivors {
	s := Survivors{Context: binary.LittleEndian.Uint64(b), BoardAt: int64(binary.LittleEndian.Uint64(b[8:]))}
	for member, rank := range g.Members {
		if at := decisionHeader + member/8; at < len(b) && b[at]>>(member%8)&1 != 0 {
			s.Members = append(s.Members, rank)
		}
	}
	return s
}

// ShrinkCall is one rank's call of Shrink.
type ShrinkCall struct {
	Group *group.Group
	// NewContext and ReserveBoard are used for the new communicator if this rank is the coordinator.
	NewContext   uint64
	ReserveBoard func(ranks []int) int64
	// Closing reports whether the communicator is being closed, which ends the call.
	Closing func() bool
}

// Shrink returns the members of a communicator that call it, once all others are gone.
func (p *Plane) Shrink(ctx context.Context, c ShrinkCall) (Survivors, error) {
	g, repeated := c.Group, false
	p.withShrinkState(g.Context, func(s *shrinkState) { repeated, s.ready = s.ready || s.done, true })
	if repeated {
		return Survivors{}, errors.New("it has been shrunk before: shrink the communicator that the first call returned")
	}
	decided, err := p.agree(ctx, c)
	p.withShrinkState(g.Context, func(s *shrinkState) { s.ready, s.done = false, err == nil })
	if err != nil {
		return Survivors{}, err
	}
	survivors := decodeDecision(g, decided)
	if !slices.Contains(survivors.Members, p.rank) {
		return Survivors{}, leftOut(g)
	}
	return survivors, nil
}

// agree returns the decision that this rank has accepted, once there is one.
func (p *Plane) agree(ctx context.Context, c ShrinkCall) (decided []byte, err error) {
	g, start := c.Group, backoff.Now()
	var wait WaitState
	defer wait.End()
	for coordinator := 0; ; {
		p.withShrinkState(g.Context, func(s *shrinkState) { decided = s.accepted })
		if decided != nil {
			return decided, nil
		}
		missing := []int{coordinator}
		if coordinator == g.Rank {
			missing, err = p.coordinate(ctx, c)
		} else {
			var replies []message
			replies, err = p.gather(ctx, c, missing, message{kind: prepare, context: g.Context})
			if err == nil && replies[0].kind == gone {
				coordinator++
				continue
			}
			if err == nil && replies[0].kind == decision {
				// It has accepted a decision, and may have returned without sending any itself.
				p.handleShrink(message{decision, g.Context, ballotOf(coordinator), replies[0].body}, false)
			}
		}
		if err != nil {
			return nil, err
		}
		if len(missing) > 0 {
			waited := backoff.Now() - start
			p.listWait(&wait, waited, "shrink on "+g.Name, missing)
			time.Sleep(min(max(minPrepareGap, waited/16), maxPrepareGap))
		}
	}
}

func ballotOf(member int) uint64 { return uint64(member) + 1 }

// coordinate sends prepare to the members from this one on. If some are not ready, it returns them.
// Otherwise it sends the decision to all.
func (p *Plane) coordinate(ctx context.Context, c ShrinkCall) (missing []int, err error) {
	g := c.Group
	var members []int
	for member := g.Rank; member < g.Size(); member++ {
		members = append(members, member)
	}
	m := message{kind: prepare, context: g.Context, number: ballotOf(g.Rank)}
	replies, err := p.gather(ctx, c, members, m)
	if err != nil {
		return nil, err
	}
	survivors := Survivors{Context: c.NewContext}
	for i, member := range members {
		switch replies[i].kind {
		case decision:
			m.body = replies[i].body
		case ready:
			survivors.Members = append(survivors.Members, g.Members[member])
		case ack:
			missing = append(missing, member)
		}
	}
	if m.body == nil {
		if len(missing) > 0 {
			return missing, nil
		}
		survivors.BoardAt = c.ReserveBoard(survivors.Members)
		m.body = encodeDecision(g, survivors)
	}
	m.kind = decision
	replies, err = p.gather(ctx, c, members, m)
	if err == nil && replies[0].kind != decision { // this rank has itself promised a higher ballot
		err = leftOut(g)
	}
	return nil, err
}

// gather returns the replies of some members to m. A member whose host is silent counts as gone.
func (p *Plane) gather(ctx context.Context, c ShrinkCall, members []int, m message) ([]message, error) {
	ranks := c.Group.Members
	pending, replies := make([]<-chan message, len(members)), make([]message, len(members))
	for i, member := range members {
		if !p.timedOut(ranks[member]) {
			pending[i] = p.startRequest(ranks[member], m)
		}
	}
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	for i := 0; i < len(members); {
		if c.Closing() {
			return nil, fault.ErrClosed
		}
		if pending[i] == nil || p.timedOut(ranks[members[i]]) {
			replies[i].kind = gone
			i++
			continue
		}
		select {
		case replies[i] = <-pending[i]:
			i++
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-tick.C:
		}
	}
	return replies, ctx.Err()
}

func leftOut(g *group.Group) error {
	return fault.Lost(g.Rank, "was silent for so long that the others have gone on without it")
}
