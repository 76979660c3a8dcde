package executor

import (
	"slices"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
)

// A step of a relay has whole slabs. There are about relaySteps steps, so that the copies overlap with most of the
// messages. A step has at most maxStep bytes of an operand, unless one slab of each block is more.
const relaySteps, maxStep = 8, 4 << 20

// Staging returns how the device operands of a call reach the host, if a stream is held while a schedule runs it.
// Its blocks are those of In, and then those of Out.
func Staging(c *call.Call, s *schedule.Schedule, slabSize int) *offload.Staging {
	var x layout
	x.set(c, s, slabSize)
	slab := max(x.perSlab*x.width, 1)
	slabs := max(min(x.slabs/relaySteps, maxStep/(slab*max(s.Blocks[schedule.In], s.Blocks[schedule.Out], 1))), 1)
	staging := offload.NewStaging(slabs * slab)
	part := func(v offload.View, e extent) offload.View {
		if v.Size() == 0 {
			return v
		}
		return v.Range(e.first*x.width, e.count*x.width)
	}
	shared := x.sharesBlocks(c)
	for _, e := range x.extents[schedule.In] {
		var dst offload.View
		if shared {
			dst = part(c.Dst, e)
		}
		staging.Add(dst, part(c.Src, e))
	}
	for i := 0; i < len(x.extents[schedule.Out]) && !shared; i++ {
		staging.Add(part(c.Dst, x.extents[schedule.Out][i]), offload.View{})
	}
	return staging
}

// sharesBlocks reports whether each block of Out is the same memory as that of In. They then are so in a relay too.
func (x *layout) sharesBlocks(c *call.Call) bool {
	_, same := offload.Overlap(c.Dst, c.Src)
	return same && slices.Equal(x.extents[schedule.In], x.extents[schedule.Out])
}

// stepOf returns the step of the call's relay that has a slab.
func (x *Executor) stepOf(slab int) int { return slab * x.perSlab * x.width / x.call.Relay.Step() }

// slabIsReady reports whether the device has copied the next slab, if it has to.
func (x *Executor) slabIsReady() (bool, error) {
	if x.call.Relay == nil || x.next == x.slabs || !x.call.OnDevice() {
		return true, nil
	}
	return x.call.Relay.Ready(x.stepOf(x.next))
}

// relayed returns the relay's memory for the lane's slab of a block.
func (l *lane) relayed(r schedule.Ref, count int) offload.View {
	index := r.Index
	if r.Area == schedule.Out && !l.sharesBlocks(&l.call) {
		index += len(l.extents[schedule.In])
	}
	return l.call.Relay.Part(index, l.slab*l.perSlab*l.width, count*l.width)
}

// releaseSteps lets the device copy the results of the steps whose slabs are all complete.
func (x *Executor) releaseSteps(lanes []lane) {
	if x.call.Relay == nil || !x.call.OnDevice() {
		return
	}
	first := x.next
	for i := range lanes {
		if l := &lanes[i]; l.state == staging || l.state == transferring {
			first = min(first, l.slab)
		}
	}
	if steps := x.stepOf(first); steps > x.released {
		x.released = steps
		x.call.Relay.Release(steps)
	}
}
