package collective_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

var streamLengths = []int{3, 300_000}

func TestEnqueueEveryCollective(t *testing.T) {
	onStreams(t, 3, func(r streamRank) {
		for _, place := range []placer{r.onDevice, onHost} {
			for _, stretch := range []int{1, 20_001} {
				r.check(eachLiteral(r.c, stretch, place, func(l literal, o operands) error {
					p, err := l.plan(o)
					return errors.Join(err, p.Enqueue(r.s), r.s.Sync(r.ctx))
				}))
			}
		}
	})
}

func TestEnqueueIsOrderedWithTheStream(t *testing.T) {
	var dawdled atomic.Bool
	slowly := reduce.Func("slowly", func(dst, x, y []int32) {
		if !dawdled.Swap(true) {
			time.Sleep(30 * time.Millisecond)
		}
		for i := range dst {
			dst[i] = x[i] + y[i]
		}
	})
	onStreams(t, 2, func(r streamRank) {
		for _, n := range streamLengths {
			part, x, sum, consumed := r.filled(n, int32(1+r.c.Rank())), r.filled(n, -1), r.filled(n, -1), r.filled(n, 100)
			dawdled.Store(false)
			r.check(accel.ReduceAsync(r.s, slowly, x, part, part))
			r.enqueueSum(sum, x)
			r.check(accel.FillAsync(r.s, x, -1), accel.ReduceAsync(r.s, reduce.Sum, consumed, consumed, sum))
			r.finds(consumed, 106)
		}
	})
}

func TestEnqueueReturnsWhileAPeerIsLate(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		after, err := r.d.NewEvent()
		r.check(err)
		for first, n := range streamLengths {
			x := r.filled(n, 4)
			r.inTurn(first, func() {
				r.enqueueSum(x, x)
				r.check(r.s.Record(after))
				time.Sleep(20 * time.Millisecond)
				r.check(notOver(after.Test()))
			}, func() { r.check(collective.Allreduce(r.ctx, r.c, x, x, reduce.Sum)) })
			r.finds(x, 8)
		}
	})
}

func TestEnqueueFixesTheOrder(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		x, started := r.filled(1000, 1), accel.Host([]int32{5, 5})
		var request comm.Request
		queue := func() {
			r.enqueueSum(x, x)
			var err error
			request, err = startSum(r.c, started)
			r.check(err)
			r.enqueueSum(x, x)
		}
		r.inTurn(0, queue, queue)
		r.check(expect(r.ctx, r.c, reduce.Sum, 3, 7, 14), request.Wait(r.ctx), holds(started, 10, 10))
		r.finds(x, 4)
	})
}

// Each collective takes the previous one's result, which another stream or the host has yet to copy.
func TestEnqueuedCollectivesOnDifferentStreamsFollowEachOther(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		other := r.newStream()
		for _, x := range []ints{r.filled(300_000, 1), r.managed(300_000, 1)} {
			queue := func() {
				r.enqueueSum(x, x)
				other.enqueueSum(x, x)
				r.enqueueSum(x, x)
			}
			r.inTurn(0, queue, queue)
			r.check(collective.Allreduce(r.ctx, r.c, x, x, reduce.Sum))
			r.finds(x, 16)
		}
	})
}

func TestEnqueueKeepsMemoryThatIsFreedInFlight(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		for _, alloc := range []func(int, int32) ints{r.pooled, r.filled} {
			for first, n := range streamLengths {
				x, want := alloc(n, 20), int32(40)
				r.inTurn(first, func() {
					r.enqueueSum(x, x)
					r.check(accel.FreeAsync(r.s, x))
					x, want = r.pooled(n, 7), 7
				}, func() { r.enqueueSum(x, x) })
				r.check(r.s.Sync(r.ctx), collective.Barrier(r.ctx, r.c))
				r.finds(x, want)
			}
		}
	})
}

func TestEnqueueOnPoolMemoryAtInteriorOffsets(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		for _, n := range streamLengths {
			for turn := range 4 { // each rank has dst, and src, in the pool with each choice of the other's
				dst, src := r.pooled, r.filled
				if turn>>r.c.Rank()&1 == 1 {
					dst, src = src, dst
				}
				to, from := dst(n+8, -1), src(n+8, 3)
				r.enqueueSum(to.Slice(5, 5+n), from.Slice(3, 3+n))
				r.finds(to.Slice(5, 5+n), 6)
				r.finds(to.Slice(0, 5), -1)
				r.finds(to.Slice(5+n, n+8), -1)
				r.finds(from, 3)
			}
		}
	})
}

func TestEnqueueThousandsWithNoWaitBetween(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		runs := 10_000
		if testing.Short() {
			runs = 300
		} else if r.d.Info().Backend == "emu" {
			runs = 2_100 // it is slow, and this is still more than a process can have callbacks
		}
		// Rank 1 gains one in each run, so every run counts.
		x := r.filled(4, 1)
		p, err := collective.PlanReduce(r.c, x, x, reduce.Sum, 1)
		for range runs {
			r.check(err, p.Enqueue(r.s))
		}
		r.finds(x, int32(1+runs*r.c.Rank()))
	})
}

func TestEnqueueOnManyStreams(t *testing.T) {
	for _, name := range []string{"one communicator", "a communicator each, in opposite orders"} {
		t.Run(name, func(t *testing.T) {
			onStreams(t, 2, func(r streamRank) {
				streams := 40 // more than any device has hardware queues
				if name != "one communicator" {
					streams = 2
				}
				lanes, x := make([]streamRank, streams), make([]ints, streams)
				apart := name != "one communicator"
				for i := range lanes {
					var err error
					lanes[i], x[i] = r, r.filled(100+i, int32(i))
					if lanes[i].s, err = r.d.NewStream(); apart && err == nil {
						lanes[i].c, err = r.c.Dup(r.ctx)
					}
					r.check(err)
				}
				queue := func() {
					for i := range lanes {
						if apart && r.c.Rank() == 1 {
							i = streams - 1 - i
						}
						lanes[i].enqueueSum(x[i], x[i])
					}
				}
				r.inTurn(0, queue, queue)
				for i, lane := range lanes {
					lane.finds(x[i], int32(2*i))
				}
			})
		})
	}
}

func TestEnqueueWhileAPeerFreesWhatItHadLent(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		for first := range 2 {
			lent, x := r.filled(1<<20, 1), r.filled(1<<20, 3)
			r.enqueueSum(lent, lent)
			r.finds(lent, 2)
			r.inTurn(first, func() { r.enqueueSum(x, x) }, func() {
				r.check(lent.Free())
				lent = r.filled(1<<20, 2) // which may well have the same address
				r.enqueueSum(x, x)
			})
			r.enqueueSum(lent, lent)
			r.finds(x, 6)
			r.finds(lent, 4)
		}
	})
}
