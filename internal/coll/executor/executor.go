// Package executor runs any schedule on any memory.
//
// It cuts the blocks into slabs and runs the whole schedule on each, a few at a time in
// lanes, so that transfers, copies and arithmetic overlap and its memory stays bounded.
//
// An Executor belongs to the goroutine that runs its group's collective. The call's
// buffers are left alone once Run has returned, also after an error.
package executor

import (
	"cmp"
	"context"
	"slices"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/p2p"
)

const (
	// hostLanes let a rank fold one slab while the next is on its way. deviceLanes also
	// cover the copies down and up.
	hostLanes, deviceLanes = 2, 4
)

// Executor runs the schedules of one group.
type Executor struct {
	group   *job.Group
	lanes   [deviceLanes]lane
	missing []int

	// The running call.
	schedule *schedule.Schedule
	kernel   *fold.Kernel
	operator offload.Side
	device   *offload.Device // nil if neither an operand nor the operator needs one
	width    int             // bytes of an element
	extents  [schedule.Temp][]extent
	perSlab  int // elements
	slabs    int
	open     int // lanes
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
func (x *Executor) Run(ctx context.Context, s *schedule.Schedule, policy *offload.Policy) (offload.Side, error) {
	err := x.prepare(s, policy)
	if err == nil {
		if x.open = min(x.slabs, hostLanes); x.device != nil {
			x.open = min(x.slabs, deviceLanes)
		}
		err = x.run(ctx, x.lanes[:x.open])
	}
	if err != nil {
		err = x.group.Fail(err) // first, so that the peers hear of the cause before its effects
	}
	if releaseErr := x.Release(); releaseErr != nil && err == nil {
		err = x.group.Fail(releaseErr)
	}
	return x.operator, err
}

// Release lets go of the call's buffers. Run calls it, unless it panics.
func (x *Executor) Release() (err error) {
	for i := range x.lanes[:x.open] {
		err = cmp.Or(err, x.lanes[i].close())
	}
	x.open = 0
	return err
}

// Memory returns about how many bytes it takes to run a schedule on host operands whose
// blocks have this many, beyond the operands themselves.
func Memory(s *schedule.Schedule, ranks, block int) int {
	bundled := func(transfers []schedule.Transfer) (blocks int) {
		for _, t := range transfers {
			if len(t.Refs) > 1 {
				blocks += len(t.Refs)
			}
		}
		return blocks
	}
	var out, in, transfers int
	for _, r := range s.Rounds {
		out, in, transfers = max(out, bundled(r.Sends)), max(in, bundled(r.Recvs)), max(transfers, len(r.Sends)+len(r.Recvs))
	}
	full := schedule.Slab(ranks)
	slab, lanes := min(full, block), min(hostLanes, max((block+full-1)/full, 1))
	return lanes * (len(s.Temps)*roundUp(slab) + (out+in)*slab + transfers*int(unsafe.Sizeof(transfer{})))
}

// extent is the elements of an operand that make up a block.
type extent struct{ first, count int }

// cut finds the blocks of the operands, and returns the length of the longest.
func (x *Executor) cut() (longest int) {
	c := &x.group.Call
	s := c.Kind.Shape()
	for area, blocks := range x.schedule.Blocks {
		each := c.Count
		if blocks > 1 {
			if each = (c.Count + blocks - 1) / blocks; each > align*align {
				each = roundUp(each) // blocks are then as aligned as their vector
			}
		}
		extents := x.extents[area][:0]
		for i := range blocks {
			var e extent
			switch {
			case !s.SrcCut && !s.DstCut:
				e.first = min(i*each, c.Count)
				e.count = min(each, c.Count-e.first)
			case schedule.Area(area) == schedule.In:
				e.first, e.count = c.SrcBlock(i)
			default:
				e.first, e.count = c.DstBlock(i)
			}
			extents, longest = append(extents, e), max(longest, e.count)
		}
		x.extents[area] = extents
	}
	return longest
}

func (x *Executor) prepare(s *schedule.Schedule, policy *offload.Policy) (err error) {
	c, ranks := &x.group.Call, x.group.Size()
	x.schedule, x.kernel, x.operator, x.device = s, c.Kernel, offload.HostSide, nil
	x.width, x.perSlab, x.slabs, x.next = c.Width(), 0, 1, 0
	longest := x.cut()
	if longest == 0 {
		return nil
	}
	slab, widest := x.group.Job.Slab, x.width
	if slab == 0 {
		slab = schedule.Slab(ranks)
	}
	if c.Kernel != nil {
		widest = c.Kernel.PartialSize
	}
	if x.perSlab = longest; longest*widest > slab {
		x.perSlab = max(slab/widest, 1)
		x.slabs = (longest + x.perSlab - 1) / x.perSlab
	}

	if !c.OnDevice() && (c.Kernel == nil || policy.HostSuffices(c.Kernel, c.Src.Size())) {
		return nil
	}
	d := offload.DeviceFor(c.Src, c.Dst)
	if c.Kernel != nil {
		x.operator, err = policy.Choose(d, d.DescribeRank(c.Kernel, c.Dst, c.Src, costmodel.Links, ranks))
	}
	if c.OnDevice() || x.operator == offload.DeviceSide {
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
	office := x.group.Job.Office
	var wait p2p.Wait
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
			wait.Reset()
			wait = p2p.Wait{}
		}
		if wait.Poll(office) {
			if err := x.watch(ctx, lanes, wait.Lasted()); err != nil {
				return err
			}
			wait.Rest(office, copying)
		}
	}
}

func (x *Executor) watch(ctx context.Context, lanes []lane, waited time.Duration) error {
	x.missing = x.missing[:0]
	for i := range lanes {
		for _, t := range lanes[i].transfers {
			if !t.settled {
				x.missing = append(x.missing, t.member)
			}
		}
	}
	slices.Sort(x.missing)
	return x.group.Watch(ctx, waited, slices.Compact(x.missing))
}
