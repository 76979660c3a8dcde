package collective_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// inEveryForm runs a bound plan in each form that the device has, each rank beginning with another.
func (r streamRank) inEveryForm(p *collective.Plan) (err error) {
	forms := []func() error{
		func() error { return p.Run(r.ctx) },
		func() error { return startAndWait(r.ctx, p) },
		func() error { return errors.Join(p.Enqueue(r.s), r.s.Sync(r.ctx)) },
	}
	if hasGraphs(r.d) {
		g := r.capture(func() error { return p.Enqueue(r.s) })
		defer func() { err = errors.Join(err, g.Close()) }()
		forms = append(forms, func() error { return errors.Join(g.Launch(r.s), r.s.Sync(r.ctx)) })
	}
	for i := range forms {
		err = errors.Join(err, forms[(i+r.c.Rank())%len(forms)]())
	}
	return err
}

// bindEach binds every literal, and has run carry it out.
func (r streamRank) bindEach(stretch int, place placer, run func(*collective.Plan) error) {
	r.check(eachLiteral(r.c, stretch, place, func(l literal, o operands) error {
		p, err := l.plan(o)
		r.check(err, p.Bind(r.ctx), p.Bind(r.ctx))
		return errors.Join(run(p), p.Close())
	}))
}

func TestEveryBoundCollectiveInEveryForm(t *testing.T) {
	onStreams(t, 3, func(r streamRank) {
		mixed := []placer{r.onDevice, onHost, r.inPlace(ranktest.InPinned)}[r.c.Rank()]
		r.bindEach(1, r.onDevice, r.inEveryForm)
		r.bindEach(70_001, r.onDevice, r.inEveryForm)
		r.bindEach(1000, mixed, r.inEveryForm)
	})
}

// withoutTheHost runs a bound plan in every form. A stream that has ever had host work keeps pinned memory for it.
func (r streamRank) withoutTheHost(p *collective.Plan) error {
	r = r.newStream()
	before := r.d.Stats().StagingHeld
	err := r.onTheDevice(func() error { return r.inEveryForm(p) })
	if held := r.d.Stats().StagingHeld - before; err == nil && held > 0 {
		err = fmt.Errorf("its stream has had host work, and holds %d bytes for that", held)
	}
	return errors.Join(err, r.s.Close())
}

// onlyOnDevices leaves out the barrier, which has no operands and so no device.
func (r streamRank) onlyOnDevices(where ranktest.Place) {
	r.check(eachLiteral(r.c, 1001, r.inPlace(where), func(l literal, o operands) error {
		if strings.EqualFold(l.name, "barrier") {
			return nil
		}
		p, err := l.plan(o)
		r.check(err, p.Bind(r.ctx))
		return errors.Join(r.withoutTheHost(p), p.Close())
	}))
}

func TestABoundPlanAmongNeighboursIsDeviceWorkAlone(t *testing.T) {
	amongNeighbours(t, 3, func(r streamRank) {
		for _, where := range []ranktest.Place{ranktest.InDevice, ranktest.InPool, ranktest.InManaged} {
			r.onlyOnDevices(where)
		}
		x := r.filled(1<<20, 1)
		p, before := r.boundSum(x, x), r.d.Stats().Kernels
		r.check(p.Enqueue(r.s))
		r.finds(x, 3)
		if kernels, route := r.d.Stats().Kernels-before, r.c.LastRoute(); kernels != 1 || route.Operator != "device" {
			r.check(fmt.Errorf("a run has %d kernels, and the route %v", kernels, route))
		}
	})
}

func TestBoundPlansOnSeveralGPUs(t *testing.T) {
	needSharedMemory(t)
	for name, pick := range map[string]func(int) int{"one each": ranktest.Own, "one shared": func(rank int) int { return rank % 2 }} {
		for _, links := range []string{"all", "none"} {
			t.Run(name+" with links "+links, func(t *testing.T) {
				t.Setenv("GOMPI_EMU_LINKS", links)
				ranktest.Job{Ranks: 3, Config: comm.Config{Offload: "device"}}.Spawn(t, withStream(emu.Open, pick, func(r streamRank) {
					if links == "none" {
						r.bindEach(1001, r.onDevice, r.inEveryForm)
						return
					}
					r.onlyOnDevices(ranktest.InDevice)
					r.onlyOnDevices(ranktest.InUnshared)
					// Each rank finds out in its first call that it reaches the others.
					x := r.filled(1000, 1)
					r.enqueueSum(x, x)
					r.finds(x, 3)
					r.check(r.onTheDevice(func() error { return errors.Join(r.planSum(x, x).Enqueue(r.s), r.s.Sync(r.ctx)) }))
					r.finds(x, 9)
				}))
			})
		}
	}
}

