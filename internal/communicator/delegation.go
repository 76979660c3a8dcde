package communicator

import (
	"context"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/coll/executor"
	"github.com/gompirun/gompi/internal/offload"
)

// mappedOperands is the device memory of neighbours that a bound plan which spans hosts keeps mapped.
//
// Invariant: kernels access it only in a run that all ranks of the host have come to and none has left. So once one of
// them has closed the plan, it may be unmapped whatever is still queued.
type mappedOperands struct {
	loans    []offload.Loan // the slice does not change after Bind
	returned sync.Once
}

func (m *mappedOperands) unmap() {
	m.returned.Do(func() {
		for i := range m.loans {
			m.loans[i].Return()
		}
	})
}

// delegate has some ranks of this host stage the device operands of the others, if they can and it saves copies. Each
// host decides that for itself, since its messages stay the same. The plan's communicator has a turn.
func (b *boundPlan) delegate(ctx context.Context) (err error) {
	c, args := b.own, b.plan.call
	if c.stage == nil {
		return nil
	}
	args.Seq = c.issued.Load()
	steps, pipeline := c.enqueuer.scheduleOf(c, &args, true)
	if !executor.WorthDelegating(&args, steps) {
		return nil
	}
	srcs, dsts := executor.Delegates(&args, steps, c.Rank())
	if args.Delegation, b.mapped.loans, err = c.stage.Bind(ctx, &args, c.policy, srcs, dsts); args.Delegation != nil {
		b.plan.call.Delegation = args.Delegation
		b.plan.staging = executor.Staging(&args, steps, c.Rank(), pipeline.Slab)
	}
	return err
}

// delegates reports whether the plan's runs need a stream, in whichever form they are made.
func (p *Plan) delegates() bool { return p.call.Delegation != nil }

// unmapIfOver unmaps the neighbours' operands once one of them has closed the plan, which it does before it frees them,
// or once the plan can have no more runs.
// The caller holds a reference on the plan's communicator.
func (b *boundPlan) unmapIfOver() {
	if c := b.own; slices.ContainsFunc(c.onBoard, c.hasLeft) || c.Cause() != nil && !c.Activity().Running {
		b.mapped.unmap()
	}
}
