package intranode

import (
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// delegator maps the operands that a rank's stream stages for the other members of its board.
type delegator struct {
	cfg     *Config
	members []int
	rank    int
	slots   []*shmem.Slot  // each has a gpuOffer
	loans   []offload.Loan // the caller returns them, also after an error
}

// delegation maps the sources of some members and the destinations of others, by their places on the board.
func (m *delegator) delegation(device *offload.Device, c *call.Call, srcs, dsts []int) (_ *call.Delegation, err error) {
	d := new(call.Delegation)
	if d.Srcs, err = m.mapAll(device, srcs, c.Src, func(o *gpuOffer) *export { return &o.src }); err != nil {
		return nil, err
	}
	if d.Dsts, err = m.mapAll(device, dsts, c.Dst, func(o *gpuOffer) *export { return &o.dst }); err != nil {
		return nil, err
	}
	d.Borrows = len(m.loans) > 0
	d.Exposed = d.Srcs[m.rank].Size() < c.Src.Size() || d.Dsts[m.rank].Size() < c.Dst.Size()
	return d, nil
}

func (m *delegator) mapAll(device *offload.Device, locals []int, mine offload.View, of func(*gpuOffer) *export) ([]offload.View, error) {
	views := make([]offload.View, len(m.members))
	for _, local := range locals {
		switch e := of(gpuOfferIn(m.slots[local])); {
		case e.size == 0:
		case local == m.rank:
			views[local] = mine
		default:
			loan, err := e.borrow(m.cfg, device, m.members[local])
			if err != nil {
				return nil, err
			}
			loan.Keep()
			m.loans, views[local] = append(m.loans, loan), loan.View
		}
	}
	return views, nil
}
