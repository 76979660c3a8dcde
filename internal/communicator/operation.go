package communicator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// operation is a send, a receive or a probe that is under way.
type operation struct {
	comm     *Comm
	transfer p2p.Request // its Peer is a rank of the job
	partOf   string      // the name of its Exchange, if it has one

	// These are from its Message, and do not change.
	verb            Verb
	peer, tag       int
	width, capacity int // in bytes
	value           bool

	mu        sync.Mutex // guards the fields below
	gaveUp    error      // the error of the context that has had it cancelled
	finished  bool       // status and err are final
	status    Status
	err       error
	followed  control.WaitState
	firstTest time.Duration // when Test first found it pending
}

// rankOf returns the rank in the job of a member or of AnyPeer.
func (c *Comm) rankOf(member int) int {
	if member == match.AnyPeer {
		return member
	}
	return c.group.Members[member]
}

// memberOf undoes rankOf.
func (c *Comm) memberOf(rank int) int {
	if rank == match.AnyPeer {
		return rank
	}
	return c.group.Member(rank)
}

// valueMark begins the metadata of a message that is a Go value. Those of buffers have none.
const valueMark = 1

// start begins the operation of a checked message. Without a waiter it advances by itself. The caller holds a
// reference on c.
func (op *operation) start(c *Comm, m *Message, w *p2p.Waiter) {
	op.comm, op.gaveUp, op.finished = c, nil, false
	op.verb, op.peer, op.tag, op.width, op.capacity = m.Verb, m.Peer, m.Tag, m.Width, m.Buffer.Size()
	t := &op.transfer
	op.value, t.Waiter, t.Detached = m.Value, w, w == nil
	if m.Peer == NoRank {
		c.env.Endpoint.Skip(t)
		return
	}
	t.Peer, t.Tag, t.Metadata = c.rankOf(m.Peer), int64(m.Tag), [p2p.MetadataSize]byte{}
	t.Paired, t.Held, t.NoDriver, t.Synchronous, t.Limit = m.paired, m.relayed, m.relayed, m.Synchronous, m.Limit
	if m.Value {
		t.Metadata[0] = valueMark
	}
	switch m.Verb {
	case Send:
		c.messages.Send(t, m.Buffer)
	case Recv:
		c.messages.Recv(t, m.Buffer)
	default:
		c.messages.Probe(t)
	}
}

// cancel undoes the operation because a context has ended with err, unless its message must be completed.
// Unless the operation is done, it returns the member whose answer it needs.
func (op *operation) cancel(err error) (member int, done bool) {
	op.mu.Lock()
	if op.gaveUp == nil {
		op.gaveUp = err
	}
	op.mu.Unlock()
	rank, done := op.comm.env.Endpoint.Cancel(&op.transfer)
	if done {
		return 0, true
	}
	return op.comm.memberOf(rank), false
}

// peerInJob returns the rank that the message of an operation that is done was to or from, or noPeer.
func (op *operation) peerInJob() int {
	if op.peer == NoRank || op.transfer.Peer < 0 {
		return noPeer
	}
	return op.transfer.Peer
}

// undone reports whether an operation that is done has been cancelled.
func (op *operation) undone() bool { return errors.Is(op.transfer.Err, p2p.ErrCancelled) }

// result returns the outcome of an operation that is done. A failure then breaks the communicator.
func (op *operation) result(ctx context.Context) (Status, error) {
	op.comm.env.Clock.Acquire()
	op.mu.Lock()
	defer op.mu.Unlock()
	if !op.finished {
		op.followed.End()
		s, err := op.outcome(ctx)
		op.finished, op.status, op.err = true, s, nil
		if err != nil {
			op.err = op.comm.CallError(op.verb.String(), err)
		}
	}
	return op.status, op.err
}

func (op *operation) outcome(ctx context.Context) (Status, error) {
	c, t := op.comm, &op.transfer
	switch {
	case t.Err == nil && op.verb == Send:
		return Status{}, nil
	case op.peer == NoRank:
		return noMessage, nil
	case t.Err == nil:
	case op.undone():
		return Status{}, op.gaveUp
	default:
		return Status{}, c.failMessage(ctx, c.memberOf(t.Peer), t.Err)
	}
	s, err := statusOf(c.group.Member(t.Peer), t.Tag, t.Size, op.width)
	switch isValue := t.Metadata[0] == valueMark; {
	case op.verb != Recv:
	case t.Limit > 0 && t.Size > t.Limit:
		err = fmt.Errorf("rank %d sent %d bytes, and at most 1 GiB is allocated for a message: %w", s.Source, t.Size, fault.ErrTruncated)
	case isValue && !op.value:
		err = fault.MessageMismatch("rank %d sent a Go value, which needs RecvValue", s.Source)
	case !isValue && op.value:
		err = fault.MessageMismatch("rank %d sent %d bytes of a buffer, and no Go value", s.Source, t.Size)
	case err == nil && t.Limit == 0 && t.Size > op.capacity:
		err = fmt.Errorf("rank %d sent %d elements, and dst has %d: %w", s.Source, s.Len, op.capacity/op.width, fault.ErrTruncated)
	}
	return s, err
}

// statusOf describes a message of size bytes as elements of width bytes.
func statusOf(member int, tag int64, size, width int) (Status, error) {
	s := Status{member, int(tag), size / width}
	if s.Len*width != size {
		return s, fault.MessageMismatch("rank %d sent %d bytes, which is no whole number of elements of %d", member, size, width)
	}
	return s, nil
}

// failMessage breaks the communicator because a message to or from a member has failed with err, and returns
// the cause. A buffer that was freed too early, and Close, are errors of that message alone.
func (c *Comm) failMessage(ctx context.Context, member int, err error) error {
	if errors.Is(err, fault.ErrClosed) || errors.Is(err, offload.ErrFreed) {
		return err
	}
	if errors.Is(err, fault.ErrBroken) {
		return c.Fail(err)
	}
	if err := c.acquire(ctx); err != nil {
		return err
	}
	defer c.release()
	if err = c.MessageFailed(ctx, member, err); errors.Is(err, fault.ErrClosed) {
		return err
	}
	return c.Fail(err)
}
