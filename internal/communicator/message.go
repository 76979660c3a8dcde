package communicator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// Verb says what is done with a message.
type Verb uint8

// The verbs.
const (
	Send Verb = iota
	Recv
	Probe
)

func (v Verb) String() string { return [...]string{"send", "recv", "probe"}[v] }

// Message is the arguments of a send, a receive or a probe.
type Message struct {
	Verb      Verb
	Buffer    offload.View
	Width     int // bytes of an element
	Peer, Tag int // which may be match.AnyPeer and match.AnyTag, except in a send
}

// Status is comm.Status.
type Status struct{ Source, Tag, Len int }

// message is a Message under way.
type message struct {
	p2p.Detached
	Message
	comm     *Comm
	detached bool

	mu      sync.Mutex // of a detached one, for the rest
	settled bool
	status  Status
	err     error
	vigil   job.Vigil
	missing []int         // the members that it may still be waiting for
	since   time.Duration // when Test first looked
}

// askAnyAfter is how long a receive from any rank waits before it connects to all of them
// in order to learn whether they live.
const askAnyAfter = 400 * time.Millisecond

func (c *Comm) checkMessage(args *Message) error {
	wild, size := args.Verb != Send, c.group.Size()
	switch {
	case !wild && args.Peer == match.AnyPeer:
		return errors.New("a send needs a rank: AnySource is for receives")
	case !wild && args.Tag == match.AnyTag:
		return errors.New("a send needs a tag: AnyTag is for receives")
	case (args.Peer < 0 || args.Peer >= size) && args.Peer != match.AnyPeer:
		return fmt.Errorf("rank %d is not one of the ranks 0 to %d", args.Peer, size-1)
	case args.Tag < 0 && args.Tag != match.AnyTag:
		return fmt.Errorf("the tag is %d: want 0 or more", args.Tag)
	case wild:
		return args.Buffer.Writable()
	}
	return args.Buffer.Readable()
}

// start begins a checked message, during a visit.
func (m *message) start(c *Comm, args *Message) {
	g, r := c.group, &m.Request
	m.comm, m.Message, m.settled, m.missing = c, *args, false, nil
	if r.Peer, r.Envelope = args.Peer, (match.Envelope{Context: g.Context, Tag: int64(args.Tag)}); args.Peer >= 0 {
		r.Peer = g.Members[args.Peer]
	}
	switch args.Verb {
	case Send:
		m.Send(g.Job.Office, args.Buffer)
	case Recv:
		m.Recv(g.Job.Office, args.Buffer)
	default:
		m.Probe(g.Job.Office)
	}
}

func (m *message) over() bool {
	if m.detached {
		return m.Over()
	}
	return m.Advance()
}

func (m *message) lock() func() {
	if !m.detached {
		return func() {}
	}
	m.mu.Lock()
	return m.mu.Unlock
}

// look ends the message if it must stop or can never end.
func (m *message) look(ctx context.Context, waited time.Duration) {
	g := m.comm.group
	if m.over() {
		_, _ = m.result(ctx) // a failure must reach the other ranks now
		return
	}
	defer m.lock()()
	if m.settled {
		return
	}
	err := g.Visit()
	if err == nil {
		defer g.Depart()
		if err = g.Check(ctx); err == nil {
			err = m.watch(ctx, waited)
		}
	}
	if err != nil {
		m.stop(ctx, err)
	}
}

func (m *message) watch(ctx context.Context, waited time.Duration) error {
	g, peer := m.comm.group, m.Peer
	if m.missing == nil {
		m.missing = make([]int, 0, 1)
		for member := max(peer, 0); member < g.Size() && (peer < 0 || member == peer); member++ {
			if member != g.Rank {
				m.missing = append(m.missing, member)
			}
		}
	}
	if err := g.WatchMessage(&m.vigil, waited, m.missing, m.describe); err != nil {
		return err
	}
	if peer >= 0 && m.Verb != Probe || peer < 0 && waited < askAnyAfter {
		return nil
	}
	rest, member, err := g.Hopeless(m.missing)
	if m.missing = rest; err == nil || m.over() {
		return nil
	}
	return g.LinkFailed(ctx, member, err)
}

func (m *message) describe() string {
	tag := "any tag"
	if m.Tag >= 0 {
		tag = fmt.Sprint("tag ", m.Tag)
	}
	return fmt.Sprintf("%v on %s (%s)", m.Verb, m.comm.group.Name, tag)
}

// stop ends the message because of err. That breaks the group, unless nothing has come of
// the message and only its caller has lost interest.
func (m *message) stop(ctx context.Context, err error) {
	g := m.comm.group
	if m.Verb == Send {
		err = g.Fail(err) // first, so that the peer hears of the cause before its effects
	}
	if m.detached {
		g.Job.Office.Withdraw(&m.Detached)
	} else {
		m.Cancel()
	}
	if m.Err == nil && m.Failure == nil {
		return // it was in time
	}
	if m.Matched || !errors.Is(err, ctx.Err()) && !errors.Is(err, fault.ErrClosed) {
		err = g.Fail(err)
	}
	m.settle(Status{}, err)
}

func (m *message) settle(s Status, err error) {
	m.vigil.End()
	m.settled, m.status, m.err, m.Buffer = true, s, nil, offload.View{}
	if err != nil {
		m.err = m.comm.Reject(m.Verb.String(), err)
	}
}

// result returns the outcome of a message that is over.
func (m *message) result(ctx context.Context) (Status, error) {
	if m.detached {
		m.mu.Lock()
		defer m.mu.Unlock()
	}
	if !m.settled {
		m.settle(m.outcome(ctx))
	}
	return m.status, m.err
}

func (m *message) outcome(ctx context.Context) (Status, error) {
	g, r := m.comm.group, &m.Request
	if m.Failure != nil {
		return Status{}, g.Fail(m.Failure)
	}
	if r.Err != nil {
		if err := g.Visit(); err != nil {
			return Status{}, err
		}
		defer g.Depart()
		return Status{}, g.Fail(g.LinkFailed(ctx, g.Member(r.Peer), r.Err))
	}
	if m.Verb == Send {
		return Status{}, nil
	}
	s := Status{g.Member(r.Peer), int(r.Tag), r.Size / m.Width}
	switch {
	case s.Len*m.Width != r.Size:
		return s, fmt.Errorf("rank %d sent %d bytes, which is no whole number of elements of %d: %w", s.Source, r.Size, m.Width, fault.ErrMismatch)
	case m.Verb == Recv && r.Size > m.Buffer.Size():
		return s, fmt.Errorf("rank %d sent %d elements, and dst has %d: %w", s.Source, s.Len, m.Buffer.Size()/m.Width, fault.ErrTruncated)
	}
	return s, nil
}
