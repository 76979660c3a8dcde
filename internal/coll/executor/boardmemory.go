package executor

import (
	"cmp"
	"context"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

// gets reports whether one of the host's ranks has a destination.
func gets(c *call.Call, s *schedule.Schedule, local int) bool {
	rank := s.Ranks()[local]
	return c.Delivers(rank) && (c.Kind != coll.Bcast || rank != c.Root)
}

// staged returns a block of a slab in an area that starts at an offset of some memory.
func (x *Executor) staged(in offload.View, offset int, r schedule.Ref, slab int) offload.View {
	_, count := x.inSlab(r, slab)
	return in.Range(offset+x.at[r.Area][r.Index], count*x.widthOf(r))
}

// ringAt returns where a slab of a rank's source is staged: in its scratch memory, or else in its window.
func (x *Executor) ringAt(slab int) int {
	at := slab % x.inFlight * x.sourceSize
	if x.short || x.stage.Device() != nil {
		return at
	}
	return progressSize + at
}

// readsOwnSource reports whether this rank folds a slab of the sources that it stages without copying them to a ring.
func (x *Executor) readsOwnSource(slab int) bool {
	reachable := (!x.call.Src.OnDevice() || x.call.Relay != nil) && !isHostList(x.call.Src)
	return reachable && slab%len(x.schedule.Ranks()) == x.local
}

// source returns where the rank that folds a slab finds a block of In.
func (x *Executor) source(r schedule.Ref, slab int) offload.View {
	local, _ := x.schedule.Locate(r)
	m := x.stage.Member(local)
	switch {
	case !x.call.Kind.Shape().Gives(x.schedule.Ranks()[local], x.call.Root) || x.schedule.RanksIn(local) == 0:
		return offload.View{}
	case x.stages(schedule.In, local) && x.readsOwnSource(slab):
		return x.ownPart(r, slab)
	case m.Src.Size() > 0:
		return x.part(m.Src, r, slab)
	case x.stage.Device() != nil:
		return x.staged(m.Scratch, x.ringAt(slab), r, slab)
	}
	return x.staged(m.Window, x.ringAt(slab), r, slab)
}

// resultOnHost returns where a slab's carrier has a block of Out, if the host does the work.
func (x *Executor) resultOnHost(window offload.View, r schedule.Ref, slab int) offload.View {
	sharers := len(x.schedule.Ranks())
	switch m := x.stage.Member(slab % sharers); {
	case x.short:
		return x.staged(window, 0, r, slab)
	case m.Dst.Size() > 0:
		return x.part(m.Dst, r, slab)
	}
	return x.staged(window, x.laneAt(slab%x.inFlight/sharers)+x.resultsAt, r, slab)
}

// resultOnDevice returns where kernels write a block of Out for one of the host's ranks.
func (x *Executor) resultOnDevice(local int, r schedule.Ref, slab int) offload.View {
	m := x.stage.Member(local)
	if m.Dst.Size() > 0 {
		return x.part(m.Dst, r, slab)
	}
	before := x.at[schedule.Out][x.firstOf(schedule.Out, local)]
	return x.staged(m.Scratch, x.inFlight*x.sourceSize+slab%x.inFlight*x.ownResultSize-before, r, slab)
}

// receivers returns the places on the host from first to end-1, among which are the ranks that get a block of Out.
// The first does, unless there is none.
func (x *Executor) receivers(r schedule.Ref) (first, end int) {
	if !x.schedule.SameResult {
		first, _ = x.schedule.Locate(r)
		return first, first + 1
	}
	for end = len(x.schedule.Ranks()); first < end && !gets(&x.call, x.schedule, first); {
		first++
	}
	return first, end
}

// bindToBoard points the blocks of In and Out at the lane's slab.
func (l *lane) bindToBoard() {
	onGPUs := l.stage.Device() != nil
	for i := range l.blocks[schedule.In] {
		ref := schedule.Ref{Area: schedule.In, Index: i}
		b := l.block(ref)
		_, count := l.inSlab(ref, l.slab)
		*b = block{count: count}
		if !onGPUs {
			b.host = l.source(ref, l.slab)
			continue
		}
		if at := l.sentAt[i]; at != notSent {
			b.host = l.scratch.Range(at, count*l.width)
		}
		if l.folds {
			b.device, b.deviceValid = l.source(ref, l.slab), true
		}
	}
	window := l.stage.Member(l.local).Window
	if l.short {
		window = l.stage.Result(false)
	}
	for i := range l.blocks[schedule.Out] {
		ref := schedule.Ref{Area: schedule.Out, Index: i}
		b := l.block(ref)
		_, count := l.inSlab(ref, l.slab)
		*b = block{count: count}
		if !onGPUs {
			b.host = l.resultOnHost(window, ref, l.slab)
			continue
		}
		b.host = l.staged(l.scratch, l.resultsAt, ref, l.slab)
		if first, end := l.receivers(ref); l.folds && first < end {
			b.device = l.resultOnDevice(first, ref, l.slab)
		}
	}
}

// deliverOnDevice queues one kernel that copies the lane's result from the first rank that gets it to the others.
func (l *lane) deliverOnDevice() error {
	defer l.moves.Reset()
	for i := range l.blocks[schedule.Out] {
		ref := schedule.Ref{Area: schedule.Out, Index: i}
		first, end := l.receivers(ref)
		l.views = l.views[:0]
		for local := first + 1; local < end; local++ {
			if gets(&l.call, l.schedule, local) {
				l.views = append(l.views, l.resultOnDevice(local, ref, l.slab))
			}
		}
		l.moves.Copy(l.block(ref).device, l.views...)
	}
	return l.stream.Move(&l.moves)
}

// exchangeWithBoard collects the next slab of this rank's result and stages the next of its source, if it can.
func (x *Executor) exchangeWithBoard(ctx context.Context) (moved bool, err error) {
	if x.short || x.collected == x.slabs {
		return false, nil
	}
	if mine := x.stage.Member(x.local); x.stage.Device() != nil && mine.Scratch.Size() == 0 { // the leaders do all
		x.filled, x.collected = x.slabs, x.slabs
		x.progress[x.local].ready.Store(uint64(x.slabs))
		return true, nil
	}
	sharers := len(x.progress)
	if slab := x.collected; x.progress[slab%sharers].lanes[slab%x.inFlight/sharers].done.Load() > uint64(slab) {
		if err := cmp.Or(x.comm.Check(ctx), x.collect(slab)); err != nil {
			return false, err
		}
		x.collected, moved = slab+1, true
	}
	if x.filled == min(x.slabs, x.collected+x.inFlight) {
		return moved, nil
	}
	if ready, err := x.slabIsRelayed(x.filled); !ready {
		return moved, err
	}
	if err := x.fill(x.filled); err != nil {
		return false, err
	}
	x.filled++
	x.progress[x.local].ready.Store(uint64(x.filled))
	return true, nil
}

// windowFor returns the window of one of the host's ranks, for copies to or from an operand of this rank.
func (x *Executor) windowFor(local int, operand offload.View) (offload.View, error) {
	if operand.OnDevice() && x.call.Relay == nil {
		return x.stage.PinnedWindow(local, offload.DeviceFor(x.call.Src, x.call.Dst))
	}
	return x.stage.Member(local).Window, nil
}

// fill copies a slab of each source that this rank stages to the ring of that source's rank, unless it is read where it is.
func (x *Executor) fill(slab int) (err error) {
	mine := x.stage.Member(x.local)
	if x.call.Src.Size() == 0 || mine.Src.Size() > 0 || x.readsOwnSource(slab) {
		return nil
	}
	for local := range x.stagedRanks(schedule.In) {
		ring := mine.Scratch
		if x.stage.Device() == nil {
			if ring, err = x.windowFor(local, x.call.Src); err != nil {
				return err
			}
		}
		if err := x.copyOperand(schedule.In, local, slab, func(r schedule.Ref) offload.View { return x.staged(ring, x.ringAt(slab), r, slab) }); err != nil {
			return err
		}
	}
	return nil
}

// collect copies a slab of each result that this rank stages to its destination, unless it is there already.
func (x *Executor) collect(slab int) (err error) {
	var window offload.View
	switch {
	case x.call.Dst.Size() == 0:
		return nil
	case x.stage.Device() != nil && x.stage.Member(x.local).Dst.Size() > 0:
		return nil
	case x.stage.Device() != nil:
		return x.copyOperand(schedule.Out, x.local, slab, func(r schedule.Ref) offload.View { return x.resultOnDevice(x.local, r, slab) })
	case x.short:
		window = x.stage.Result(true)
	default:
		if window, err = x.windowFor(slab%len(x.progress), x.call.Dst); err != nil {
			return err
		}
	}
	for local := range x.stagedRanks(schedule.Out) {
		if err := x.copyOperand(schedule.Out, local, slab, func(r schedule.Ref) offload.View { return x.resultOnHost(window, r, slab) }); err != nil {
			return err
		}
	}
	return nil
}

// copyOperand copies a slab of a source that this rank stages to where staged says, or one of a destination from there.
func (x *Executor) copyOperand(area schedule.Area, local, slab int, staged func(schedule.Ref) offload.View) (err error) {
	var stream *offload.SyncStream
	first, blocks := x.firstOf(area, local), x.schedule.Blocks[area]
	for i := range blocks {
		ref := schedule.Ref{Area: area, Index: first + i}
		dst, src := x.ownPart(ref, slab), staged(ref)
		if area == schedule.In {
			dst, src = src, dst
		}
		switch {
		case src.Size() == 0:
		case dst.OnDevice() || src.OnDevice():
			if stream, err = x.stage.Stream(); err == nil {
				err = stream.Copy(dst, src)
			}
			if err != nil {
				return err
			}
		case dst.Pointer() != src.Pointer():
			bypass := area == schedule.Out && x.call.Dst.Size() >= fold.BypassFrom && !x.call.InPlace && !x.call.Dst.OnDevice()
			offload.CopyOnHost(dst, src, bypass)
		}
	}
	if stream != nil {
		return stream.Wait()
	}
	return nil
}
