package intranode

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// ErrOffered says that neighbours have enqueued a call and offered their operands, and that this rank has not. They cannot
// call the driver, so it must enqueue the call too, and then run it again. The communicator is not broken.
var ErrOffered = errors.New("a neighbour has enqueued it on a GPU, and this rank cannot")

// StageEnqueuer does the part of an enqueued collective across hosts that needs the driver, on the caller's thread. If the
// members of the board offer their operands, the stream of the last stages them all.
//
// One goroutine at a time may use it, also while the Stage is in a call.
type StageEnqueuer struct {
	publisher
	places []int           // 0, 1, 2 and so on, for all members
	idle   call.Delegation // that of a rank which does not lead
}

// NewEnqueuer returns the enqueuer that goes with a stage.
func (s *Stage) NewEnqueuer() *StageEnqueuer {
	describe := func(slot *shmem.Slot, c *call.Call, d *offload.Device) { gpuOfferIn(slot).set(&s.cfg, d, c) }
	none := make([]offload.View, s.size)
	return &StageEnqueuer{
		publisher: newPublisher(&s.rounds, int(unsafe.Sizeof(gpuOffer{})), describe),
		places:    firstIntegers(s.size),
		idle:      call.Delegation{Srcs: none, Dsts: none, Exposed: true},
	}
}

// Publish is Enqueuer.Publish for a call that is worth delegating. The call of the offer has a delegation. If that borrows,
// the rank leads, and the caller passes its device work to Offer.Stage.
func (q *StageEnqueuer) Publish(o *offload.Operation, c *call.Call, policy *offload.Policy, ended uint64, offer *Offer) (offered bool, err error) {
	q.cfg.Board.Bulletin(q.rank).EnqueuesFrom.CompareAndSwap(0, c.Seq)
	wants := q.wantsToOffer(o.Device(), c, policy) && q.allEnqueueBy(c.Seq)
	offered, err = q.publish(o, c, wants, ended, offer, func() (err error) {
		m := delegator{cfg: q.cfg, members: q.members, rank: q.rank, slots: q.slots, loans: offer.Loans}
		offer.Call.Delegation, err = m.delegation(o.Device(), &offer.Call, q.places, q.places)
		offer.Loans = m.loans
		return err
	})
	if offered && offer.Call.Delegation == nil {
		offer.Call.Delegation = &q.idle
	}
	return offered, err
}

// allEnqueueBy reports whether every member has enqueued a call up to this one. Until then a member is not made to use its
// device: its started calls run on a goroutine, which must not queue work behind the stream of its first enqueued one.
func (q *StageEnqueuer) allEnqueueBy(seq uint64) bool {
	return !slices.ContainsFunc(q.places, func(local int) bool {
		from := q.cfg.Board.Bulletin(local).EnqueuesFrom.Load()
		return from == 0 || from > seq
	})
}
