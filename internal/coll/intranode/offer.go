package intranode

import (
	"cmp"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
)

// Offer is a rank's operands of an enqueued call, where its neighbours can map them.
type Offer struct {
	// Call has the operands that kernels use. They are from the pool where the caller's cannot be exported.
	Call call.Call
	// Kernels is not nil if the rank launches them for all. It is valid until the Enqueuer's next use.
	Kernels *offload.Recording
	// Loans are what its device accesses of the neighbours' operands.
	Loans []offload.Loan

	stand   standIns
	staging *offload.Staging // not nil if the rank stages the operands of all, in a call that spans hosts
}

// Stage has the rank stage the operands of all, and allocates what the stream needs for that. After an error the caller must
// break the communicator, and the offer is not queued.
func (offer *Offer) Stage(o *offload.Operation, staging *offload.Staging) error {
	offer.staging = staging
	err := o.Reserve(staging)
	if err != nil {
		offer.stand.free(o)
	}
	return err
}

// ReturnLoans returns the loans, once the call has ended.
func (offer *Offer) ReturnLoans() {
	for i := range offer.Loans {
		offer.Loans[i].Return()
	}
}

// HasStandIns reports whether the stream copies the source to a stand-in, and the destination from one.
func (offer *Offer) HasStandIns() (src, dst bool) {
	return offer.stand.src.Size() > 0, offer.stand.dst.Size() > 0
}

// Queue queues the device's part of an offered call, with the host function that runs it. f is called even after a
// failure, and the offer is not used after that.
func (offer *Offer) Queue(o *offload.Operation, c *call.Call, f offload.HostFunc) (err error) {
	stand, kernels, staging := offer.stand, offer.Kernels, offer.staging
	offer.stand = standIns{}
	defer stand.free(o)
	if stand.src.Size() > 0 {
		err = o.Copy(stand.src, c.Src)
	}
	if kernels != nil {
		err = cmp.Or(err, o.CallAndLaunch(f, kernels))
	} else {
		err = cmp.Or(err, o.Call(f, staging))
	}
	if stand.dst.Size() > 0 && err == nil {
		err = o.Copy(c.Dst, stand.dst)
	}
	return err
}
