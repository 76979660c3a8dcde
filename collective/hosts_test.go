package collective_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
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

func jobOnHosts(hosts string, slab int) ranktest.Job {
	return ranktest.Job{Ranks: len(hosts), Config: comm.Config{Offload: "device"}, Adjust: placed(hosts, slab)}
}

// onHosts runs body on each back end, with a process for each rank. A letter of hosts is the host of a rank.
func onHosts(t *testing.T, hosts string, slab int, body func(r streamRank)) {
	needSharedMemory(t)
	t.Run(hosts, func(t *testing.T) {
		ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
			jobOnHosts(hosts, slab).Spawn(t, withStream(open, ranktest.First, body))
		})
	})
}

// workOfHost returns how many of this host's processes launch kernels while run runs, and how many bytes they copy from the
// GPU and to it.
func (r streamRank) workOfHost(host *comm.Comm, run func() error) [3]int64 {
	before := r.d.Stats()
	r.check(run())
	after := r.d.Stats()
	work := [...]int64{min(after.Kernels-before.Kernels, 1), after.ToHost - before.ToHost, after.ToDevice - before.ToDevice}
	r.check(collective.Allreduce(r.ctx, host, accel.Host(work[:]), accel.Host(work[:]), reduce.Sum))
	return work
}

func TestOneProcessOfEachHostLaunchesAndAVectorCrossesTheBusOnce(t *testing.T) {
	const n = 1 << 20
	onHosts(t, "aaaabb", 0, func(r streamRank) {
		host, err := r.c.SplitByHost(r.ctx)
		r.check(err)
		setOffload(host, "host")
		src, dst := r.filled(n, int32(r.c.Rank())), r.filled(n, 0)
		plan, bound := r.planSum(dst, src), r.boundSum(dst, src)
		for _, form := range []struct {
			name string
			run  func() error
		}{
			{"blocking", func() error { return collective.Allreduce(r.ctx, r.c, dst, src, reduce.Sum) }},
			{"started", func() error { return startAndWait(r.ctx, plan) }},
			{"enqueued", func() error { return r.enqueueOrRun(plan) }},
			{"enqueued by some", func() error { return r.enqueueOrRun(plan, 0, 2, 5) }},
			{"bound and run", func() error { return bound.Run(r.ctx) }},
			{"bound and enqueued", func() error { return errors.Join(bound.Enqueue(r.s), r.s.Sync(r.ctx)) }},
			{"bound and captured", func() error {
				g := r.capture(func() error { return bound.Enqueue(r.s) })
				return errors.Join(g.Launch(r.s), r.s.Sync(r.ctx), g.Close())
			}},
		} {
			r.check(form.run(), accel.Fill(dst, 0)) // the first has the GPU measured, and shows that all ranks enqueue
			if work, want := r.workOfHost(host, form.run), [...]int64{1, 4 * n, 4 * n}; work != want || r.c.LastRoute().Operator != "device" {
				r.check(fmt.Errorf("%s, the processes that launch and the bytes down and up are %v, want %v", form.name, work, want))
			}
			r.finds(dst, 15)
		}
	})
}

func TestEveryBoundCollectiveInEveryFormAcrossHosts(t *testing.T) {
	for _, hosts := range []string{"aab", "abb"} {
		onHosts(t, hosts, 4096, func(r streamRank) {
			r.bindEach(1, r.onDevice, r.inEveryForm)
			r.bindEach(20_001, r.onDevice, r.inEveryForm)
		})
	}
}

// The partial results of these are wider than their elements, and the hosts have subtrees of four, two and one rank.
func TestABoundAverageOfHalfFloatsAcrossHostsHasTheBitsOfOneOnTheHost(t *testing.T) {
	onHosts(t, "aaaaaabab", 2048, func(r streamRank) {
		values := make([]reduce.BFloat16, 9*3001)
		for i := range values {
			values[i] = reduce.NewBFloat16(float32((i+1)*(r.c.Rank()+3)%1009) / 7)
		}
		want, got := slices.Clone(values), slices.Clone(values)
		x, err := accel.Alloc[reduce.BFloat16](r.d, len(values))
		r.check(err, accel.Copy(x, accel.Host(values)))
		p, err := collective.PlanAllreduce(r.c, x, x, reduce.Avg)
		r.check(err, p.Bind(r.ctx), p.Enqueue(r.s), r.s.Sync(r.ctx), accel.Copy(accel.Host(got), x))
		setOffload(r.c, "host")
		r.check(collective.Allreduce(r.ctx, r.c, accel.Host(want), accel.Host(want), reduce.Avg))
		if !slices.Equal(got, want) {
			r.check(errors.New("the results differ"))
		}
	})
}

