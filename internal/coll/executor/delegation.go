package executor

import (
	"cmp"
	"context"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
)

// A rank whose stream is held cannot launch kernels as the slabs come. In a bound plan the kernels for its neighbours'
// operands are therefore queued beforehand, as part of its relay, and the schedule runs on the host.

// Delegates returns the places on the host of the ranks whose sources a rank stages under a merged schedule, and of those
// whose destinations it does. It reports whether any rank of the host stages for another.
func Delegates(c *call.Call, s *schedule.Schedule, rank int) (srcs, dsts []int, worthIt bool) {
	if len(s.Ranks()) == 1 || c.Count == 0 || c.Kind == coll.Alltoall {
		return nil, nil, false
	}
	local := s.Local[rank]
	for i := 0; i < s.RanksIn(local) && c.Src.Size() > 0; i++ {
		srcs = append(srcs, local+i)
	}
	var receivers []int
	for other := range s.Ranks() {
		worthIt = worthIt || s.RanksIn(other) > 1
		if s.SameResult && gets(c, s, other) || other == local && c.Dst.Size() > 0 {
			receivers = append(receivers, other)
		}
	}
	if len(receivers) > 0 && receivers[0] == local {
		dsts = receivers
	}
	return srcs, dsts, worthIt || len(receivers) > 1
}

// delegatedStaging is Staging for a call with a delegation.
func (x *layout) delegatedStaging(c *call.Call, s *schedule.Schedule, step int) *offload.Staging {
	d := c.Delegation
	if len(d.Srcs)+len(d.Dsts) == 0 {
		return nil
	}
	blocks := func(operands []offload.View, e extent) (all []offload.View) {
		for _, v := range operands {
			all = append(all, x.whole(v, e))
		}
		return all
	}
	staging := offload.NewGuardedStaging(step)
	for _, e := range x.own(s, schedule.In) {
		if len(d.Srcs) > 1 {
			staging.AddFolded(c.Kernel, blocks(d.Srcs, e))
		} else {
			staging.Add(offload.View{}, x.whole(ownOf(d.Srcs), e))
		}
	}
	for _, e := range x.own(s, schedule.Out) {
		staging.Add(x.whole(ownOf(d.Dsts), e), offload.View{})
		staging.Spread(blocks(d.Dsts[min(len(d.Dsts), 1):], e))
	}
	return staging
}

// ownOf returns the rank's own operand among those that it stages, or an empty one.
func ownOf(operands []offload.View) offload.View {
	if len(operands) == 0 {
		return offload.View{}
	}
	return operands[0]
}

// runDelegated runs the lanes while the rank's stream may access its neighbours' operands. All ranks of the host have
// come to the call, and none leaves it before this has returned.
func (x *Executor) runDelegated(ctx context.Context) error {
	if d := x.call.Delegation; len(d.Srcs) > 1 || len(d.Dsts) > 1 {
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
