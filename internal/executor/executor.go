// Package executor runs any schedule on any memory.
//
// It cuts the blocks into slabs and runs the whole schedule on each, a few at a time in
// lanes, so that transfers, copies and arithmetic overlap and its memory stays bounded.
//
// An Executor belongs to the goroutine that runs its group's collective. The call's
// buffers are left alone once Run has returned, also after an error.
package executor

import (
	"context"
	"errors"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/match"
	"github.com/gompirun/gompi/internal/model"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/pace"
	"github.com/gompirun/gompi/internal/schedule"
	"github.com/gompirun/gompi/internal/transport/tcp"
)

const (
	// hostLanes let a rank fold one slab while the next is on its way. deviceLanes also
	// cover the copies down and up.
	hostLanes, deviceLanes = 2, 4
	// slabsOfAll bounds one slab of each rank's block, taken together.
	slabsOfAll = 4 << 20
	minSlab    = 4 << 10
	// connectNap lets the goroutines run that make a link.
	connectNap = 50 * time.Microsecond
)

// Executor runs the schedules of one group.
type Executor struct {
	group   *job.Group
	lanes   [deviceLanes]lane
	poller  tcp.Poller
	missing []int

	// The running call.
	schedule *schedule.Schedule
	kernel   *fold.Kernel
	operator offload.Operator
	device   *offload.Device // nil if neither an operand nor the operator needs one
	width    int             // bytes of an element
	perBlock int             // elements
	perSlab  int
	slabs    int
	next     int // the first slab that no lane has taken
}

// New returns the executor of a group.
func New(g *job.Group) *Executor {
	x := &Executor{group: g}
	for i := range x.lanes {
		x.lanes[i].Executor = x
	}
	return x
}

// Run carries out the group's call by a schedule, with the operator that policy chooses.
// An error has broken the group.
func (x *Executor) Run(ctx context.Context, s *schedule.Schedule, policy *offload.Policy) (offload.Operator, error) {
	lanes := x.lanes[:0]
	err := x.prepare(s, policy)
	if err == nil {
		lanes = x.lanes[:min(x.slabs, hostLanes)]
		if x.device != nil {
			lanes = x.lanes[:min(x.slabs, deviceLanes)]
		}
		err = x.run(ctx, lanes)
	}
	if err != nil {
		err = x.group.Fail(err) // first, so that the peers hear of the cause before its effects
	}
	for i := range lanes {
		if closeErr := lanes[i].close(); closeErr != nil && err == nil {
			err = x.group.Fail(closeErr)
		}
	}
	return x.operator, err
}

func (x *Executor) prepare(s *schedule.Schedule, policy *offload.Policy) (err error) {
	c, ranks := &x.group.Call, x.group.Size()
	x.schedule, x.kernel, x.operator, x.device = s, c.Kernel, offload.HostOperator, nil
	x.width, x.perBlock, x.perSlab, x.slabs, x.next = 0, 0, 0, 1, 0
	if c.Count == 0 {
		return nil
	}
	slab := x.group.Job.Slab
	if slab == 0 {
		slab = min(max(slabsOfAll/ranks, minSlab), model.Block)
	}
	x.width = c.Kernel.Type.Size
	x.perBlock = (c.Count + s.Blocks - 1) / s.Blocks
	if x.perBlock > align*align {
		x.perBlock = roundUp(x.perBlock) // blocks are then as aligned as their vector
	}
	x.perSlab = min(max(slab/c.Kernel.PartialSize, 1), x.perBlock)
	x.slabs = (x.perBlock + x.perSlab - 1) / x.perSlab

	onDevice := c.Src.OnDevice() || c.Dst.OnDevice()
	if !onDevice && policy.Settled(c.Kernel, c.Src.Size()) {
		return nil
	}
	d := offload.DeviceFor(c.Src, c.Dst)
	x.operator, err = policy.Choose(d, d.DescribeRank(c.Kernel, c.Dst, c.Src, model.TCP, ranks))
	if onDevice || x.operator == offload.DeviceOperator {
		x.device = d
	}
	return err
}

func (x *Executor) run(ctx context.Context, lanes []lane) error {
	for i := range lanes {
		if err := lanes[i].open(); err != nil {
			return err
		}
	}
	endpoint := x.group.Job.Endpoint
	var waiter pace.Waiter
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
		var err error
		switch pulse := endpoint.Progress(); {
		case moved || pulse == match.Moved:
			waiter = pace.Waiter{}
		case pulse == match.Connecting:
			time.Sleep(connectNap)
			err = x.group.Check(ctx)
		case waiter.Pause():
			if err = x.watch(ctx, lanes, waiter.Waited()); copying {
				waiter.Nap()
			} else if err == nil {
				endpoint.Sleep(&x.poller, min(waiter.Waited()/2, pace.MaxNap))
			}
		}
		if err != nil {
			return err
		}
	}
}

func (x *Executor) watch(ctx context.Context, lanes []lane, waited time.Duration) error {
	x.missing = x.missing[:0]
	for i := range lanes {
		for _, t := range lanes[i].transfers {
			if !t.Done() {
				x.missing = append(x.missing, t.member)
			}
		}
	}
	return x.group.Watch(ctx, waited, x.missing)
}

var errLength = errors.New("a message of the collective has the wrong length")
