package intranode

import (
	"context"
	"math"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/shmem"
)

// gpuOffer is a slot's body in the mode onGPUs.
type gpuOffer struct {
	window            shmem.Extent
	gpu               driver.UUID
	backend           uint32
	src, dst, scratch export
}

func gpuOfferIn(s *shmem.Slot) *gpuOffer { return (*gpuOffer)(s.Body()) }

// set describes the operands of a call, and leaves the rest empty.
func (o *gpuOffer) set(cfg *Config, d *offload.Device, c *call.Call) {
	*o = gpuOffer{}
	o.gpu, o.backend = identify(d)
	o.src.set(cfg, d, c, c.Src)
	o.dst.set(cfg, d, c, c.Dst)
}

// OfferDevice has the GPUs do the work, and reports false if this rank's cannot. An operand that the other members
// cannot map is staged in scratch memory, which then has the given size.
func (s *Stage) OfferDevice(policy *offload.Policy, scratch int) bool {
	c := s.call
	if !c.OnDevice() || c.Relay != nil || c.HostOnly {
		return false
	}
	d := offload.DeviceFor(c.Src, c.Dst)
	if !s.cfg.Imports.Shares(d) || !c.CanRunOn(d, policy) {
		return false
	}
	if c.Kernel != nil { // as on one host, operands that are all on devices stay there
		m := d.DescribeRank(c.Kernel, c.Dst, c.Src, costmodel.Board, s.size)
		if policy.Decide(m, costmodel.Costs{Host: math.Inf(1), Device: policy.Estimate(d, m).Device}) == offload.HostSide {
			return false
		}
	}
	mine, offer := s.resetOwn(), gpuOfferIn(s.board.NextSlot())
	offer.set(&s.cfg, d, c)
	offer.window = s.window.extent
	if !offer.src.staged {
		mine.Src = c.Src
	}
	if !offer.dst.staged {
		mine.Dst = c.Dst
	}
	if (offer.src.staged || offer.dst.staged) && s.outcomeOf(s.offerScratch(&offer.scratch, scratch)) != 0 {
		return false
	}
	s.firstRound, s.mode, s.side, s.device, s.exposed = true, onGPUs, offload.DeviceSide, d, true
	return true
}

func (s *Stage) offerScratch(e *export, size int) error {
	stream, err := s.Stream()
	if err != nil {
		return err
	}
	mine := &s.all[s.rank]
	if mine.Scratch, err = stream.Scratch(offload.DeviceScratch, size); err != nil {
		return err
	}
	e.set(&s.cfg, stream.Device(), s.call, mine.Scratch)
	if e.staged {
		return errScratch
	}
	return nil
}

// agreeOnGPUs makes the first member on each GPU its leader, and has the leaders among the folders map all operands.
func (s *Stage) agreeOnGPUs(ctx context.Context, folders int) (agreed bool, err error) {
	slots := s.board.Slots()
	var own outcome
	for local, slot := range slots {
		m, offer := &s.all[local], gpuOfferIn(slot)
		if local != s.rank {
			*m = Member{}
		}
		for m.Folder = 0; gpuOfferIn(slots[m.Folder]).gpu != offer.gpu; {
			m.Folder++
		}
		if offer.backend != gpuOfferIn(slots[0]).backend {
			own = failed
		}
		if local != s.rank && s.window.bytes != nil {
			if err := s.mapWindow(m, offer.window); err != nil {
				return false, err
			}
		}
	}
	if own == 0 && s.rank < folders && s.all[s.rank].Folder == s.rank {
		own = s.outcomeOf(s.borrowAll())
	}
	all, err := s.outcomeRound(ctx, s.call, own)
	if all != 0 {
		s.unmap()
	}
	return all == 0 && err == nil, err
}

func (s *Stage) borrowAll() (err error) {
	for local, slot := range s.board.Slots() {
		take := func(e *export) offload.View {
			if e.size == 0 || e.staged || err != nil {
				return offload.View{}
			}
			var loan offload.Loan
			if loan, err = e.borrow(&s.cfg, s.device, s.members[local]); err == nil {
				s.loans = append(s.loans, loan)
			}
			return loan.View
		}
		if local != s.rank {
			m, offer := &s.all[local], gpuOfferIn(slot)
			m.Src, m.Dst, m.Scratch = take(&offer.src), take(&offer.dst), take(&offer.scratch)
		}
	}
	return err
}
