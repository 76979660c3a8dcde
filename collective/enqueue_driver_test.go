package collective_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

var addInGo = reduce.Func("add", func(dst, x, y []int32) {
	for i := range dst {
		dst[i] = x[i] + y[i]
	}
})

// lateness is long enough for a rank to get into the driver before its peer makes the call.
const lateness = 15 * time.Millisecond

// behindALatePeer has each rank in turn be late. Both queue some work, and then make a call that keeps all other
// threads out of the driver until their streams are released.
func (r streamRank) behindALatePeer(queue func() (check func())) {
	for late := range 2 {
		r.check(meet(r.ctx, r.c))
		if r.c.Rank() == late {
			time.Sleep(lateness)
		}
		check := queue()
		r.freeInTheDriver()
		check()
	}
}

func TestNoHeldStreamNeedsTheDriver(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		const n = 600_000
		pinned, pinnedErr := accel.AllocPinned[int32](r.d, n)
		managed, err := accel.AllocManaged[int32](r.d, n)
		r.check(pinnedErr, err)
		device, pageable, result := r.filled(n, 0), accel.Host(make([]int32, n)), accel.Host(make([]int32, n))
		for _, c := range []struct {
			offload string
			op      reduce.Op
			x       [2]ints // by rank
		}{
			{"device", reduce.Sum, [...]ints{device, device}},
			{"auto", reduce.Max, [...]ints{managed, device}},
			{"host", reduce.Sum, [...]ints{device, device}},
			{"device", addInGo, [...]ints{device, device}},
			{"device", reduce.Sum, [...]ints{device, pageable}},
			{"device", reduce.Sum, [...]ints{pinned, pageable}},
		} {
			setOffload(r.c, c.offload)
			x, want := c.x[r.c.Rank()], int32(6)
			if c.op == reduce.Max {
				want = 3
			}
			for _, bind := range []bool{false, true} {
				p, err := collective.PlanAllreduce(r.c, x, x, c.op)
				r.check(err)
				if bind {
					r.check(p.Bind(r.ctx))
				}
				r.behindALatePeer(func() func() {
					r.check(accel.FillAsync(r.s, x, 3), p.Enqueue(r.s), accel.CopyAsync(r.s, result, x))
					return func() { r.finds(result, want) }
				})
				r.check(p.Close())
			}
		}
	}, driver.DeviceWaits)
}

// The peer's blocking call lends its device memory, or launches for both.
func TestAHeldStreamNeedsNoDriverForAPeerThatBlocks(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		const n = 300_000
		for _, src := range []ints{r.filled(2*n, 5), accel.Host(stretched([]int32{5}, 2*n))} {
			dst := r.filled(2*n, 0)
			if r.c.Rank() == 1 {
				src = r.filled(2*n, 5)
			}
			p, err := collective.PlanAlltoall(r.c, dst, src)
			r.check(err)
			r.inTurn(0, func() { r.check(p.Enqueue(r.s)) }, func() {
				time.Sleep(lateness)
				r.check(p.Run(r.ctx))
			})
			r.freeInTheDriver()
			r.finds(dst, 5)
		}
	})
}

func TestAHeldStreamNeedsNoDriverForAnEarlierStart(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		r.stillWorks()
		x := r.filled(100_000, 0)
		for _, p := range []*collective.Plan{r.planSum(x, x), r.boundSum(x, x)} {
			r.behindALatePeer(func() func() {
				r.check(accel.Fill(x, 1))
				request, err := p.Start()
				r.check(err, p.Enqueue(r.s))
				return func() {
					r.check(request.Wait(r.ctx))
					r.finds(x, 4)
				}
			})
		}
	})
}

func TestAHeldStreamNeedsNoDriverForAnEarlierStartOnTheHost(t *testing.T) {
	amongNeighbours(t, 2, func(r streamRank) {
		r.stillWorks()
		x, y := r.filled(100, 1), r.filled(100, 1)
		var request comm.Request
		r.inTurn(0, func() { r.enqueueSum(x, x) }, func() {
			var err error
			x = accel.Host(stretched([]int32{1}, 100))
			request, err = r.planSum(x, x).Start()
			r.check(err)
		})
		r.enqueueSum(y, y)
		r.freeInTheDriver()
		if r.c.Rank() == 1 {
			r.check(request.Wait(r.ctx))
		}
		r.finds(x, 2)
		r.finds(y, 2)
	})
}

func TestEnqueueWithAHostBlockThatIsLongerThanThoseOnTheDevice(t *testing.T) {
	onStreams(t, 3, func(r streamRank) {
		counts := []int{10, 4 << 20, 10}
		dst := accel.Host(make([]int32, 4<<20+20))
		p, err := collective.PlanAllgatherv(r.c, dst, r.filled(counts[r.c.Rank()], 7), counts)
		r.check(err, p.Enqueue(r.s))
		r.finds(dst, 7)
	})
}

func TestAFirstLaunchBehindACollective(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, withStream(emu.Open, ranktest.First, func(r streamRank) {
			x := r.filled(1000, 2)
			time.Sleep(time.Duration(r.c.Rank()) * lateness)
			r.enqueueSum(x, x)
			var elems []int32
			r.check(emu.Launch(r.s, func() {
				for i := range elems {
					elems[i]++
				}
			}, emu.Slice(&elems, x)))
			r.finds(x, 5)
		}))
	})
}

