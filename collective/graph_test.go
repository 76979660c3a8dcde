package collective_test

import (
	"errors"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func TestAGraphOnTwoStreamsReplaysOnNewData(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		for _, n := range []int{3, 2_200_000} {
			x, one, sum, side := r.filled(n, 0), r.filled(n, 0), r.filled(n, 0), r.newStream()
			p := r.boundSum(sum, x)
			e, err := r.d.NewEvent()
			r.check(err)
			g := r.capture(func() error {
				return errors.Join(accel.FillAsync(r.s, one, 1), accel.ReduceAsync(r.s, reduce.Sum, x, x, one),
					r.s.Record(e), side.s.WaitEvent(e), p.Enqueue(side.s), side.s.Record(e), r.s.WaitEvent(e),
					accel.CopyAsync(r.s, x, sum))
			})
			r.finds(x, 0)
			r.check(g.Launch(r.s), g.Launch(r.s), g.Launch(side.s))
			side.finds(x, 14)
			r.check(g.Close(), p.Close())
		}
	}, driver.Capture)
}

// Every replay adds to a total, so one that went on before the result was there would leave a wrong one.
func TestReplaysOfRanksThatTakeTurnsToBeLate(t *testing.T) {
	amongNeighbours(t, 3, func(r streamRank) {
		const runsInGraph = 6
		launches := 10
		if r.d.Info().Backend != "emu" {
			launches = 300
		}
		for _, n := range []int{3, 20_000} {
			x, one, sum, total, spare := r.filled(n, 0), r.filled(n, 1), r.filled(n, 0), r.filled(n, 0), r.filled(50_000, 0)
			p := r.boundSum(sum, x)
			g := r.capture(func() (err error) {
				for run := range runsInGraph {
					if run/2 == r.c.Rank() {
						err = errors.Join(err, accel.FillAsync(r.s, spare, 1))
					}
					err = errors.Join(err, accel.ReduceAsync(r.s, reduce.Sum, x, x, one), p.Enqueue(r.s), accel.ReduceAsync(r.s, reduce.Sum, total, total, sum))
				}
				return err
			})
			for range launches {
				r.check(g.Launch(r.s))
			}
			runs := launches * runsInGraph
			r.finds(total, int32(r.c.Size()*runs*(runs+1)/2))
			r.check(g.Close(), p.Close())
		}
	})
}

// captureInTheDriver captures the rank's stream as another library would.
func (r streamRank) captureInTheDriver(queue func()) (g driver.Graph) {
	r.onDriver(driver.Stream.BeginCapture)
	queue()
	r.onDriver(func(s driver.Stream) (err error) {
		g, err = s.EndCapture()
		return err
	})
	return g
}

func TestAnotherLibraryCapturesABoundPlan(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		x, spare := r.filled(200_000, 1), r.filled(10, 0)
		p, unbound := r.boundSum(x, x), r.planSum(spare, spare)
		used := r.filled(10, 0)
		r.check(accel.FillAsync(r.s, used, 1))
		g := r.captureInTheDriver(func() {
			r.check(p.Enqueue(r.s), ranktest.Says(unbound.Enqueue(r.s), accel.ErrNotCapturable, "Bind"))
			// Other work neither notices the capture nor spoils it.
			r.check(startAndWait(r.ctx, unbound), used.Free())
		})
		r.behindALatePeer(func() func() {
			r.onDriver(func(s driver.Stream) error { return errors.Join(s.Launch(g), s.Launch(g)) })
			r.check(p.Enqueue(r.s))
			return func() { r.check(r.s.Sync(r.ctx)) }
		})
		r.finds(x, 64)
		r.check(g.Close(), p.Close())
	}, driver.Capture)
}

func TestWhatCannotBeCapturedIsRefused(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		x, side := r.filled(1000, 1), r.newStream()
		p := r.boundSum(x, x)
		barrier, err := collective.PlanBarrier(r.c)
		e, eventErr := r.d.NewEvent()
		r.check(err, eventErr)
		g := r.capture(func() error {
			refused := func(err error, why string) error { return ranktest.Says(err, accel.ErrNotCapturable, why) }
			return errors.Join(p.Enqueue(r.s),
				refused(barrier.Enqueue(r.s), "has not been bound"),
				refused(comm.Enqueue(r.s, comm.SendOp(r.c, x, 0, 0)), "a message"),
				r.s.Record(e), side.s.WaitEvent(e), refused(p.Enqueue(side.s), "two streams"))
		})
		r.check(g.Launch(r.s))
		r.finds(x, 2)
		r.stillWorks()
	}, driver.Capture)
}
