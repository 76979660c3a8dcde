package communicator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/limits"
)

// causeWait is how long a call whose link has failed waits to hear of an earlier failure. The peer may
// have closed the link because of that failure, and the message about it may still be on its way.
const causeWait = 50 * time.Millisecond

// failure is the failure state of a communicator. The members that share a board all get the first
// cause from it. Between hosts the control plane carries causes, and hosts that fail at the same moment may
// each keep their own.
type failure struct {
	cause atomic.Pointer[fault.Fault]

	// mu is held while a cause is written to the board, so that the board is not closed meanwhile. It is
	// also the lock of turns.changed.
	mu     sync.Mutex
	closed bool
}

// Cause returns the fault that this rank knows to have broken the communicator, or nil.
func (c *Comm) Cause() *fault.Fault { return c.cause.Load() }

// Err returns what has broken the communicator, or nil. The caller has a turn or holds a reference.
func (c *Comm) Err() error {
	if !c.broken() {
		return nil
	}
	return c.Fail(nil)
}

func (c *Comm) broken() bool { return c.Cause() != nil || c.board != nil && c.board.Broken() }

// Failure is Err for any caller. It returns ErrClosed once Close has been called.
func (c *Comm) Failure() error {
	if err := c.acquire(context.Background()); err != nil {
		return err
	}
	defer c.release()
	return c.Err()
}

// Check returns an error if a call must stop: Err, or else the error of ctx.
func (c *Comm) Check(ctx context.Context) error {
	if c.broken() {
		return c.Fail(nil)
	}
	return ctx.Err()
}

// Watch returns an error if a collective that has waited for the missing members must stop. The call
// is passed by value, so that the caller's does not escape to the heap.
func (c *Comm) Watch(ctx context.Context, args call.Call, waited time.Duration, missing []int) error {
	if err := c.Check(ctx); err != nil {
		return err
	}
	c.recordWait(args.Seq, waited, missing)
	deadline, _ := ctx.Deadline()
	return c.watchdog.WatchCollective(&args, deadline, waited, missing)
}

// Alive reports whether a member that shares this rank's board has neither closed the communicator, nor failed
// to create it, nor died.
func (c *Comm) Alive(member int) bool {
	return !c.hasLeft(member) && !c.watchdog.PeerClosed(member) && c.env.Topology.Alive(c.group.Members[member])
}

// Lost returns the cause to report for a member of which Alive has reported false.
func (c *Comm) Lost(member int) error { return c.watchdog.Departed(member, c.hasLeft(member)) }

// Fail breaks the communicator on all its ranks permanently. It returns the first cause, which is err
// unless another came before it. err may be nil if the communicator is known to be broken.
func (c *Comm) Fail(err error) error {
	rank := c.group.Rank
	f, isFault := errors.AsType[*fault.Fault](err)
	switch {
	case isFault || err == nil:
	case c.Killed():
		f = fault.Lost(rank, c.group.Members[rank], fault.Died)
	case errors.Is(err, fault.ErrClosed):
		f = fault.Lost(rank, c.group.Members[rank], fault.Closed)
	default:
		f = fault.GaveUp(rank, err)
	}
	cause, first := c.record(f)
	if cause == nil {
		return fault.ErrClosed
	}
	if first {
		c.failRelatives(cause)
	}
	if first && !c.allOnBoard() { // also of a neighbour's fault, since this rank may exit before that one has told anybody
		c.watchdog.Announce(cause)
	}
	if !c.forPlan.Load() { // the parent has the same cause
		c.watchdog.ReportHistories(cause)
	}
	c.messages.Fail(cause) // only now, since a goroutine that this wakes may end the process
	switch {
	case !errors.Is(cause, fault.ErrPeerLost) || cause.Rank < 0 || cause.Rank >= c.Size():
	case cause.Rank != rank:
		c.watchdog.Blame(cause.Rank)
	case c.closing():
		return fault.ErrClosed
	}
	return cause
}

// RecordFault breaks the communicator on this rank because another has reported a fault. The next call
// or check finds it.
func (c *Comm) RecordFault(f *fault.Fault) {
	if cause, first := c.record(f); first && c.hasRelatives() {
		go c.failRelatives(cause) // that waits for other ranks
	}
}

// failAfterStream breaks the communicator because a stream has failed before it came to a call.
func (c *Comm) failAfterStream(call string, err error) error {
	return c.Fail(fault.OnStream(c.group.Rank, c.group.Members, call, err))
}

// record makes f the cause, unless this rank or the board already has one. It returns the cause, and
// whether this rank has only now learnt of it. The cause is nil if the communicator was closed unbroken.
func (c *Comm) record(f *fault.Fault) (cause *fault.Fault, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cause := c.Cause(); cause != nil || c.closed {
		return cause, false
	}
	if b := c.board; b != nil {
		if !b.Broken() {
			b.Break(f.Encode())
		}
		if f == nil || !bytes.Equal(b.Cause(), f.Encode()) {
			f = fault.Decode(b.Cause())
		}
	}
	c.cause.Store(f)
	c.changed.Broadcast()
	return f, true
}

// closeBoard stops recording causes, and leaves the board if there is one.
func (c *Comm) closeBoard() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.changed.Broadcast()
	switch {
	case c.board == nil:
		return nil
	case c.Killed():
		return c.board.Abandon()
	case c.group.Context == group.WorldContext || c.forPlan.Load() || c.broken():
		return c.board.Close()
	}
	return c.board.CloseForReuse(c.onBoard[0] == c.group.Rank && c.watchdog.HandOverBoard())
}

// MessageFailed returns the cause to report for a message to or from a member that has failed with err.
func (c *Comm) MessageFailed(ctx context.Context, member int, err error) error {
	if device, ok := errors.AsType[*p2p.DeviceError](err); ok {
		return device.Err
	}
	switch {
	case errors.Is(err, fault.ErrBroken) || errors.Is(err, offload.ErrFreed):
		return err
	case errors.Is(err, fault.ErrClosed) || c.closing():
		return fault.ErrClosed
	}
	// With one board there is no need to wait: a cause is on the board before any of its effects.
	for end := backoff.Now() + causeWait; !c.allOnBoard() && c.Check(ctx) == nil && backoff.Now() < end; {
		time.Sleep(time.Millisecond)
	}
	switch cause := c.Err(); {
	case cause != nil:
		return cause
	case errors.Is(err, p2p.ErrPeerClosed) || errors.Is(err, p2p.ErrPeerGone):
		return c.watchdog.Departed(member, errors.Is(err, p2p.ErrPeerClosed))
	case limits.Reached(err):
		return fmt.Errorf("it cannot connect to rank %d: %w", member, limits.Explain(err))
	}
	return c.watchdog.Unreachable(member, err.Error())
}
