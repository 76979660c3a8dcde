// Package executor runs any schedule on any memory.
//
// It divides the blocks into slabs, and runs the whole schedule on each slab. A few slabs are in
// flight at a time, each in a lane of its own, so that messages, copies and arithmetic overlap in
// bounded memory. Where a schedule is that of a host with several ranks, they take the slabs in
// turn, and reach each other's operands through their board.
//
// An Executor belongs to the goroutine that runs its communicator's collective. Nobody accesses
// the call's buffers once Run has returned, also after an error.
package executor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Comm is the failure state of the communicator that an Executor works for.
type Comm interface {
	// Check returns what has broken the communicator, or else the error of ctx.
	Check(ctx context.Context) error
	// Fail breaks the communicator, and returns the first cause.
	Fail(err error) error
	// MessageFailed returns the cause to report for a message to or from a member that failed with err.
	MessageFailed(ctx context.Context, member int, err error) error
	// Watch returns an error if a call that has waited for the missing members must stop.
	Watch(ctx context.Context, c call.Call, waited time.Duration, missing []int) error
}

// Executor runs the schedules of one communicator.
type Executor struct {
	group      *group.Group
	comm       Comm
	endpoint   *p2p.Endpoint
	messages   *p2p.Context
	waiter     p2p.Waiter // for all transfers
	neighbours int        // the other members that share memory with this one
	network    costmodel.Network
	lanes      []*lane
	missing    []int
	board
	replayer

	// The state of the running call. It is a copy, so that the caller's can stay on its stack.
	call     call.Call
	pipeline schedule.Pipeline
	side     offload.Side
	device   *offload.Device // nil if no lane needs one
	layout
	open     int // the number of lanes in use
	inFlight int // the most slabs of the host, and so the distance between those of a lane
	released int // the steps of the call's relay that are complete
}

// New returns the executor of a communicator. stage is nil unless the rank has a board with only some of the members.
func New(g *group.Group, comm Comm, e *p2p.Endpoint, stage *intranode.Stage, network costmodel.Network) *Executor {
	x := &Executor{group: g, comm: comm, endpoint: e, messages: e.Context(g.Context), network: network}
	x.stage = stage
	for member, rank := range g.Members {
		if member != g.Rank && e.CanLendTo(rank) {
			x.neighbours++
		}
	}
	return x
}

// Run carries out a checked call by a schedule, and returns the side that policy chose for the
// arithmetic. An error has broken the communicator, unless it is intranode.ErrOffered.
func (x *Executor) Run(ctx context.Context, c *call.Call, s *schedule.Schedule, p schedule.Pipeline, policy *offload.Policy) (offload.Side, error) {
	x.begin(c, p)
	err := x.carryOut(ctx, s, policy)
	if errors.Is(err, intranode.ErrOffered) {
		return x.side, cmp.Or(x.Release(nil), err)
	}
	if err != nil {
		err = x.comm.Fail(err) // first, so that the peers hear of the cause before its effects
	}
	if releaseErr := x.Release(err); releaseErr != nil && err == nil {
		err = x.comm.Fail(releaseErr)
	}
	if s.Merged != nil {
		return offload.DeviceSide, err // it has done most of the arithmetic
	}
	return x.side, err
}

func (x *Executor) begin(c *call.Call, p schedule.Pipeline) {
	x.call, x.pipeline = *c, p
	x.side, x.device, x.released = offload.HostSide, nil, 0
}

func (x *Executor) carryOut(ctx context.Context, s *schedule.Schedule, policy *offload.Policy) error {
	if mayReplay(&x.call, s, policy) {
		if script := x.scriptFor(s); script.fits {
			return x.replay(ctx, script)
		}
	}
	x.layOut(s)
	if len(s.Ranks()) > 1 {
		return x.runOnBoard(ctx, policy)
	}
	x.prepareAlone(policy)
	return x.run(ctx)
}

func (x *Executor) layOut(s *schedule.Schedule) {
	c := &x.call
	x.set(c, s, x.group.Rank, x.pipeline.Slab)
	if d := c.Delegation; d != nil {
		x.call.Src, x.call.Dst = cmp.Or(d.Srcs...), cmp.Or(d.Dsts...) // one of those that the rank stages
	}
}

// Release ends all use of the call's buffers. Run calls it, unless it panics. cause is what has broken the
// communicator, or nil if the call has succeeded.
func (x *Executor) Release(cause error) error {
	if cause != nil {
		x.messages.Fail(cause)
	}
	x.endReplay()
	err := x.closeLanes()
	if x.onBoard {
		x.onBoard, x.progress = false, x.progress[:0]
		err = cmp.Or(err, x.stage.Close(cause != nil))
	}
	x.call.Dst, x.call.Src, x.call.Relay, x.call.Delegation = offload.View{}, offload.View{}, nil, nil
	return err
}

func (x *Executor) closeLanes() (err error) {
	for _, l := range x.lanes[:x.open] {
		err = cmp.Or(err, l.close())
	}
	x.open = 0
	return err
}

