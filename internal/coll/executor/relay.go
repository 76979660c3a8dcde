package executor

import (
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
)

// A step of a relay has whole slabs. There are about relaySteps steps, so that the copies overlap with most of the
// messages. A step has at most maxStep bytes of an operand, unless one slab of each block is more.
const relaySteps, maxStep = 8, 4 << 20

// Staging returns how the device operands of a call reach the host, if a stream is held while a schedule runs it.
// Its blocks are those of the rank's source, and then those of its destination. With a delegation they are all those of In and
// then of Out, and it is nil if the rank's neighbours stage all.
func Staging(c *call.Call, s *schedule.Schedule, rank, slabSize int) *offload.Staging {
	var x layout
	x.set(c, s, rank, slabSize)
	slab, resultSlab := max(x.perSlab*x.width, 1), max(x.perSlab*x.resultWidth, 1)
	steps := func(srcs, dsts int) (step, dstStep int) {
		bytes := max(srcs*s.Blocks[schedule.In]*slab, dsts*s.Blocks[schedule.Out]*resultSlab, slab)
		slabs := max(min(x.slabs/relaySteps, maxStep/bytes), 1)
		return slabs * slab, slabs * resultSlab
	}
	if d := c.Delegation; d != nil {
		return x.addDelegated(offload.NewGuardedStaging(steps(x.countDelegated(d, schedule.In), x.countDelegated(d, schedule.Out))), c)
	}
	staging := offload.NewStaging(steps(1, 1))
	for _, e := range x.own(schedule.In) {
		var dst offload.View
		if x.sharesBlocks {
			dst = x.whole(c.Dst, schedule.Out, e)
		}
		staging.Add(dst, x.whole(c.Src, schedule.In, e))
	}
	if !x.sharesBlocks {
		for _, e := range x.own(schedule.Out) {
			staging.Add(x.whole(c.Dst, schedule.Out, e), offload.View{})
		}
	}
	return staging
}

// stepOf returns the step of the call's relay that has a slab.
func (x *Executor) stepOf(slab int) int { return slab * x.perSlab * x.width / x.call.Relay.Step() }

// relays reports whether the call has operands in the slabs of a relay.
func (x *Executor) relays() bool { return x.call.Relay != nil && x.call.OnDevice() }

// slabIsRelayed reports whether the device has copied a slab, if it has to.
func (x *Executor) slabIsRelayed(slab int) (bool, error) {
	if !x.relays() {
		return true, nil
	}
	return x.call.Relay.Ready(x.stepOf(slab))
}

// ownPart returns where this rank finds a slab of a block that it stages: in the operand, or in the relay.
func (x *Executor) ownPart(r schedule.Ref, slab int) offload.View {
	v := x.call.Src
	if r.Area == schedule.Out {
		v = x.call.Dst
	}
	if v.Size() == 0 {
		return offload.View{}
	}
	if x.call.Relay == nil || !v.OnDevice() {
		return x.part(v, r, slab)
	}
	_, index := x.schedule.Locate(r)
	sources := x.schedule.Blocks[schedule.In]
	if x.call.Delegation != nil {
		index, sources = r.Index, x.schedule.Len(schedule.In)
	}
	if r.Area == schedule.Out && !x.sharesBlocks {
		index += sources
	}
	_, count := x.inSlab(r, slab)
	return x.call.Relay.Part(index, slab*x.perSlab*x.widthOf(r), count*x.widthOf(r))
}

// releaseSteps lets the device copy the results of the steps whose slabs are all complete.
func (x *Executor) releaseSteps() {
	if !x.relays() {
		return
	}
	first := x.slabs
	for _, l := range x.lanes[:x.open] {
		first = min(first, l.slab)
	}
	if x.onBoard {
		first = x.collected
	}
	if steps := x.stepOf(first); steps > x.released {
		x.released = steps
		x.call.Relay.Release(steps)
	}
}
