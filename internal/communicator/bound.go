package communicator

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
)

// boundPlan is a plan whose ranks have agreed on it. It has a communicator of its own, so its runs match only each
// other. That communicator and the parent break together.
//
// If the GPUs do all the work, a run is that of the binding, and the communicator only carries failures. Otherwise a
// run is an ordinary collective on it.
type boundPlan struct {
	parent, own *Comm
	plan        *Plan         // on own
	after       atomic.Uint64 // the parent's latest sequence number when a run last began
	closed      atomic.Bool

	onDevices bool
	binding   *offload.Binding // nil also on a rank that has no operands, and so has nothing to do
	members   []int            // for each rank of the binding
	idleRuns  atomic.Uint64
	runs      atomic.Uint64 // that this rank has begun on devices
	watched   watchedPlan

	// These are for a plan that is not on devices.
	replayed offload.Replayed
	mapped   mappedOperands
}

func (b *boundPlan) useDevices(bound *intranode.Bound) {
	b.onDevices, b.members = true, bound.Members
	if bound.Parts != nil {
		b.binding = bound.Device.NewBinding(bound.Parts, (*bindingOwner)(b))
	}
	route := &b.own.route
	route.Transport, route.Algorithm, route.Operator = b.own.transport, bound.Path.Algorithm(), none
	if b.own.Size() == 1 {
		route.Transport, route.Algorithm = none, none
	}
	if b.plan.call.Kernel != nil {
		route.Operator = settings.Device
	}
}

// Usable returns an error if the plan cannot begin a run.
func (b *boundPlan) Usable() error {
	if b.closed.Load() {
		return planClosed{}
	}
	return b.own.Failure()
}

// noteRun makes the plan's route the parent's latest, and counts a run that the host will not see.
func (b *boundPlan) noteRun() {
	c, args := b.parent, &b.plan.call
	if issued := c.issued.Load(); b.after.Load() != issued {
		b.after.Store(issued)
	}
	if c.plans.latest.Load() != b {
		c.plans.latest.Store(b)
	}
	if !b.onDevices {
		return
	}
	route, number := &b.own.route, b.own.issued.Load()+b.runs.Add(1)
	b.own.recordIssued(args, number)
	b.own.traceQueued(args, number)
	if c.env.Meter.Stopwatch() != nil {
		c.env.Meter.Count(&meter.Call{
			Kind: args.Kind, Algorithm: route.Algorithm, Operator: route.Operator, Src: args.Src.Size(), Dst: args.Dst.Size(),
		})
	}
}

func (b *boundPlan) runOnDevices(ctx context.Context) error {
	args := &b.plan.call
	err := args.Hold()
	if err != nil {
		return b.own.CallError(args.Name(), err)
	}
	defer args.Drop()
	if err := ctx.Err(); err != nil {
		return b.own.CallError(args.Name(), b.own.Fail(err))
	}
	_, run, err := b.start()
	if err != nil {
		return b.own.CallError(args.Name(), causeOf(err))
	}
	var o observation
	o.begin(ctx, b.own, history.Wait)
	err = b.wait(ctx, run)
	o.end(messageOutcome{peer: noPeer, awaited: noPeer, err: err})
	return err
}

// start queues a run on devices for which the host will wait, and returns its number.
func (b *boundPlan) start() (number uint64, run offload.Run, err error) {
	if b.binding == nil {
		b.noteRun()
		return b.idleRuns.Add(1), 0, nil
	}
	run, err = b.binding.Start()
	return run.Ticket(), run, err
}

func (b *boundPlan) wait(ctx context.Context, run offload.Run) error {
	if b.binding == nil {
		return nil
	}
	err := b.binding.Wait(ctx, run)
	if err != nil {
		b.own.env.Meter.Failed(err)
	}
	return err
}

func (b *boundPlan) enqueue(s *offload.Stream) (err error) {
	switch {
	case !b.onDevices:
		b.noteRun()
		_, err = b.plan.enqueue(s, 0)
	case b.binding == nil:
		b.noteRun()
	case s.Device() == b.binding.Device():
		err = b.binding.Enqueue(s)
	default:
		err = s.On(b.binding.Device(), b.binding.Enqueue)
	}
	return err
}

// Close closes the plan's communicator once the runs that have begun are over. It does not wait for that.
func (b *boundPlan) Close() {
	if b.closed.Swap(true) {
		return
	}
	c := b.own
	running := func() bool { return c.lastEnded() != c.issued.Load() && c.Failure() == nil }
	draining := b.binding != nil && b.binding.Refuse()
	if !draining && !b.replayed.Foreign() && !running() {
		_ = c.Close() // it has no messages to deliver
		return
	}
	go func() {
		if b.binding != nil {
			b.binding.Drain()
		}
		b.replayed.Close()
		for running() {
			time.Sleep(time.Millisecond)
		}
		_ = c.Close() // as above
	}()
}

// end is called when the plan's communicator is closing. Runs that are not over fail, on all ranks.
func (b *boundPlan) end() {
	defer b.plan.call.Group.Release()
	b.closed.Store(true)
	b.parent.plans.remove(b)
	offload.Detach(b, b.plan.call.Dst, b.plan.call.Src)
	if b.replayed.Foreign() {
		go b.replayed.Close()
	}
	if b.binding == nil {
		return
	}
	b.binding.Refuse()
	if b.binding.Pending() {
		_ = b.own.Fail(fault.ErrClosed) // the runs report it
	}
	b.binding.Close()
}

// abort releases the streams that wait for the plan's devices.
func (b *boundPlan) abort(cause *fault.Fault) {
	if b.binding == nil {
		return
	}
	var err error = cause
	if b.own.closing() && cause.Rank == b.own.Rank() && errors.Is(cause, fault.ErrPeerLost) {
		err = fault.ErrClosed
	}
	b.binding.Abort(fault.Wrap(b.plan.call.Name(), b.own.group.Name, 0, err))
}

// bindingOwner is a bound plan as its binding sees it.
type bindingOwner boundPlan

func (o *bindingOwner) Fail(err error) { _ = o.own.Fail(err) }

func (o *bindingOwner) StreamFailed(err error) {
	_ = o.own.failAfterStream(o.plan.call.Name(), err)
}

func (o *bindingOwner) Queued() { (*boundPlan)(o).noteRun() }

func (o *bindingOwner) Close() { (*boundPlan)(o).Close() }

func (o *bindingOwner) Alive(rank int) bool {
	c := o.own
	if c.board == nil || c.acquire(context.Background()) != nil {
		return true
	}
	defer c.release()
	return c.env.Topology.Alive(c.group.Members[o.members[rank]])
}

// replayedPlan is a bound plan as a graph sees it.
type replayedPlan boundPlan

func (r *replayedPlan) Usable() error {
	return r.own.CallError(r.plan.call.Name(), (*boundPlan)(r).Usable())
}

func (r *replayedPlan) NextNumber() uint64 {
	(*boundPlan)(r).noteRun()
	return r.own.nextSeq(&r.plan.call)
}

func (r *replayedPlan) Call(seq uint64, relay *offload.Relay, streamFailure error) error {
	run := r.own.enqueuer.newRun(r.plan)
	run.call.Seq, run.call.KeepsTurn = seq, r.replayed.Opens()
	return run.Call(relay, streamFailure)
}

func (r *replayedPlan) Open(seq uint64) { r.own.awaitPrevious(seq, r.plan.call.Kind) }

func (r *replayedPlan) Close() { r.own.endTurn() }
