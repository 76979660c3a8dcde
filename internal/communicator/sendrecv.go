package communicator

import (
	"context"
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// Verb says what is done with a message.
type Verb uint8

// The verbs have the values that they have in a history.
const (
	Send  = Verb(history.Send)
	Recv  = Verb(history.Recv)
	Probe = Verb(history.Probe)
)

func (v Verb) String() string { return history.Verb(v).String() }

// NoRank stands for the peer of a message that is neither sent nor received.
const NoRank = match.AnyPeer + 1

// Message holds the arguments of a send, a receive or a probe. It is comparable, since comm.Transfer is.
type Message struct {
	Verb      Verb
	Buffer    offload.View
	Width     int // the bytes of an element
	Peer, Tag int // these may be match.AnyPeer and match.AnyTag, except in a send

	Synchronous bool // a send lasts until a receive has matched it
	Value       bool // the bytes are a message of package govalue
	// Limit, if positive, says that a receive has no Buffer. Do then sets *Received to a message of up to so many bytes.
	Limit    int
	Received *[]byte

	paired  *p2p.Request // in the send of a Sendrecv with one peer, its receive
	relayed bool         // a stream is held for it, and keeps its buffer
}

// Status has the fields of comm.Status.
type Status struct{ Source, Tag, Len int }

// noMessage is the status of a receive or a probe from NoRank.
var noMessage = Status{NoRank, match.AnyTag, 0}

// check returns an error if the arguments are bad for a communicator of this size.
func (m *Message) check(size int) error {
	sends := m.Verb == Send
	switch {
	case sends && m.Peer == match.AnyPeer:
		return errors.New("a send needs a rank: AnySource is for receives")
	case sends && m.Tag == match.AnyTag:
		return errors.New("a send needs a tag: AnyTag is for receives")
	case (m.Peer < 0 || m.Peer >= size) && m.Peer != match.AnyPeer && m.Peer != NoRank:
		return fmt.Errorf("rank %d is not one of the ranks 0 to %d", m.Peer, size-1)
	case m.Tag < 0 && m.Tag != match.AnyTag:
		return fmt.Errorf("the tag is %d: want 0 or more", m.Tag)
	case sends:
		return m.Buffer.Readable()
	}
	return m.Buffer.Writable()
}

// overlaps reports whether two messages use some of the same bytes.
func (m *Message) overlaps(other *Message) bool {
	some, _ := offload.Overlap(m.Buffer, other.Buffer)
	return some && m.Peer != NoRank && other.Peer != NoRank
}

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
	c.env.Clock.Release()
	return nil
}

// Do carries out a send, a receive or a probe, and waits for it.
func (c *Comm) Do(ctx context.Context, m *Message) (Status, error) {
	if err := c.acquireFor(ctx, m); err != nil {
		return Status{}, err
	}
	var (
		o      observation
		ticket history.Ticket
	)
	verb := history.Verb(m.Verb)
	if c.observed() {
		o.start(ctx, c, verb)
	}
	if m.Verb != Send {
		ticket = c.recordMessage(verb, m, nearFrames)
	}
	s, done := c.tryFastPath(m)
	if m.Verb == Send {
		ticket = c.recordMessage(verb, m, nearFrames) // only now, so that it does not delay the message
	}
	if done {
		if o.active() {
			o.end(c.outcomeOf(m, s, noPeer, nil))
		}
		c.release()
		return s, nil
	}
	w := newWaiter()
	w.ticket = ticket
	op := &w.own[0]
	op.start(c, m, &w.Waiter)
	if !op.transfer.Done() {
		w.awaitAll(ctx, []Request{{op: op}})
	}
	s, err := op.result(ctx)
	if m.Limit > 0 {
		*m.Received, op.transfer.Received = op.transfer.Received, nil
	}
	if o.active() {
		o.end(c.outcomeOf(m, s, w.awaited(), err))
	}
	w.free()
	c.release()
	return s, err
}

// MaxFastPath is the longest message for which a request costs a noticeable share of the time.
const MaxFastPath = 64 << 10

// mayBeFast reports whether a message can do without a request, if its link allows that at the moment.
func (m *Message) mayBeFast() bool {
	return m.Peer >= 0 && m.Tag >= 0 && m.Buffer.Size() <= MaxFastPath && m.Verb != Probe && !m.Buffer.OnDevice() &&
		!m.Synchronous && !m.Value && m.Limit == 0
}

// exactStatus is the status of a receive without wildcards whose message fills its buffer.
func (m *Message) exactStatus() Status { return Status{m.Peer, m.Tag, m.Buffer.Size() / m.Width} }

