package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// enqueueOrRun enqueues a plan and waits for it, or makes a blocking call on the ranks that are listed.
func (r streamRank) enqueueOrRun(p *collective.Plan, blockers ...int) error {
	if slices.Contains(blockers, r.c.Rank()) {
		return p.Run(r.ctx)
	}
	return errors.Join(p.Enqueue(r.s), r.s.Sync(r.ctx))
}

// haveAllEnqueue returns once every rank has enqueued a call, from when on those of a host offer each other their operands.
func (r streamRank) haveAllEnqueue() {
	r.stillWorks()
	r.check(meet(r.ctx, r.c))
}

// apartAndEnqueued is apart and haveAllEnqueue. No rank is still in the latter when another breaks the communicator.
func (r streamRank) apartAndEnqueued() streamRank {
	other := r.apart()
	other.haveAllEnqueue()
	r.check(meet(r.ctx, r.c))
	return other
}

// inOrder has the ranks call f one after another, beginning with the given one.
func (r streamRank) inOrder(first int, f func()) {
	for i := range r.c.Size() {
		if (first+i)%r.c.Size() == r.c.Rank() {
			f()
		}
		r.check(meet(r.ctx, r.c))
	}
}

func TestEnqueueEveryCollectiveAcrossHosts(t *testing.T) {
	for _, hosts := range []string{"aab", "aba"} {
		onHosts(t, hosts, 4096, func(r streamRank) {
			r.haveAllEnqueue()
			onlyRank0 := []placer{r.onDevice, onHost, onHost}[r.c.Rank()]
			for _, c := range []struct {
				stretch  int
				place    placer
				blockers []int
			}{
				{1, r.onDevice, nil},
				{20_001, r.inPlace(ranktest.InPool), nil},
				{3001, r.inPlace(ranktest.InUnshared), []int{0}},
				{3001, onlyRank0, []int{1, 2}},
				{3001, onlyRank0, nil},
			} {
				r.check(eachLiteral(r.c, c.stretch, c.place, func(l literal, o operands) error {
					p, err := l.plan(o)
					return errors.Join(err, r.enqueueOrRun(p, c.blockers...))
				}))
			}
		})
	}
}

func TestTheLastRankOfAHostToEnqueueStagesAll(t *testing.T) {
	const n, ahead = 1000, 70 // more than the first ring of offers holds
	onHosts(t, "baaa", 0, func(r streamRank) {
		r.haveAllEnqueue()
		for last := 1; last < r.c.Size(); last++ {
			x, before := r.filled(n, 1), r.d.Stats()
			p, err := collective.PlanAllreduce(r.c, x, x, reduce.Max)
			r.inOrder(last+1, func() {
				for range ahead {
					r.check(err, p.Enqueue(r.s))
				}
			})
			r.check(r.s.Sync(r.ctx))
			after := r.d.Stats()
			got := [...]int64{after.ToHost - before.ToHost, after.ToDevice - before.ToDevice}
			want := map[int][2]int64{0: {ahead * 4 * n, ahead * 4 * n}, last: {2 * ahead * 4 * n, ahead * 4 * n}} // host a has two subtrees
			if got != want[r.c.Rank()] {
				r.check(fmt.Errorf("with rank %d last, it has copied %v bytes down and up, want %v", last, got, want[r.c.Rank()]))
			}
			r.finds(x, 1)
		}
	})
}

// Each rank of the host leads one reduce-scatter, so it stages results other than its own.
func TestAnEnqueuedAverageOfHalfFloatsAcrossHostsHasTheBitsOfOneOnTheHost(t *testing.T) {
	const block = 3001
	onHosts(t, "aabaa", 2048, func(r streamRank) {
		r.haveAllEnqueue()
		values := make([]reduce.BFloat16, r.c.Size()*block)
		for i := range values {
			values[i] = reduce.NewBFloat16(float32((i+1)*(r.c.Rank()+3)%1009) / 7)
		}
		want, got := make([]reduce.BFloat16, block), make([]reduce.BFloat16, block)
		setOffload(r.c, "host")
		r.check(collective.ReduceScatter(r.ctx, r.c, accel.Host(want), accel.Host(values), reduce.Avg))
		setOffload(r.c, "device")
		x, err := accel.Alloc[reduce.BFloat16](r.d, len(values))
		mine := x.Slice(r.c.Rank()*block, (r.c.Rank()+1)*block)
		p, planErr := collective.PlanReduceScatter(r.c, mine, x, reduce.Avg)
		for first := range r.c.Size() {
			r.check(err, planErr, accel.Copy(x, accel.Host(values)))
			r.inOrder(first, func() { r.check(p.Enqueue(r.s)) })
			r.check(r.s.Sync(r.ctx), accel.Copy(accel.Host(got), mine))
			if !slices.Equal(got, want) {
				r.check(fmt.Errorf("the results differ when rank %d is first", first))
			}
		}
	})
}

