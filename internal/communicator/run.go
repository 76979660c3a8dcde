package communicator

import (
	"context"
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/callers"
)

// none is the route's transport and algorithm for a rank that is alone, and its operator for a
// collective that has none.
const none = "none"

// check returns an error if the arguments are bad, and otherwise completes them.
func (c *Comm) check(ctx context.Context, args *call.Call) error {
	err := c.usable(ctx)
	if err == nil {
		err = args.Check(c.group.Rank, c.group.Size())
	}
	if err != nil {
		return c.CallError(args.Name(), err)
	}
	return nil
}

// Run checks a call and carries it out. Bad arguments leave the communicator as it was.
func (c *Comm) Run(ctx context.Context, args *call.Call) error {
	if c.Valid() && c.recorder != nil {
		var stack *callers.Stack
		args.Entry, stack = c.recorder.Begin()
		stack.Capture(nearFrames) // before the checks, with which the processor overlaps it
	}
	if err := c.check(ctx, args); err != nil {
		c.recordRefused(args)
		return err
	}
	return c.holdAndRun(ctx, args)
}

// RunFused is Run for a fused call, whose operands are yet to be made from its buffers.
func (c *Comm) RunFused(ctx context.Context, args *call.Call, dsts, srcs []offload.View) error {
	err := c.usable(ctx)
	if err == nil {
		err = c.groups.Fuse(args, dsts, srcs)
	}
	if err != nil {
		return c.CallError(args.Name(), err)
	}
	defer c.groups.Keep(args)
	return c.Run(ctx, args)
}

// holdAndRun carries out a checked call, and keeps its buffers from being released meanwhile.
func (c *Comm) holdAndRun(ctx context.Context, args *call.Call) error {
	if args.NeedsHold() {
		if err := args.Hold(); err != nil {
			c.recordRefused(args)
			return c.CallError(args.Name(), err)
		}
		defer args.Drop()
	}
	seq := c.issued.Add(1)
	if args.Entry != 0 {
		c.recorder.Issued(args.Entry, c.group, seq, &args.Signature)
	} else {
		c.recordIssued(args, seq)
	}
	return c.run(ctx, seq, args)
}

// runRecovering is run on a goroutine of the library, where the program could not recover from a panic in
// its operator. That becomes an error.
func (c *Comm) runRecovering(seq uint64, args *call.Call) (err error) {
	if args.Kernel != nil && args.Kernel.Code == fold.User {
		defer func() {
			if r := recover(); r != nil {
				err = fault.Wrap(args.Name(), c.group.Name, seq, fmt.Errorf("%w: %v", c.Fail(errPanic), r))
				c.env.Meter.Failed(err)
			}
		}()
	}
	return c.run(context.Background(), seq, args)
}

// run waits for the turn of a checked call, which has the sequence number seq, and carries it out.
func (c *Comm) run(ctx context.Context, seq uint64, args *call.Call) error {
	err := c.beginTurn(ctx, seq, args.Kind)
	if err == nil {
		args.Seq = seq
		c.env.Clock.Release()
		err = c.runInTurn(ctx, args)
		c.env.Clock.Acquire()
	} else {
		// Later collectives cannot have their turns either.
		cause := c.Fail(err)
		if !errors.Is(err, fault.ErrClosed) {
			err = cause
		}
	}
	if err != nil {
		c.env.Meter.Failed(err)
		return fault.Wrap(args.Name(), c.group.Name, seq, err)
	}
	return nil
}

// runInTurn carries out a call whose turn has begun, and ends the turn.
func (c *Comm) runInTurn(ctx context.Context, args *call.Call) error {
	returned, keepsTurn := false, false
	defer func() {
		if !returned {
			c.failAfterPanic()
		}
		if !keepsTurn {
			c.endTurn()
		}
	}()
	err := c.Check(ctx)
	switch {
	case c.observed() || c.env.Meter.Stopwatch() != nil:
		err = c.dispatchObserved(ctx, args, err)
	case err == nil:
		_, err = c.dispatch(ctx, args)
	}
	returned, keepsTurn = true, args.KeepsTurn && err == nil
	if err != nil {
		return c.Fail(err) // before the next collective has its turn
	}
	return nil
}

var errPanic = errors.New("its operator panicked")

// failAfterPanic cleans up after a call in which a user's operator has panicked, since the caller may
// recover from that.
func (c *Comm) failAfterPanic() {
	cause := c.Fail(errPanic)
	if c.intranode != nil {
		c.intranode.AwaitAccesses()
	}
	if c.scheduler != nil {
		_ = c.scheduler.executor.Release(cause) // the panic comes first
	}
}

// dispatch runs a call on the board if it can, and otherwise by a schedule. It records the route, and
// reports whether the board carried the data.
func (c *Comm) dispatch(ctx context.Context, args *call.Call) (onBoard bool, err error) {
	path, side, accumulated := intranode.Declined, offload.HostSide, offload.HostSide
	if args.Terms != nil {
		if accumulated, err = c.accumulate(ctx, args); err != nil {
			return false, err
		}
	}
	policy := &c.turnPolicy
	if args.HostOnly {
		policy = &c.hostPolicy
	}
	if c.intranode != nil {
		path, side, err = c.intranode.Run(ctx, args, policy)
	}
	route := &c.route
	route.Transport, route.Operator = c.transport, none
	switch {
	case path != intranode.Declined || err != nil:
		route.Algorithm, onBoard = path.Algorithm(), true
	case c.group.Size() == 1:
		route.Transport, route.Algorithm = none, none
		side, err = runAlone(args, policy)
	default:
		if c.scheduler == nil {
			c.scheduler = newScheduler(c)
		}
		route.Algorithm, side, err = c.scheduler.run(ctx, args, policy, side == offload.DeviceSide)
		if errors.Is(err, intranode.ErrOffered) {
			side, err = offload.DeviceSide, c.joinOffers(ctx, *args)
		}
	}
	if args.Kernel != nil {
		route.Operator = max(side, accumulated).String()
	}
	return onBoard, err
}
