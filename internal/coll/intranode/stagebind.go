package intranode

import (
	"context"
	"slices"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/shmem"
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
	if c.OnDevice() && device.Has(driver.Guards) && c.CanRunOn(device, policy) {
		offer.set(&s.cfg, device, c)
		if !offer.src.staged && !offer.dst.staged {
			s.mode = onGPUs
		}
	}
	if agreed, err := s.round(ctx, c); !agreed || s.mode != onGPUs {
		return nil, failed, err
	}
	var d *call.Delegation
	own, slots := failed, s.board.Slots()
	if !slices.ContainsFunc(slots, func(theirs *shmem.Slot) bool { return gpuOfferIn(theirs).backend != offer.backend }) {
		m := delegator{cfg: &s.cfg, members: s.members, rank: s.rank, slots: slots}
		d, err = m.delegation(device, c, srcs, dsts)
		s.loans, own = m.loans, s.outcomeOf(err)
	}
	all, err = s.outcomeRound(ctx, c, own)
	return d, all, err
}