func (c *Comm) tryFastPath(m *Message) (s Status, done bool) {
	if !m.mayBeFast() || m.Buffer.Hold() != nil {
		return s, false
	}
	peer := c.group.Members[m.Peer]
	if m.Verb == Send {
		done = c.messages.TrySend(peer, int64(m.Tag), m.Buffer.Bytes())
	} else {
		s, done = m.exactStatus(), c.messages.TryRecv(peer, int64(m.Tag), m.Buffer.Bytes())
	}
	m.Buffer.Drop()
	return s, done
}

func (c *Comm) tryFastSendrecv(recv, send *Message) (sent, received bool) {
	if !send.mayBeFast() || !recv.mayBeFast() || send.Buffer.Hold() != nil {
		return false, false
	}
	if recv.Buffer.Hold() == nil {
		members := c.group.Members
		sent, received = c.messages.TrySendrecv(members[send.Peer], int64(send.Tag), send.Buffer.Bytes(),
			members[recv.Peer], int64(recv.Tag), recv.Buffer.Bytes())
		recv.Buffer.Drop()
	}
	send.Buffer.Drop()
	return sent, received
}

// Sendrecv carries out a receive and a send at the same time.
func (c *Comm) Sendrecv(ctx context.Context, recv, send *Message) (Status, error) {
	if recv.overlaps(send) {
		return Status{}, c.CallError("sendrecv", errors.New("dst and src overlap"))
	}
	if err := c.acquireFor(ctx, recv, send); err != nil {
		return Status{}, err
	}
	defer c.release()
	var o observation
	if c.observed() {
		o.start(ctx, c, history.Sendrecv)
	}
	ticket := c.recordMessage(history.Sendrecv, recv, nearFrames)
	sent, received := c.tryFastSendrecv(recv, send)
	if received {
		if o.active() {
			o.end(c.outcomeOf(recv, recv.exactStatus(), noPeer, nil))
		}
		return recv.exactStatus(), nil
	}
	w := newWaiter()
	defer w.free()
	w.ticket = ticket
	s, err := c.finishSendrecv(ctx, w, recv, send, sent)
	if o.active() {
		o.end(c.outcomeOf(recv, s, w.awaited(), err))
	}
	return s, err
}

// finishSendrecv carries out the receive, and the send unless the fast path has sent that.
func (c *Comm) finishSendrecv(ctx context.Context, w *waiter, recv, send *Message, sent bool) (Status, error) {
	in, out := &w.own[0], &w.own[1]
	in.start(c, recv, &w.Waiter)
	if sent {
		w.awaitAll(ctx, []Request{{op: in}})
		return in.result(ctx)
	}
	if send.Peer == recv.Peer {
		send.paired = &in.transfer
	}
	out.start(c, send, &w.Waiter)
	w.awaitAll(ctx, []Request{{op: out}, {op: in}})
	if out.undone() && in.undone() {
		return Status{}, c.CallError("sendrecv", ctx.Err())
	}
	_, sendErr := out.result(ctx)
	s, err := in.result(ctx)
	switch {
	case sendErr == nil:
		return s, err
	case err != nil && out.undone():
		return s, errors.Join(sendErr, err) // the caller must learn that it has to send again
	}
	return s, sendErr
}

// Start begins a send or a receive that advances without its caller.
func (c *Comm) Start(m *Message) (Request, error) {
	if err := c.acquireFor(context.Background(), m); err != nil {
		return Request{}, err
	}
	defer c.release()
	verb := history.StartRecv
	if m.Verb == Send {
		verb = history.StartSend
	}
	var o observation
	o.begin(context.Background(), c, verb)
	op := new(operation)
	op.start(c, m, nil)
	c.recordMessage(verb, m, nearFrames)
	if o.active() {
		o.end(c.outcomeOf(m, Status{m.Peer, m.Tag, m.Buffer.Size() / m.Width}, noPeer, nil))
	}
	return Request{op: op}, nil
}

// TryProbe carries out a probe that does not wait. It asks only what is there, so a rank that has closed is
// no error, and one that has died is.
func (c *Comm) TryProbe(m *Message) (s Status, found bool, err error) {
	ctx := context.Background()
	if err := c.acquireFor(ctx, m); err != nil {
		return s, false, err
	}
	defer c.release()
	if m.Peer == NoRank {
		return noMessage, true, nil
	}
	c.makeProgress()
	u, found, err := c.messages.Peek(match.Key{Peer: c.rankOf(m.Peer), Tag: int64(m.Tag)})
	switch member := c.memberOf(u.Peer); {
	case found:
		s, err = statusOf(member, u.Tag, u.Size, m.Width)
	case err == nil || errors.Is(err, p2p.ErrPeerClosed) || errors.Is(err, p2p.ErrPeerGone) && !c.watchdog.HasDied(member):
		err = nil
	default:
		err = c.failMessage(ctx, member, err)
	}
	return s, found, c.CallError(m.Verb.String(), err)
}