// prepareAlone prepares a call for a rank that is the only one of its schedule.
func (x *Executor) prepareAlone(policy *offload.Policy) {
	x.chooseSide(policy, x.call.Dst, x.call.Src)
	x.inFlight = x.pipeline.Lanes
	if x.device != nil {
		x.inFlight = x.pipeline.DeviceLanes
	}
	for slab := range min(x.inFlight, x.slabs) {
		x.addLane(slab, true, true)
	}
}

// addLane adds the lane that begins with a slab.
func (x *Executor) addLane(slab int, carries, folds bool) {
	if x.open == len(x.lanes) {
		x.lanes = append(x.lanes, &lane{Executor: x})
	}
	l, sharers := x.lanes[x.open], len(x.schedule.Ranks())
	l.slab, l.carrier, l.index, l.carries, l.folds = slab, slab%sharers, slab/sharers, carries, folds
	x.open++
}

// chooseSide sets the side and the device for lanes that work on operands like dst and src.
func (x *Executor) chooseSide(policy *offload.Policy, dst, src offload.View) {
	c, onDevice := &x.call, dst.OnDevice() || src.OnDevice()
	if x.perSlab == 0 || c.Relay != nil {
		return
	}
	if !onDevice && (c.Kernel == nil || policy.HostSuffices(c.Kernel, src.Size())) {
		return
	}
	d := offload.DeviceFor(c.Src, c.Dst)
	if c.Kernel != nil {
		m := d.DescribeRank(c.Kernel, dst, src, costmodel.Links, x.group.Size())
		m.Neighbours, m.Slab, m.Network = x.neighbours, max(x.pipeline.Slab*x.width/x.widest, x.width), x.network
		m.Isolated = d != nil && !x.endpoint.Imports.Shares(d)
		x.side = policy.Choose(d, m)
	}
	if onDevice || x.side == offload.DeviceSide {
		x.device = d
	}
}

func (x *Executor) run(ctx context.Context) error {
	outgoing, incoming := x.packSpace()
	for _, l := range x.lanes[:x.open] {
		if err := l.open(outgoing, incoming); err != nil {
			return err
		}
	}
	var w wait
	defer x.resetWait(&w)
	for {
		moved, err := x.advanceAll(ctx)
		if err != nil {
			return err
		}
		busy := x.onBoard && x.collected < x.slabs && !x.short
		polling := busy
		for _, l := range x.lanes[:x.open] {
			busy, polling = busy || l.state != finished, polling || l.needsPolling()
		}
		if !busy {
			return nil
		}
		if moved {
			x.releaseSteps()
			x.resetWait(&w)
		}
		if err := x.pause(ctx, &w, polling); err != nil {
			return err
		}
	}
}

// advanceAll does what it can without waiting, and reports whether it did anything.
func (x *Executor) advanceAll(ctx context.Context) (moved bool, err error) {
	if x.onBoard {
		if err := x.stage.Acquire(); err != nil {
			return false, err
		}
		defer x.stage.Release() // also if a user's operator panics
		if moved, err = x.exchangeWithBoard(ctx); err != nil {
			return false, err
		}
	}
	for _, l := range x.lanes[:x.open] {
		advanced, err := l.advance(ctx)
		if err != nil {
			return false, err
		}
		moved = moved || advanced
	}
	return moved, nil
}

// wait is the state of a call since a lane last advanced.
type wait struct {
	device backoff.Waiter // while the rank waits for a device or a neighbour
	since  time.Duration  // when the wait was first watched, or 0
}

func (x *Executor) resetWait(w *wait) {
	x.waiter.Reset()
	w.device.Reset()
	w.since = 0
}

// pause returns when a lane may be able to advance. Neither a device nor a word on the board can wake the goroutine,
// so it does not park while it is polling those, nor if a stream is held for it.
func (x *Executor) pause(ctx context.Context, w *wait, polling bool) error {
	progress := (*p2p.Endpoint).Progress
	if x.call.Relay != nil {
		progress, polling = (*p2p.Endpoint).ProgressWithoutDriver, true
	}
	if polling {
		w.device.Counter = &x.endpoint.Waited
		if progress(x.endpoint) >= p2p.Moved {
			w.device.Reset()
			return nil
		}
		if !w.device.Pause() {
			return nil
		}
	} else if x.endpoint.Poll(ctx, &x.waiter) {
		return nil
	}
	now := backoff.Now()
	w.since = cmp.Or(w.since, now)
	if err := x.watch(ctx, now-w.since); err != nil {
		return err
	}
	if polling {
		w.device.Sleep()
	} else {
		x.endpoint.Park(ctx, &x.waiter, backoff.MaxSleep)
	}
	return nil
}

func (x *Executor) watch(ctx context.Context, waited time.Duration) error {
	x.missing = x.missing[:0]
	if x.onBoard {
		if err := x.watchNeighbours(); err != nil {
			return err
		}
	}
	x.missing = appendAwaited(x.missing, x.posted)
	for _, l := range x.lanes[:x.open] {
		x.missing = appendAwaited(x.missing, l.transfers)
	}
	slices.Sort(x.missing)
	return x.comm.Watch(ctx, x.call, waited, slices.Compact(x.missing))
}