func TestRunsOfABoundPlanAcrossHostsFollowEachOther(t *testing.T) {
	onHosts(t, "aabb", 16<<10, func(r streamRank) {
		x := r.filled(50_000, 1)
		p, other := r.boundSum(x, x), r.newStream()
		g := r.capture(func() error { return errors.Join(p.Enqueue(r.s), p.Enqueue(r.s)) })
		r.check(p.Enqueue(r.s), p.Enqueue(other.s), g.Launch(r.s), g.Launch(other.s))
		request, err := p.Start()
		r.check(err, p.Run(r.ctx), request.Wait(r.ctx), holds(x, stretched([]int32{1 << 16}, x.Len())...), g.Close())

		// Once another library has captured the plan, the runs that are started get their streams later.
		foreign := r.captureInTheDriver(func() { r.check(p.Enqueue(r.s)) })
		r.onDriver(func(s driver.Stream) error { return s.Launch(foreign) })
		r.finds(x, 1<<18)
		r.check(p.Run(r.ctx), holds(x, stretched([]int32{1 << 20}, x.Len())...), foreign.Close(), p.Close())
	})
}

func TestADeadPeerReleasesEveryHeldStreamOnEveryHost(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		for _, form := range streamForms {
			t.Run(form, func(t *testing.T) {
				t.Parallel()
				withOneKilled(t, jobOnHosts("aabb", 0), withStream(open, ranktest.First, func(r streamRank) { r.untilTheLastDies(form) }))
			})
		}
	}, driver.Capture)
}

// Rank 0 has queued the kernels that write rank 1's destination when rank 2 gives up.
func TestTheKernelsOfAFailedRunLeaveTheNeighboursAlone(t *testing.T) {
	onHosts(t, "aab", 0, func(r streamRank) {
		for _, form := range []string{"stream", "graph"} {
			doomed, x := r.apart(), r.filled(1000, 7)
			p := r.boundToFail(doomed, x)
			queue := func() error { return p.Enqueue(doomed.s) }
			if form == "graph" {
				g := doomed.capture(queue)
				queue = func() error { return errors.Join(g.Launch(doomed.s), g.Close()) }
			}
			if r.c.Rank() < 2 {
				r.check(queue())
			}
			r.check(meet(r.ctx, r.c))
			if r.c.Rank() == 2 {
				time.Sleep(lateness)
				r.check(doomed.c.Close(), doomed.s.Close())
			} else {
				r.check(blames(doomed.s.Sync(r.ctx), 2), ranktest.Says(doomed.s.Close(), comm.ErrPeerLost))
			}
			r.check(meet(r.ctx, r.c))
			if r.c.Rank() == 1 {
				r.finds(x, 7)
			}
		}
	})
}

// Rank 0 has mapped the buffer, and keeps its plan.
func TestFreeingABufferThatANeighbourStages(t *testing.T) {
	needSharedMemory(t)
	jobOnHosts("aab", 0).Spawn(t, withStream(emu.Open, ranktest.First, func(r streamRank) {
		const n = 1 << 20
		doomed, x := r.apart(), r.filled(n, 1)
		p := r.boundToFail(doomed, x)
		r.check(p.Run(r.ctx))
		if r.c.Rank() == 1 {
			before, err := r.d.FreeMemory()
			r.check(err, x.Free())
			for free := before; free < before+4*n; time.Sleep(time.Millisecond) {
				free, err = r.d.FreeMemory()
				r.check(err)
			}
		}
		r.check(meet(r.ctx, r.c))
		if err := p.Run(r.ctx); r.c.Rank() != 1 && (err == nil || !strings.Contains(err.Error(), "rank 1 has closed")) {
			r.check(fmt.Errorf("the next run gives %w", err))
		}
		r.check(meet(r.ctx, r.c))
	}))
}

// The second call pins its window while the driver keeps it waiting for the stream of the first, which needs a window too.
func TestAHeldStreamNeedsNoDriverForItsWindow(t *testing.T) {
	onHosts(t, "aab", 0, func(r streamRank) {
		const n = 600_000
		other, x, y, short := r.apart(), r.filled(n, 1), r.filled(n, 1), r.filled(10, 1)
		r.check(collective.Allreduce(r.ctx, other.c, short, short, addInGo), meet(r.ctx, r.c))
		done := make(chan error, 1)
		time.AfterFunc(lateness, func() { done <- collective.Allreduce(r.ctx, other.c, y, y, addInGo) })
		if r.c.Rank() == 2 {
			time.Sleep(4 * lateness)
		}
		r.enqueueSum(x, x)
		if r.c.Rank() == 0 {
			r.freeInTheDriver()
		}
		r.finds(x, 3)
		r.check(<-done)
		r.finds(y, 3)
	})
}

func TestABrokenPlanKeepsNoMemoryOfADeadNeighbourMapped(t *testing.T) {
	needSharedMemory(t)
	withOneKilled(t, jobOnHosts("baa", 0), withStream(emu.Open, ranktest.First, func(r streamRank) {
		x := r.filled(1000, 1)
		p := r.boundSum(x, x)
		r.check(p.Run(r.ctx), meet(r.ctx, r.c))
		if r.c.Rank() == 2 {
			time.Sleep(lateness)
			die()
		}
		r.check(blames(p.Run(r.ctx), 2))
		for inner(r.c).Env().Endpoint.Imports.Len() > 0 {
			time.Sleep(time.Millisecond)
		}
	}))
}
