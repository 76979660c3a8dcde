package intranode

import (
	"context"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
)

// Bind maps, for all runs of a call, the sources of some members and the destinations of others, by their places on the
// board. It returns nil, on all members, unless each has its operands in device memory that the others can map, and can
// run the operator there. The caller returns the loans. An error has broken the communicator.
// Cost: two rounds.
func (s *Stage) Bind(ctx context.Context, c *call.Call, policy *offload.Policy, srcs, dsts []int) (*call.Delegation, []offload.Loan, error) {
	s.call = c
	d, all, err := s.bind(ctx, policy, srcs, dsts)
	s.call = nil
	if err != nil {
		err = s.cfg.Comm.Fail(err)
	}
	if all != 0 || err != nil {
		s.unmap()
		return nil, nil, err
	}
	loans := s.loans
	s.loans = nil
	return d, loans, nil
}

func (s *Stage) bind(ctx context.Context, policy *offload.Policy, srcs, dsts []int) (_ *call.Delegation, all outcome, err error) {
	c, offer := s.call, gpuOfferIn(s.board.NextSlot())
	device := offload.DeviceFor(c.Src, c.Dst)
	s.firstRound, s.mode, s.side, *offer = true, onHost, offload.HostSide, gpuOffer{}
	if c.OnDevice() && c.CanRunOn(device, policy) {
		offer.gpu, offer.backend = identify(device)
		offer.src.set(s.cfg.Exporter, device, c.Src)
		offer.dst.set(s.cfg.Exporter, device, c.Dst)
		if !offer.src.staged && !offer.dst.staged {
			s.mode = onGPUs
		}
	}
	if agreed, err := s.round(ctx, c); !agreed || s.mode != onGPUs {
		return nil, failed, err
	}
	var own outcome
	mapAll := func(locals []int, mine offload.View, of func(*gpuOffer) *export) (views []offload.View) {
		for _, local := range locals {
			theirs := gpuOfferIn(s.board.Slots()[local])
			e := of(theirs)
			switch {
			case local == s.rank:
				views = append(views, mine)
			case theirs.backend != offer.backend:
				own = failed
			case own == 0:
				loan, err := borrow(&s.cfg, device, s.members[local], &e.ref, e.size)
				if own = s.outcomeOf(err); own == 0 {
					loan.Keep()
					s.loans, views = append(s.loans, loan), append(views, loan.View)
				}
			}
		}
		return views
	}
	d := &call.Delegation{
		Srcs:    mapAll(srcs, c.Src, func(o *gpuOffer) *export { return &o.src }),
		Dsts:    mapAll(dsts, c.Dst, func(o *gpuOffer) *export { return &o.dst }),
		Exposed: len(srcs) == 0 && c.Src.Size() > 0 || len(dsts) == 0 && c.Dst.Size() > 0,
	}
	all, err = s.outcomeRound(ctx, c, own)
	return d, all, err
}
