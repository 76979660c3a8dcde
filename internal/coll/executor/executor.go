// Package executor runs any schedule on any memory.
//
// It divides the blocks into slabs, and runs the whole schedule on each slab. A few slabs are in
// flight at a time, each in a lane of its own, so that messages, copies and arithmetic overlap in
// bounded memory.
//
// An Executor belongs to the goroutine that runs its communicator's collective. Nobody accesses
// the call's buffers once Run has returned, also after an error.
package executor

import (
	"cmp"
	"context"
	"slices"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// With hostLanes, a rank folds one slab while the next is on its way. With deviceLanes, the copies
// from and to the device overlap too.
const hostLanes, deviceLanes = 2, 4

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
	slabSize   int
	neighbours int // the other members that share memory with this one
	lanes      [deviceLanes]lane
	missing    []int

	// The state of the running call. It is a copy, so that the caller's can stay on its stack.
	call     call.Call
	schedule *schedule.Schedule
	side     offload.Side
	device   *offload.Device // nil if neither an operand nor the arithmetic needs one
	layout
	open     int // the number of lanes in use
	next     int // the first slab that no lane has taken
	released int // the steps of the call's relay that are complete
}

// New returns the executor of a communicator. The slab size, in bytes, is the same on all members.
func New(g *group.Group, comm Comm, e *p2p.Endpoint, slabSize int) *Executor {
	x := &Executor{group: g, comm: comm, endpoint: e, messages: e.Context(g.Context), slabSize: slabSize}
	for member, rank := range g.Members {
		if member != g.Rank && e.CanLendTo(rank) {
			x.neighbours++
		}
	}
	for i := range x.lanes {
		x.lanes[i].Executor = x
	}
	return x
}

// Run carries out a checked call by a schedule, and returns the side that policy chose for the
// arithmetic. An error has broken the communicator.
func (x *Executor) Run(ctx context.Context, c *call.Call, s *schedule.Schedule, policy *offload.Policy) (offload.Side, error) {
	x.call = *c
	x.prepare(s, policy)
	x.open = min(x.slabs, hostLanes)
	if x.device != nil {
		x.open = min(x.slabs, deviceLanes)
	}
	err := x.run(ctx, x.lanes[:x.open])
	if err != nil {
		err = x.comm.Fail(err) // first, so that the peers hear of the cause before its effects
	}
	if releaseErr := x.Release(err); releaseErr != nil && err == nil {
		err = x.comm.Fail(releaseErr)
	}
	return x.side, err
}

// Release ends all use of the call's buffers. Run calls it, unless it panics. cause is what has broken the
// communicator, or nil if the call has succeeded.
func (x *Executor) Release(cause error) (err error) {
	if cause != nil {
		x.messages.Fail(cause)
	}
	for i := range x.lanes[:x.open] {
		err = cmp.Or(err, x.lanes[i].close())
	}
	x.open, x.call.Dst, x.call.Src, x.call.Relay = 0, offload.View{}, offload.View{}, nil
	return err
}

// Memory returns about how many bytes, beyond the operands, it takes to run a schedule on host
// operands whose blocks have the given size in bytes.
func Memory(s *schedule.Schedule, ranks, block int) int {
	packed := func(transfers []schedule.Transfer) (blocks int) {
		for _, t := range transfers {
			if len(t.Refs) > 1 {
				blocks += len(t.Refs)
			}
		}
		return blocks
	}
	var out, in, transfers int
	for _, r := range s.Rounds {
		out, in, transfers = max(out, packed(r.Sends)), max(in, packed(r.Recvs)), max(transfers, len(r.Sends)+len(r.Recvs))
	}
	full := schedule.Slab(ranks)
	slab, lanes := min(full, block), min(hostLanes, max((block+full-1)/full, 1))
	return lanes * (len(s.Temps)*roundUp(slab) + (out+in)*slab + transfers*int(unsafe.Sizeof(transfer{})))
}

func (x *Executor) prepare(s *schedule.Schedule, policy *offload.Policy) {
	c, ranks := &x.call, x.group.Size()
	x.schedule, x.side, x.device = s, offload.HostSide, nil
	x.next, x.released = 0, 0
	x.set(c, s, x.slabSize)
	if x.perSlab == 0 || c.Relay != nil {
		return
	}
	if !c.OnDevice() && (c.Kernel == nil || policy.HostSuffices(c.Kernel, c.Src.Size())) {
		return
	}
	d := offload.DeviceFor(c.Src, c.Dst)
	if c.Kernel != nil {
		m := d.DescribeRank(c.Kernel, c.Dst, c.Src, costmodel.Links, ranks)
		m.Neighbours, m.Slab = x.neighbours, max(x.slabSize*x.width/x.widest, x.width)
		x.side = policy.Choose(d, m)
	}
	if c.OnDevice() || x.side == offload.DeviceSide {
		x.device = d
	}
}

func (x *Executor) run(ctx context.Context, lanes []lane) error {
	for i := range lanes {
		if err := lanes[i].open(); err != nil {
			return err
		}
	}
	var w wait
	defer x.resetWait(&w)
	for {
		busy, moved, copying := false, false, false
		for i := range lanes {
			l := &lanes[i]
			advanced, err := l.advance(ctx)
			if err != nil {
				return err
			}
			busy, moved, copying = busy || l.state != finished, moved || advanced, copying || l.waitsForDevice()
		}
		if !busy {
			return nil
		}
		if moved {
			x.releaseSteps(lanes)
			x.resetWait(&w)
		}
		if err := x.pause(ctx, &w, lanes, copying); err != nil {
			return err
		}
	}
}

// wait is the state of a call since a lane last advanced.
type wait struct {
	device backoff.Waiter // while a lane waits for its device
	since  time.Duration  // when the wait was first watched, or 0
}

func (x *Executor) resetWait(w *wait) {
	x.waiter.Reset()
	w.device.Reset()
	w.since = 0
}

// pause returns when a lane may be able to advance. A device cannot wake the goroutine, so it does not park
// while one is copying, nor if a stream is held for it.
func (x *Executor) pause(ctx context.Context, w *wait, lanes []lane, copying bool) error {
	progress := (*p2p.Endpoint).Progress
	if x.call.Relay != nil {
		progress, copying = (*p2p.Endpoint).ProgressWithoutDriver, true
	}
	if copying {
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
	if err := x.watch(ctx, lanes, now-w.since); err != nil {
		return err
	}
	if copying {
		w.device.Sleep()
	} else {
		x.endpoint.Park(ctx, &x.waiter, backoff.MaxSleep)
	}
	return nil
}

func (x *Executor) watch(ctx context.Context, lanes []lane, waited time.Duration) error {
	x.missing = x.missing[:0]
	for i := range lanes {
		for _, t := range lanes[i].transfers {
			if !t.complete {
				x.missing = append(x.missing, t.member)
			}
		}
	}
	slices.Sort(x.missing)
	return x.comm.Watch(ctx, x.call, waited, slices.Compact(x.missing))
}
