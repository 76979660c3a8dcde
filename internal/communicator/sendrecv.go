package communicator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gompirun/gompi/internal/offload"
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

// Message holds the arguments of a send, a receive or a probe.
type Message struct {
	Verb      Verb
	Buffer    offload.View
	Width     int // the bytes of an element
	Peer, Tag int // these may be match.AnyPeer and match.AnyTag, except in a send
}

// Status has the fields of comm.Status.
type Status struct{ Source, Tag, Len int }

// check returns an error if the arguments are bad for a communicator of this size.
func (m *Message) check(size int) error {
	sends := m.Verb == Send
	switch {
	case sends && m.Peer == match.AnyPeer:
		return errors.New("a send needs a rank: AnySource is for receives")
	case sends && m.Tag == match.AnyTag:
		return errors.New("a send needs a tag: AnyTag is for receives")
	case (m.Peer < 0 || m.Peer >= size) && m.Peer != match.AnyPeer:
		return fmt.Errorf("rank %d is not one of the ranks 0 to %d", m.Peer, size-1)
	case m.Tag < 0 && m.Tag != match.AnyTag:
		return fmt.Errorf("the tag is %d: want 0 or more", m.Tag)
	case sends:
		return m.Buffer.Readable()
	}
	return m.Buffer.Writable()
}

var operations = sync.Pool{New: func() any { return new(operation) }}

// acquireFor takes a reference on the communicator for some messages, which it checks. Unless it
// returns an error, the caller calls release.
func (c *Comm) acquireFor(ctx context.Context, all ...*Message) error {
	err := c.acquire(ctx)
	if err != nil {
		return c.CallError(all[0].Verb.String(), err)
	}
	for _, m := range all {
		if err = m.check(c.group.Size()); err == nil {
			err = c.Err()
		}
		if err != nil {
			c.release()
			return c.CallError(m.Verb.String(), err)
		}
	}
	return nil
}

// Do carries out a send, a receive or a probe, and waits for it.
func (c *Comm) Do(ctx context.Context, m *Message) (Status, error) {
	if err := c.acquireFor(ctx, m); err != nil {
		return Status{}, err
	}
	if s, done := c.tryFastPath(m); done {
		c.release()
		return s, nil
	}
	op := operations.Get().(*operation)
	op.start(c, m)
	if !op.transfer.Advance() {
		one := [...]Request{{op: op}}
		awaitAny(ctx, c.env.Messenger, one[:], one[:])
	}
	s, err := op.result(ctx)
	operations.Put(op)
	c.release()
	return s, err
}

// maxFastPath is the longest message for which a request costs a noticeable share of the time.
const maxFastPath = 8 << 10

// tryFastPath sends or receives a short message in host memory without a request, if the link allows
// that at this moment.
func (c *Comm) tryFastPath(m *Message) (s Status, done bool) {
	g, v, endpoint := c.group, &m.Buffer, c.env.Messenger.Endpoint
	if m.Peer < 0 || m.Tag < 0 || v.Size() > maxFastPath || m.Verb == Probe || v.OnDevice() {
		return Status{}, false
	}
	if m.Verb == Send {
		return Status{}, endpoint.TrySend(g.Members[m.Peer], g.Context, int64(m.Tag), v.Bytes())
	}
	s = Status{m.Peer, m.Tag, v.Size() / m.Width}
	return s, endpoint.TryRecv(g.Members[m.Peer], g.Context, int64(m.Tag), v.Bytes())
}

// Sendrecv carries out a receive and a send at the same time.
func (c *Comm) Sendrecv(ctx context.Context, recv, send *Message) (Status, error) {
	if some, _ := offload.Overlap(recv.Buffer, send.Buffer); some {
		return Status{}, c.CallError("sendrecv", errors.New("dst and src overlap"))
	}
	if err := c.acquireFor(ctx, recv, send); err != nil {
		return Status{}, err
	}
	defer c.release()
	in, out := operations.Get().(*operation), operations.Get().(*operation)
	defer operations.Put(in)
	defer operations.Put(out)
	out.start(c, send)
	in.start(c, recv)
	// A peer may be waiting for this rank to advance either of the two, so both are always watched.
	both := [...]Request{{op: out}, {op: in}}
	first := awaitAny(ctx, c.env.Messenger, both[:], both[:])
	_, _ = both[first].op.result(ctx) // if it has failed, this ends the other too
	awaitAny(ctx, c.env.Messenger, both[1-first:2-first], both[:])
	_, sendErr := out.result(ctx)
	s, err := in.result(ctx)
	return s, cmp.Or(sendErr, err)
}

// Start begins a send or a receive that advances without its caller.
func (c *Comm) Start(m *Message) (Request, error) {
	if err := c.acquireFor(context.Background(), m); err != nil {
		return Request{}, err
	}
	defer c.release()
	op := &operation{detached: true}
	op.start(c, m)
	c.env.Messenger.Detach(&op.transfer, c.group.Context)
	return Request{op: op}, nil
}

// TryProbe carries out a probe that does not wait.
func (c *Comm) TryProbe(m *Message) (s Status, found bool, err error) {
	ctx := context.Background()
	if err := c.acquireFor(ctx, m); err != nil {
		return s, false, err
	}
	defer c.release()
	op := operations.Get().(*operation)
	defer operations.Put(op)
	op.start(c, m)
	if !op.transfer.Advance() {
		c.env.Messenger.Progress()
	}
	op.transfer.Cancel()
	if op.transfer.Err != nil {
		return s, false, nil
	}
	s, err = op.result(ctx)
	return s, true, err
}
