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

// checkAllAfter is how long a receive from any rank waits before it connects to all of them, in order to
// learn whether they are alive.
const checkAllAfter = 400 * time.Millisecond

// operation is a send, a receive or a probe that is under way.
type operation struct {
	comm     *Comm
	args     Message      // its Peer is a member of the communicator
	transfer p2p.Detached // its Peer is a rank of the job
	detached bool

	mu        sync.Mutex // guards the fields below, if the operation is detached
	finished  bool       // status and err are final
	status    Status
	err       error
	watched   control.WaitState
	missing   []int         // the members that it may still be waiting for
	firstTest time.Duration // when Test first found it pending
}

// start begins the operation of a checked message. The caller holds a reference on c.
func (op *operation) start(c *Comm, m *Message) {
	op.comm, op.args, op.finished, op.missing = c, *m, false, nil
	t := &op.transfer
	t.Peer, t.Envelope = m.Peer, match.Envelope{Context: c.group.Context, Tag: int64(m.Tag)}
	if m.Peer != match.AnyPeer {
		t.Peer = c.group.Members[m.Peer]
	}
	switch m.Verb {
	case Send:
		t.Send(c.env.Messenger, m.Buffer)
	case Recv:
		t.Recv(c.env.Messenger, m.Buffer)
	default:
		t.Probe(c.env.Messenger)
	}
}

// ended reports whether the transfer has ended. It advances one that is not detached.
func (op *operation) ended() bool {
	if op.detached {
		return op.transfer.Ended()
	}
	return op.transfer.Advance()
}

// check cancels the operation if its caller has given up, or if it can never complete.
func (op *operation) check(ctx context.Context, waited time.Duration) {
	if op.ended() {
		_, _ = op.result(ctx) // a failure must reach the other ranks now
		return
	}
	if op.detached {
		op.mu.Lock()
		defer op.mu.Unlock()
	}
	if op.finished {
		return
	}
	c := op.comm
	err := c.acquire(ctx)
	if err == nil {
		defer c.release()
		if err = c.Check(ctx); err == nil {
			err = op.watch(ctx, waited)
		}
	}
	if err != nil {
		op.cancel(ctx, err)
	}
}

// watch returns an error if the members that the operation waits for are gone.
func (op *operation) watch(ctx context.Context, waited time.Duration) error {
	c, anyPeer := op.comm, op.args.Peer == match.AnyPeer
	if op.missing == nil {
		op.missing = op.peers()
	}
	if err := c.watchdog.WatchMessage(&op.watched, waited, op.missing, op.describe); err != nil {
		return err
	}
	// The endpoint itself fails a send to a lost rank, or a receive from one.
	if !anyPeer && op.args.Verb != Probe || anyPeer && waited < checkAllAfter {
		return nil
	}
	rest, member, err := c.watchdog.CheckSenders(op.missing)
	op.missing = rest
	if err == nil || op.ended() {
		return nil
	}
	return c.LinkFailed(ctx, member, err)
}

// peers returns the other members that could complete the operation. The result is not nil.
func (op *operation) peers() []int {
	g := op.comm.group
	first, end := op.args.Peer, op.args.Peer+1
	if op.args.Peer == match.AnyPeer {
		first, end = 0, g.Size()
	}
	members := make([]int, 0, end-first)
	for member := first; member < end; member++ {
		if member != g.Rank {
			members = append(members, member)
		}
	}
	return members
}

func (op *operation) describe() string {
	tag := "any tag"
	if op.args.Tag != match.AnyTag {
		tag = fmt.Sprint("tag ", op.args.Tag)
	}
	return fmt.Sprintf("%v on %s (%s)", op.args.Verb, op.comm.group.Name, tag)
}

// cancel ends the operation because of err. That breaks the communicator, unless the operation is an
// unmatched receive or a probe whose caller has given up or closed.
func (op *operation) cancel(ctx context.Context, err error) {
	c, t := op.comm, &op.transfer
	if op.args.Verb == Send {
		err = c.Fail(err) // first, so that the peer hears of the cause before its effects
	}
	if op.detached {
		c.env.Messenger.CancelDetached(t)
	} else {
		t.Cancel()
	}
	if t.Err == nil && t.DeviceErr == nil {
		return // it completed before it could be cancelled
	}
	if t.Matched || !errors.Is(err, ctx.Err()) && !errors.Is(err, fault.ErrClosed) {
		err = c.Fail(err)
	}
	op.finish(Status{}, err)
}

func (op *operation) finish(s Status, err error) {
	op.watched.End()
	op.finished, op.status, op.err, op.args.Buffer = true, s, nil, offload.View{}
	if err != nil {
		op.err = op.comm.CallError(op.args.Verb.String(), err)
	}
}

// result returns the outcome of an operation whose transfer has ended.
func (op *operation) result(ctx context.Context) (Status, error) {
	if op.detached {
		op.mu.Lock()
		defer op.mu.Unlock()
	}
	if !op.finished {
		op.finish(op.outcome(ctx))
	}
	return op.status, op.err
}

func (op *operation) outcome(ctx context.Context) (Status, error) {
	c, t, m := op.comm, &op.transfer, &op.args
	if t.DeviceErr != nil {
		return Status{}, c.Fail(t.DeviceErr)
	}
	if t.Err != nil {
		if err := c.acquire(ctx); err != nil {
			return Status{}, err
		}
		defer c.release()
		return Status{}, c.Fail(c.LinkFailed(ctx, c.group.Member(t.Peer), t.Err))
	}
	if m.Verb == Send {
		return Status{}, nil
	}
	s := Status{c.group.Member(t.Peer), int(t.Tag), t.Size / m.Width}
	switch {
	case s.Len*m.Width != t.Size:
		return s, fmt.Errorf("rank %d sent %d bytes, which is no whole number of elements of %d: %w", s.Source, t.Size, m.Width, fault.ErrMismatch)
	case m.Verb == Recv && t.Size > m.Buffer.Size():
		return s, fmt.Errorf("rank %d sent %d elements, and dst has %d: %w", s.Source, s.Len, m.Buffer.Size()/m.Width, fault.ErrTruncated)
	}
	return s, nil
}