func TestNoHeldStreamAcrossHostsNeedsTheDriver(t *testing.T) {
	onHosts(t, "aab", 0, func(r streamRank) {
		r.haveAllEnqueue()
		const n = 600_000
		for _, blockers := range [][]int{nil, {0}, {1}} {
			x := r.filled(n, 0)
			p := r.planSum(x, x)
			r.behindALatePeer(func() func() {
				r.check(accel.Fill(x, 1))
				if slices.Contains(blockers, r.c.Rank()) {
					r.check(p.Run(r.ctx))
				} else {
					r.check(p.Enqueue(r.s))
				}
				return func() { r.finds(x, 3) }
			})
		}
	})
}

// Rank 1 starts its first call before it has enqueued anything, so a goroutine runs that. If rank 0 offered its operands, the
// goroutine would have to queue work behind the stream that waits for it.
func TestARankThatHasNotEnqueuedIsNotMadeToUseItsDevice(t *testing.T) {
	t.Setenv("GOMPI_EMU_QUEUES", "1")
	t.Setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1")
	onHosts(t, "aab", 0, func(r streamRank) {
		x, y := r.filled(100, 1), r.filled(100, 1)
		var request comm.Request
		r.inOrder(1, func() {
			if r.c.Rank() == 1 {
				var err error
				x = accel.Host(stretched([]int32{1}, 100))
				request, err = r.planSum(x, x).Start()
				r.check(err)
			} else {
				r.enqueueSum(x, x)
			}
			r.enqueueSum(y, y)
		})
		r.freeInTheDriver()
		if r.c.Rank() == 1 {
			r.check(request.Wait(r.ctx))
		}
		r.finds(x, 3)
		r.finds(y, 3)
	})
}

func TestACallThatHasJoinedTheOffersIsCompleteThoughItsDeviceCloses(t *testing.T) {
	needSharedMemory(t)
	jobOnHosts("aab", 0).Spawn(t, func(ctx context.Context, c *comm.Comm) error {
		d, err := emu.Open(0)
		if err != nil {
			return err
		}
		r := streamRank{ctx: ctx, c: c, d: d}.newStream()
		r.check(meet(ctx, c))
		r.haveAllEnqueue()
		const n = 1 << 20
		if c.Rank() != 1 {
			x := r.filled(n, 1)
			if c.Rank() == 2 { // it comes once rank 1 is closing its device
				_, err = comm.Recv(ctx, c, ints{}, 1, 0)
				time.Sleep(lateness)
			}
			r.enqueueSum(x, x)
			r.finds(x, 3)
			return errors.Join(err, d.Close())
		}
		x, closed, before := accel.Host(stretched([]int32{1}, n)), make(chan error), d.Stats().Kernels
		go func() {
			for d.Stats().Kernels == before { // until it has queued the work of its host
				time.Sleep(time.Millisecond)
			}
			closed <- errors.Join(comm.Send(ctx, c, ints{}, 2, 0), d.Close())
		}()
		r.check(r.planSum(x, x).Run(ctx), holds(x, stretched([]int32{3}, n)...))
		return <-closed
	})
}

func TestCallsThatAreOfferedAcrossHostsAndDifferAreAMismatch(t *testing.T) {
	onHosts(t, "baa", 0, func(r streamRank) {
		for _, blocks := range []bool{false, true} {
			doomed, x := r.apartAndEnqueued(), r.filled(1000-r.c.Rank()/2*2, 1)
			p := doomed.planSum(x, x)
			r.inOrder(0, func() {
				if r.c.Rank() < 2 || !blocks {
					r.check(p.Enqueue(doomed.s))
				}
			})
			err := doomed.s.Close()
			if r.c.Rank() == 2 && blocks {
				err = p.Run(r.ctx)
			}
			r.check(ranktest.Says(err, comm.ErrMismatch, "rank 2 passed 998", "rank 1 passed 1000"))
			r.finds(x, 1)
		}
	})
}