func TestBoundPlansRunInAnyOrder(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		const plans = 3
		var all [plans]*collective.Plan
		var lanes [plans]streamRank
		var xs [plans]ints
		for i := range all {
			xs[i], lanes[i] = r.filled(1000, int32(i)), r.newStream()
			all[i] = r.boundSum(xs[i], xs[i])
		}
		inOrder := func(do func(i int)) {
			for i := range all {
				do(i + r.c.Rank()*(plans-1-2*i))
			}
		}
		inOrder(func(i int) { r.check(all[i].Enqueue(lanes[i].s)) })
		r.check(collective.Barrier(r.ctx, r.c)) // an unbound collective does not wait for them
		var requests []comm.Request
		inOrder(func(i int) { r.check(lanes[i].s.Sync(r.ctx)) })
		inOrder(func(i int) {
			request, err := all[i].Start()
			r.check(err)
			requests = append(requests, request)
		})
		r.check(comm.WaitAll(r.ctx, requests...))
		var running sync.WaitGroup
		inOrder(func(i int) { running.Go(func() { r.check(all[i].Run(r.ctx)) }) })
		running.Wait()
		for i, x := range xs {
			r.finds(x, int32(8*i))
		}
	})
}

func TestRunsOfABoundPlanFollowEachOther(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		for _, x := range []ints{r.filled(50_000, 1), r.managed(50_000, 1)} {
			p, other := r.boundSum(x, x), r.newStream()
			g := r.capture(func() error { return errors.Join(p.Enqueue(r.s), p.Enqueue(r.s)) })
			var request comm.Request
			queue := func() {
				r.check(p.Enqueue(r.s), p.Enqueue(other.s), g.Launch(r.s), g.Launch(other.s), p.Enqueue(r.s))
				var err error
				request, err = p.Start()
				r.check(err, p.Enqueue(other.s))
			}
			r.inTurn(0, queue, queue)
			r.check(p.Run(r.ctx), request.Wait(r.ctx), holds(x, stretched([]int32{1 << 10}, x.Len())...), g.Close())
		}
	}, driver.Capture)
}

func (r streamRank) managed(n int, value int32) ints {
	if !opaque.Unwrap(r.d).Has(driver.Managed) {
		return r.filled(n, value)
	}
	x, err := accel.AllocManaged[int32](r.d, n)
	r.check(err, accel.Fill(x, value))
	return x
}

func TestBindChecksThePlansOnce(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		x := func(n int) ints { return accel.Host(make([]int32, n)) }
		for says, plan := range map[string]func(c *comm.Comm) (*collective.Plan, error){
			"passed 9 elements": func(c *comm.Comm) (*collective.Plan, error) { return collective.PlanBcast(c, x(8+c.Rank()/2), 0) },
			"passed root 1":     func(c *comm.Comm) (*collective.Plan, error) { return collective.PlanBcast(c, x(8), c.Rank()/2) },
			"passed 5 elements": func(c *comm.Comm) (*collective.Plan, error) {
				return collective.PlanGatherv(c, x(3), x(1+c.Rank()/2*4), []int{1, 1, 1}, 0)
			},
		} {
			ranktest.Run(t, 3, cfg, func(ctx context.Context, c *comm.Comm) error {
				p, err := plan(c)
				return errors.Join(err, ranktest.Says(p.Bind(ctx), comm.ErrMismatch, "bind on world", says), ranktest.Says(c.Err(), comm.ErrBroken))
			})
		}
		ranktest.Run(t, 2, cfg, func(ctx context.Context, c *comm.Comm) error {
			p, err := collective.PlanBarrier(c)
			call := []func(context.Context) error{p.Bind, p.Run}[c.Rank()]
			return errors.Join(err, ranktest.Says(call(ctx), comm.ErrMismatch, "called bind"))
		})
	})
}