// The stream's device cannot reach the operands, and one of those cannot reach the other.
func TestNoHeldStreamNeedsTheDriverOfAnotherDevice(t *testing.T) {
	t.Setenv("GOMPI_EMU_LINKS", "none")
	ranktest.Job{Ranks: 2}.Spawn(t, withStream(emu.Open, ranktest.First, func(r streamRank) {
		var others [2]streamRank
		for i := range others {
			var err error
			others[i] = r
			others[i].d, err = emu.Open(1 + i)
			r.check(err)
		}
		src, dst, near := others[0].filled(1000, 0), others[1].filled(1000, 0), r.filled(1000, 0)
		r.behindALatePeer(func() func() {
			r.check(accel.FillAsync(r.s, src, 4))
			r.enqueueSum(dst, src)
			r.check(accel.ReduceAsync(r.s, reduce.Sum, src, dst, src), accel.CopyAsync(r.s, near, src))
			others[0].freeInTheDriver()
			others[1].freeInTheDriver()
			return func() { r.finds(near, 12) }
		})
		r.check(r.s.Close(), others[0].d.Close(), others[1].d.Close())
	}))
}

func TestManyStreamsOnOneHardwareQueue(t *testing.T) {
	t.Setenv("GOMPI_EMU_QUEUES", "1")
	t.Setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1")
	onStreams(t, 2, func(r streamRank) {
		var lanes []streamRank
		var xs []ints
		var plans []*collective.Plan
		for i := range 6 {
			lane, x := r.apart(), r.filled(50_000, 0)
			p := lane.planSum(x, x)
			if i%2 == 1 {
				r.check(p.Bind(r.ctx))
			}
			lanes, xs, plans = append(lanes, lane), append(xs, x), append(plans, p)
		}
		for range 3 {
			for i, lane := range lanes {
				r.check(accel.FillAsync(lane.s, xs[i], 1), plans[i].Enqueue(lane.s), accel.ReduceAsync(lane.s, reduce.Sum, xs[i], xs[i], xs[i]))
			}
		}
		for i, lane := range lanes {
			lane.finds(xs[i], 4)
		}
	})
}

func (r streamRank) inPlace(where ranktest.Place) placer {
	return func(values []int32) (ints, error) {
		o, err := ranktest.Memory{Device: r.d}.Operand(r.ctx, r.c, where, 0, make([]byte, 4*len(values)))
		if err != nil {
			return ints{}, err
		}
		x, err := accel.View[int32](o.Buffer)
		return x, errors.Join(err, accel.Copy(x, accel.Host(values)))
	}
}

// onTheDevice carries out a call, and returns an error if any byte of it has passed through the host.
func (r streamRank) onTheDevice(call func() error) error {
	before := r.d.Stats()
	if err := call(); err != nil {
		return err
	}
	if after := r.d.Stats(); after.ToHost != before.ToHost || after.ToDevice != before.ToDevice {
		return fmt.Errorf("the device's counters went from %+v to %+v", before, after)
	}
	return nil
}

func TestEnqueueAmongNeighboursStaysOnTheDevice(t *testing.T) {
	amongNeighbours(t, 3, func(r streamRank) {
		for _, where := range []ranktest.Place{ranktest.InPool, ranktest.InUnshared} {
			for _, blocker := range []int{-1, 1} {
				r.check(eachLiteral(r.c, 1000, r.inPlace(where), func(l literal, o operands) error {
					p, err := l.plan(o)
					return errors.Join(err, r.onTheDevice(func() error {
						if r.c.Rank() == blocker {
							return p.Run(r.ctx)
						}
						return errors.Join(p.Enqueue(r.s), r.s.Sync(r.ctx))
					}))
				}))
			}
		}
	})
}

func TestTheLastRankToEnqueueLaunches(t *testing.T) {
	amongNeighbours(t, 2, func(r streamRank) {
		for first := range 2 {
			const ahead = 150 // more than the first ring of offers holds
			x, before := r.filled(1000, 0), r.d.Stats().Kernels
			queue := func() {
				for range ahead {
					r.enqueueSum(x, x)
				}
			}
			r.inTurn(first, queue, queue)
			r.check(r.s.Sync(r.ctx))
			if got, want := r.d.Stats().Kernels-before, int64(ahead*(first^r.c.Rank())); got != want {
				r.check(fmt.Errorf("after rank %d was first, it has launched %d kernels, want %d", first, got, want))
			}
		}
	})
}

func TestEnqueueAcrossHostsHoldsLittlePinnedMemory(t *testing.T) {
	onStreamsOver(t, transports[1:], 2, func(r streamRank) {
		x := r.filled(12<<20, 1)
		r.enqueueSum(x, x)
		r.check(r.s.Sync(r.ctx))
		if held := r.d.Stats().StagingHeld; held > 26<<20 {
			r.check(fmt.Errorf("%d bytes of slabs for an operand of 48 MiB", held))
		}
		r.finds(x, 2)
	})
}

func TestEnqueueOnOneRank(t *testing.T) {
	amongNeighbours(t, 1, func(r streamRank) {
		for _, bind := range []bool{false, true} {
			for _, op := range []reduce.Op{reduce.Sum, addInGo} {
				src, dst := r.filled(3<<20, 7), r.filled(3<<20, 0)
				p, err := collective.PlanAllreduce(r.c, dst, src, op)
				r.check(err)
				if bind {
					r.check(p.Bind(r.ctx))
				}
				if err := r.onTheDevice(func() error { return errors.Join(p.Enqueue(r.s), r.s.Sync(r.ctx)) }); (err == nil) != (op == reduce.Sum) {
					r.check(fmt.Errorf("with %v, being on the device gives %w", op, err))
				}
				r.finds(dst, 7)
			}
		}
	})
}