// Rank 0 has queued the kernels for rank 1, and waits for rank 2, which never comes.
func TestACallThatHasJoinedTheOffersEndsWithItsContext(t *testing.T) {
	onHosts(t, "aab", 0, func(r streamRank) {
		doomed, x := r.apartAndEnqueued(), r.filled(1000, 7)
		r.check(meet(r.ctx, r.c))
		switch r.c.Rank() {
		case 0:
			ctx, cancel := context.WithTimeout(r.ctx, 4*lateness)
			defer cancel()
			r.check(holdBack(r.ctx, r.c), ranktest.Says(doomed.planSum(x, x).Run(ctx), context.DeadlineExceeded))
		case 1:
			doomed.enqueueSum(x, x)
			r.check(letGo(r.ctx, r.c), ranktest.Says(doomed.s.Close(), nil, "rank 0"))
		}
		r.check(meet(r.ctx, r.c))
		if r.c.Rank() == 1 {
			r.finds(x, 7)
		}
	})
}

// The leader has queued the work that writes its neighbours' destinations when rank 3 gives up. In a broadcast from the leader
// and in a reduction to a neighbour, it has no destination of its own.
func TestTheLeaderOfAFailedCallLeavesItsNeighboursAlone(t *testing.T) {
	onHosts(t, "aaab", 0, func(r streamRank) {
		for leader := range 2 {
			for _, plan := range []func(c *comm.Comm, x ints) (*collective.Plan, error){
				func(c *comm.Comm, x ints) (*collective.Plan, error) {
					return collective.PlanAllreduce(c, x, x, reduce.Sum)
				},
				func(c *comm.Comm, x ints) (*collective.Plan, error) { return collective.PlanBcast(c, x, leader) },
				func(c *comm.Comm, x ints) (*collective.Plan, error) {
					return collective.PlanReduce(c, x, x, reduce.Sum, 1-leader)
				},
			} {
				doomed, x := r.apartAndEnqueued(), r.filled(1000, int32(7+r.c.Rank()))
				p, err := plan(doomed.c, x)
				r.inOrder(leader+1, func() {
					if r.c.Rank() < 3 {
						r.check(err, p.Enqueue(doomed.s))
					}
				})
				if r.c.Rank() == 3 {
					r.check(doomed.c.Close(), doomed.s.Close())
				} else {
					r.check(blames(doomed.s.Close(), 3))
				}
				r.check(meet(r.ctx, r.c))
				if r.c.Rank() != leader {
					r.finds(x, int32(7+r.c.Rank()))
				}
			}
		}
	})
}

// Rank 2 has queued the device work of its host, and dies while that waits for rank 0.
func TestADeadLeaderReleasesTheStreamsOfItsNeighbours(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		withOneKilled(t, jobOnHosts("baa", 0), withStream(open, ranktest.First, func(r streamRank) {
			r.haveAllEnqueue()
			x := r.filled(1<<20, 1)
			r.inOrder(0, func() {
				if r.c.Rank() > 0 {
					r.enqueueSum(x, x)
				}
			})
			switch r.c.Rank() {
			case 0:
				_, err := comm.Recv(r.ctx, r.c, ints{}, 2, 0)
				r.check(blames(err, 2))
			case 1:
				r.freeInTheDriver()
				r.check(blames(r.s.Close(), 2))
			case 2:
				time.Sleep(4 * lateness)
				die()
			}
		}))
	})
}

func TestEnqueueAcrossHostsWithAGPUForEachRank(t *testing.T) {
	needSharedMemory(t)
	const n = 100_000
	for links, vectors := range map[string]int64{"all": 1, "none": 2} {
		t.Run(links, func(t *testing.T) {
			t.Setenv("GOMPI_EMU_LINKS", links)
			jobOnHosts("aabb", 0).Spawn(t, withStream(emu.Open, ranktest.Own, func(r streamRank) {
				host, err := r.c.SplitByHost(r.ctx)
				setOffload(host, "host")
				x := r.filled(n, 1)
				p := r.planSum(x, x)
				r.check(err, r.enqueueOrRun(p), meet(r.ctx, r.c)) // each rank finds out that it reaches its neighbour
				if work := r.workOfHost(host, func() error { return r.enqueueOrRun(p) }); work[1] != vectors*4*n || work[2] != work[1] {
					r.check(fmt.Errorf("the host has copied %v bytes down and up, want %d vectors", work[1:], vectors))
				}
				r.finds(x, 16)
			}))
		})
	}
}
