package collective_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// apart returns the rank with a new communicator and a new stream.
func (r streamRank) apart() streamRank {
	c, dupErr := r.c.Dup(r.ctx)
	s, err := r.d.NewStream()
	r.check(dupErr, err)
	return streamRank{r.ctx, c, r.d, s}
}

// stillWorks checks the rank's device, stream and communicator.
func (r streamRank) stillWorks() {
	x := r.filled(100, 2)
	r.enqueueSum(x, x)
	r.finds(x, int32(2*r.c.Size()))
}

func TestEnqueuedMismatchFailsTheStream(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		doomed, x, sum := r.apart(), r.filled(1000-2*r.c.Rank(), 1), r.filled(1000-2*r.c.Rank(), 0)
		after, err := r.d.NewEvent()
		queue := func() {
			doomed.enqueueSum(sum, x)
			if r.c.Rank() == 0 {
				doomed.enqueueSum(sum, x)
				r.check(err, doomed.s.Record(after))
			}
		}
		r.inTurn(0, queue, queue)
		r.check(ranktest.Says(doomed.s.Sync(r.ctx), comm.ErrMismatch, "allreduce #1", "998", "1000"))
		if r.c.Rank() == 0 {
			r.check(ranktest.Says(after.Wait(r.ctx), comm.ErrMismatch, "allreduce #1"))
		}
		r.check(ranktest.Says(doomed.s.Close(), comm.ErrMismatch))
		r.finds(x, 1)
		r.stillWorks()
	})
}

func TestEnqueuedCollectiveEndsWhenACommunicatorCloses(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		for closer, want := range []error{comm.ErrClosed, comm.ErrPeerLost} {
			doomed, x := r.apart(), r.filled(1000, 1)
			r.inTurn(0, func() { doomed.enqueueSum(x, x) }, func() {})
			if r.c.Rank() == closer {
				r.check(doomed.c.Close())
			}
			if r.c.Rank() == 0 {
				r.check(ranktest.Says(doomed.s.Sync(r.ctx), want, "allreduce #1"), ranktest.Says(doomed.s.Close(), want))
			}
			r.stillWorks()
		}
	})
}

// The call has run on a stream of the communicator's own, which is still open when the rank closes its device.
func TestTheFailureOfAStartedCallIsNotReportedAgainByItsDevice(t *testing.T) {
	amongNeighbours(t, 2, func(r streamRank) {
		doomed, x := r.apart(), r.filled(1000+r.c.Rank(), 1)
		doomed.stillWorks()
		r.check(meet(r.ctx, r.c), ranktest.Says(startAndWait(r.ctx, doomed.planSum(x, x)), comm.ErrMismatch))
	})
}

func TestEnqueueThatIsRefusedTakesNoPlace(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		if r.c.Rank() == 0 {
			x := r.filled(10, 1)
			p, planErr := collective.PlanAllreduce(r.c, x, x, reduce.Sum)
			closed, err := r.d.NewStream()
			r.check(planErr, err, closed.Close(),
				ranktest.Says(p.Enqueue(closed), accel.ErrClosed, "allreduce"),
				x.Free(), ranktest.Says(p.Enqueue(r.s), accel.ErrFreed),
				p.Close(), ranktest.Says(p.Enqueue(r.s), comm.ErrClosed, "plan is closed"),
			)
		}
		r.stillWorks()
	})
}

func TestEnqueueOnAZeroStream(t *testing.T) {
	ranktest.Job{Ranks: 1}.Spawn(t, func(_ context.Context, c *comm.Comm) error {
		p, err := collective.PlanBarrier(c)
		return errors.Join(err, ranktest.Says(p.Enqueue(new(accel.Stream)), nil, "barrier", "stream"))
	})
}