// rootAndItsFirstChild has two ranks finish a bound broadcast, and close it, before the third begins.
func rootAndItsFirstChild(ctx context.Context, c *comm.Comm, x ints) error {
	p, err := collective.PlanBcast(c, x, 0)
	if err := errors.Join(err, p.Bind(ctx)); err != nil {
		return err
	}
	run := func() error { return errors.Join(p.Run(ctx), holds(x, 1, 1), p.Close()) }
	switch c.Rank() {
	case 1:
		return errors.Join(run(), comm.Send(ctx, c, ints{}, 2, 0))
	case 2:
		_, err = comm.Recv(ctx, c, ints{}, 1, 0)
	}
	return errors.Join(err, run())
}

func TestABoundBroadcastNeedNotWaitForAllRanks(t *testing.T) {
	t.Run("tcp", func(t *testing.T) {
		ranktest.Run(t, 3, comm.Config{Transport: "tcp"}, func(ctx context.Context, c *comm.Comm) error {
			return rootAndItsFirstChild(ctx, c, accel.Host(stretched([]int32{int32(1 + c.Rank())}, 2)))
		})
	})
	t.Run("a GPU each", func(t *testing.T) {
		needSharedMemory(t)
		t.Setenv("GOMPI_EMU_LINKS", "all")
		ranktest.Job{Ranks: 3}.Spawn(t, withStream(emu.Open, ranktest.Own, func(r streamRank) {
			r.check(rootAndItsFirstChild(r.ctx, r.c, r.filled(2, int32(1+r.c.Rank()))))
		}))
	})
}

// lineWriter passes on each record of a logger.
type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	select {
	case w <- string(line):
	default:
	}
	return len(line), nil
}

func TestABoundPlanThatOneRankRunsIsAStall(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		cfg.Stall, cfg.Offload = 100*time.Millisecond, "device"
		lines := make(lineWriter, 8)
		logTo := func(_ int, r *ranktest.Rank) {
			r.Logger = slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{Level: slog.LevelWarn}))
		}
		ranktest.Job{Ranks: 2, Config: cfg, Adjust: logTo}.Run(t, withStream(emu.Open, ranktest.First, func(r streamRank) {
			x := r.filled(10, 1)
			p := r.boundSum(x, x)
			if r.c.Rank() == 1 {
				report := errors.New(<-lines)
				if err := ranktest.Says(report, nil, "allreduce", "on world/plan1", "10 int32, Sum", `missing="rank 1"`, "is in its own code"); err != nil {
					t.Error(err)
				}
			}
			r.check(p.Enqueue(r.s))
			r.finds(x, 2)
		}))
	})
}

func TestClosingABoundPlan(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		x := r.filled(1000, 1)
		p := r.boundSum(x, x)
		g := r.capture(func() error { return p.Enqueue(r.s) })
		queue := func() { r.check(p.Enqueue(r.s), g.Launch(r.s), p.Close()) }
		r.inTurn(0, queue, queue)
		r.check(ranktest.Says(p.Enqueue(r.s), comm.ErrClosed), ranktest.Says(g.Launch(r.s), nil, "plan is closed"))
		r.finds(x, 4)

		// A rank that goes on alone is told who has left.
		doomed := r.apart()
		p = doomed.boundSum(x, x)
		r.inTurn(0, func() { r.check(p.Close()) }, func() {
			r.check(ranktest.Says(p.Run(r.ctx), comm.ErrPeerLost, "rank 0 has closed"))
		})
		r.stillWorks()
	}, driver.Capture)
}

// Neither the plan nor the peer's mapping of the buffer keeps the memory.
func TestFreeingABufferOfABoundPlan(t *testing.T) {
	needSharedMemory(t)
	ranktest.Job{Ranks: 2}.Spawn(t, withStream(emu.Open, ranktest.First, func(r streamRank) {
		const n = 1 << 20
		x := r.filled(n, 1)
		p := r.boundSum(x, x)
		r.check(p.Run(r.ctx))
		if r.c.Rank() == 0 {
			before, err := r.d.FreeMemory()
			r.check(err, x.Free(), ranktest.Says(p.Run(r.ctx), accel.ErrFreed))
			for free := before; free < before+4*n; time.Sleep(time.Millisecond) {
				free, err = r.d.FreeMemory()
				r.check(err)
			}
		}
		r.check(meet(r.ctx, r.c), expect(r.ctx, r.c, reduce.Sum, 1, 1, 2))
	}))
}
