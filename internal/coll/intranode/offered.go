package intranode

import (
	"context"
	"errors"
	"math"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/shmem"
)

var (
	errNoDevice = errors.New("another rank has enqueued it on a GPU, and this one has closed its device")
	errUnmapped = errors.New("a rank has enqueued it on a GPU, and the one that launches its kernels cannot map all operands")
)

// withOffers runs a call for which some ranks have offered their operands. They cannot call the driver, so there is no
// other route.
// Cost: two rounds, and one more if a rank stages an operand.
func (r *Runner) withOffers(ctx context.Context, c *call.Call) (Path, error) {
	r.side, r.exposed = offload.DeviceSide, true
	slot := r.board.NextSlot()
	var d *offload.Device
	if c.Offer != nil {
		copy(unsafe.Slice((*byte)(slot.Body()), min(len(c.Offer), r.board.SlotSize())), c.Offer)
	} else if d = r.cfg.Probes.DeviceFor(c); d != nil {
		propose(slot, &r.cfg, c, d, costmodel.Costs{Host: math.Inf(1)})
	} else {
		return OneGPU, errNoDevice
	}
	if agreed, err := r.round(ctx, c); !agreed {
		return OneGPU.interrupted(err)
	}
	if slices.ContainsFunc(r.board.Slots(), func(s *shmem.Slot) bool { return !proposalIn(s).enqueued }) {
		path, _, err := r.launch(ctx, c, d)
		if path == Declined && err == nil {
			err = errUnmapped
		}
		return OneGPU, err
	}
	if proposalIn(slot).launched {
		if err := r.letKernelsRun(c); err != nil {
			return OneGPU, err
		}
	}
	return OneGPU, r.laterRound(ctx, c)
}

// letKernelsRun releases this rank's stream for the kernels that it has queued, and waits for them.
func (r *Runner) letKernelsRun(c *call.Call) error {
	lease := r.board.Lease()
	if !lease.Acquire(shmem.BoardLease) {
		return r.cfg.Comm.Err() // a broken board is what revokes a lease
	}
	defer lease.Release()
	return c.Relay.Launch()
}
