package intranode

import (
	"math"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/shmem"
)

// Enqueuer does the part of an enqueued collective among neighbours that needs the driver, on the caller's thread. If the
// ranks offer their operands, the last queues the kernels for all. If a rank makes the call in another form, that one
// launches them.
//
// One goroutine at a time may use it, also while the Runner runs.
type Enqueuer struct {
	publisher
	runner *Runner // only what never changes

	recorder
	kernels offload.Recording
}

// NewEnqueuer returns the enqueuer that goes with a runner.
func (r *Runner) NewEnqueuer() *Enqueuer {
	describe := func(slot *shmem.Slot, c *call.Call, d *offload.Device) {
		propose(slot, &r.cfg, c, d, costmodel.Costs{Host: math.Inf(1)})
		p := proposalIn(slot)
		p.enqueued, p.gpu = true, d.ID()
	}
	return &Enqueuer{publisher: newPublisher(&r.rounds, proposalSize(r.size), describe), runner: r}
}

// Publish tells the neighbours that this rank enqueues a call, whose Seq is set, and reports whether it has filled in
// an offer. The calls up to ended are over. After an error the caller must break the communicator.
func (q *Enqueuer) Publish(o *offload.Operation, c *call.Call, policy *offload.Policy, ended uint64, offer *Offer) (offered bool, err error) {
	if c.Type == nil || !q.runner.fits(c) || !q.runner.startsFit(c) {
		return false, nil // on all ranks
	}
	offered, err = q.publish(o, c, q.wantsToOffer(o.Device(), c, policy), ended, offer, func() error { return q.lead(o, offer) })
	if offered {
		offer.Call.Offer = q.rings.body(q.slots[q.rank])
	}
	return offered, err
}

// lead records the kernels for all ranks.
func (q *Enqueuer) lead(o *offload.Operation, offer *Offer) error {
	mine, leaders := proposalIn(q.slots[q.rank]), [...]int{q.rank}
	mine.inPlace = offer.Call.InPlace
	err := q.record(q.cfg, o.Device(), &offer.Call, q.slots, leaders[:], &q.kernels, func(_ int, loan offload.Loan) {
		offer.Loans = append(offer.Loans, loan)
	})
	if err == nil {
		err = o.ReserveLaunch()
	}
	offer.Kernels, mine.launched = &q.kernels, true
	return err
}
