package executor

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
)

// A rank whose stream is held cannot launch kernels as the slabs come. The kernels for its neighbours' operands are therefore
// queued beforehand, as part of its relay, and the schedule runs on the host.

// WorthDelegating reports whether a call needs fewer copies under a merged schedule if ranks stage each other's operands. The
// answer is the same on all ranks of the host.
func WorthDelegating(c *call.Call, s *schedule.Schedule) bool {
	if len(s.Ranks()) == 1 || c.Count == 0 || c.Kind == coll.Alltoall {
		return false
	}
	receivers := 0
	for local := range s.Ranks() {
		if s.SameResult && gets(c, s, local) {
			receivers++
		}
	}
	return receivers > 1 || slices.ContainsFunc(s.Merged, func(ranks int) bool { return ranks > 1 })
}

// Delegates returns the places on the host of the ranks whose sources a rank stages in a bound plan, and of those whose
// destinations it does. The first rank of each subtree folds its sources, and the first rank that gets a result copies it to
// the others that get the same. So each GPU's bus carries a share.
func Delegates(c *call.Call, s *schedule.Schedule, rank int) (srcs, dsts []int) {
	local := s.Local[rank]
	for i := 0; i < s.RanksIn(local) && c.Src.Size() > 0; i++ {
		srcs = append(srcs, local+i)
	}
	var receivers []int
	for other := range s.Ranks() {
		if s.SameResult && gets(c, s, other) || other == local && c.Dst.Size() > 0 {
			receivers = append(receivers, other)
		}
	}
	if len(receivers) > 0 && receivers[0] == local {
		dsts = receivers
	}
	return srcs, dsts
}

// delegated returns the places on the host from first to end-1, from whose operands a rank stages the blocks that one of the
// host's ranks has in an area. Those are the sources of its subtree, or the destinations of its result. The range is empty for
// blocks that the rank does not stage.
func (x *layout) delegated(d *call.Delegation, area schedule.Area, local int) (first, end int) {
	s := x.schedule
	switch {
	case area == schedule.In && d.Srcs[local].Size() > 0:
		return local, local + s.RanksIn(local)
	case area == schedule.Out && s.SameResult && local == 0 && cmp.Or(d.Dsts...).Size() > 0:
		return 0, len(d.Dsts)
	case area == schedule.Out && !s.SameResult && d.Dsts[local].Size() > 0:
		return local, local + 1
	}
	return 0, 0
}

// countDelegated returns for how many of the host's ranks a rank stages blocks of an area.
func (x *layout) countDelegated(d *call.Delegation, area schedule.Area) (ranks int) {
	for local := range x.schedule.Ranks() {
		if first, end := x.delegated(d, area, local); first < end {
			ranks++
		}
	}
	return ranks
}

// addDelegated completes the Staging of a call with a delegation.
func (x *layout) addDelegated(staging *offload.Staging, c *call.Call) *offload.Staging {
	d := c.Delegation
	if cmp.Or(d.Srcs...).Size()+cmp.Or(d.Dsts...).Size() == 0 {
		return nil
	}
	for area, operands := range [...][]offload.View{schedule.In: d.Srcs, schedule.Out: d.Dsts} {
		for i, e := range x.extents[area] {
			ref := schedule.Ref{Area: schedule.Area(area), Index: i}
			owner, _ := x.schedule.Locate(ref)
			first, end := x.delegated(d, ref.Area, owner)
			var own offload.View // the engine may copy it without a kernel
			var blocks []offload.View
			for local := first; local < end; local++ {
				block := x.whole(operands[local], ref.Area, e)
				if local == x.local && (ref.Area == schedule.Out || end == first+1) {
					own = block
				} else if block.Size() > 0 {
					blocks = append(blocks, block)
				}
			}
			switch {
			case ref.Area == schedule.Out:
				staging.AddDestinations(own, blocks)
			case len(blocks) > 0:
				staging.AddSources(c.Kernel, blocks)
			default:
				staging.Add(offload.View{}, own)
			}
		}
	}
	return staging
}

// stages reports whether this rank is the one that stages the blocks that one of the host's ranks has in an area.
func (x *Executor) stages(area schedule.Area, local int) bool {
	if d := x.call.Delegation; d != nil {
		first, end := x.delegated(d, area, local)
		return first < end
	}
	return local == x.local
}

// stagedRanks yields the places on the host for which stages is true.
func (x *Executor) stagedRanks(area schedule.Area) iter.Seq[int] {
	return func(yield func(int) bool) {
		for local := range x.schedule.Ranks() {
			if x.stages(area, local) && !yield(local) {
				return
			}
		}
	}
}

// runDelegated runs the lanes while the rank's stream may access its neighbours' operands. All ranks of the host have
// come to the call, and none leaves it before this has returned.
func (x *Executor) runDelegated(ctx context.Context) error {
	if x.call.Delegation.Borrows {
		if err := x.stage.Acquire(); err != nil {
			return err
		}
		defer x.stage.Release()
	}
	x.call.Relay.Begin()
	err := x.run(ctx)
	if err == nil {
		err = x.stage.CheckMemory()
	}
	if err != nil {
		err = x.comm.Fail(err) // first, so that the peers need not wait for the device
	}
	return cmp.Or(err, x.call.Relay.End(err != nil))
}
