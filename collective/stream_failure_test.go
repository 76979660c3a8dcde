package collective_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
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

// withOneKilled runs a job whose last rank calls die, and checks that all others finish.
func withOneKilled(t *testing.T, job ranktest.Job, body ranktest.Body) {
	t.Helper()
	for rank, o := range job.Outcomes(t, body) {
		if killed := rank == job.Ranks-1; killed != (o.Status == -1) || !killed && o.Status != 0 {
			t.Errorf("rank %d ended with status %d:\n%s", rank, o.Status, o.Output)
		}
	}
}

func die() {
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // a process may always signal itself
	select {}
}

// boundToFail returns once all ranks have bound a sum, so that its failure cannot reach one that is still in Bind.
func (r streamRank) boundToFail(doomed streamRank, x ints) *collective.Plan {
	p := doomed.boundSum(x, x)
	r.check(meet(r.ctx, r.c))
	return p
}

// blames returns an error unless err says that a member is lost.
func blames(err error, member int, words ...string) error {
	if e, ok := errors.AsType[*comm.Error](err); !ok || e.Rank != member {
		return fmt.Errorf("the error \"%w\" does not blame rank %d", err, member)
	}
	return ranktest.Says(err, comm.ErrPeerLost, words...)
}

// untilTheLastDies queues runs of which the last rank makes only the first few. Each is followed by a copy of the
// status word. The other ranks wait in the driver, which must not be needed to release them.
func (r streamRank) untilTheLastDies(form string) {
	const runs, good = 40, 5
	last, x := r.c.Size()-1, r.filled(1000, 0)
	status, err := r.s.Status()
	seen, seenErr := accel.Alloc[uint32](r.d, runs)
	goodRuns, eventErr := r.d.NewEvent()
	p := r.planSum(x, x)
	r.check(err, seenErr, eventErr)
	if form != "unbound" {
		r.check(p.Bind(r.ctx))
	}
	run := func() { r.check(p.Enqueue(r.s)) }
	switch form {
	case "graph":
		g := r.capture(func() error { return p.Enqueue(r.s) })
		run = func() { r.check(g.Launch(r.s)) }
	case "foreign graph":
		g := r.captureInTheDriver(run)
		defer func() { r.check(g.Close()) }()
		run = func() { r.onDriver(func(s driver.Stream) error { return s.Launch(g) }) }
	}
	for i := 0; i < runs && (i < good || r.c.Rank() != last); i++ {
		run()
		r.check(accel.CopyAsync(r.s, seen.Slice(i, i+1), status))
		if i == good-1 {
			r.check(r.s.Record(goodRuns))
		}
	}
	// A run that is over on the last rank can still fail on another, so all wait for theirs.
	r.check(goodRuns.Wait(r.ctx), goodRuns.Close(), meet(r.ctx, r.c))
	if r.c.Rank() == last {
		time.Sleep(lateness)
		die()
	}
	r.freeInTheDriver()
	asInts, err := accel.View[int32](seen)
	r.check(err, blames(r.s.Sync(r.ctx), last, "allreduce", fmt.Sprintf("rank %d has exited", last)),
		holds(asInts, append(make([]int32, good), stretched([]int32{1}, runs-good)...)...),
		ranktest.Says(r.c.Err(), comm.ErrPeerLost), ranktest.Says(r.s.Close(), comm.ErrPeerLost))
}

var streamForms = []string{"unbound", "bound", "graph", "foreign graph"}

func TestADeadPeerReleasesEveryHeldStream(t *testing.T) {
	inForms := func(t *testing.T, forms []string, needs ...driver.Capability) {
		ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
			onEach(t, transports, func(t *testing.T, cfg comm.Config) {
				cfg.Offload = "device"
				for _, form := range forms {
					t.Run(form, func(t *testing.T) {
						t.Parallel()
						withOneKilled(t, ranktest.Job{Ranks: 3, Config: cfg}, withStream(open, ranktest.First, func(r streamRank) { r.untilTheLastDies(form) }))
					})
				}
			})
		}, needs...)
	}
	t.Run("queued", func(t *testing.T) { inForms(t, streamForms[:2]) })
	t.Run("replayed", func(t *testing.T) { inForms(t, streamForms[2:], driver.Capture) })
}

// The rank is killed wherever it happens to be, which may be in its kernel. The others launch until they get an error.
func TestARankIsKilledAmidReplays(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		onEach(t, transports, func(t *testing.T, cfg comm.Config) {
			cfg.Offload = "device"
			withOneKilled(t, ranktest.Job{Ranks: 3, Config: cfg}, withStream(open, ranktest.First, func(r streamRank) {
				x := r.filled(10_000, 0)
				p := r.boundSum(x, x)
				g := r.capture(func() error { return errors.Join(accel.FillAsync(r.s, x, 1), p.Enqueue(r.s)) })
				r.check(g.Launch(r.s))
				r.finds(x, 3)
				r.check(meet(r.ctx, r.c))
				if r.c.Rank() == 2 {
					time.AfterFunc(lateness, die)
				}
				var err error
				for err == nil {
					for i := 0; i < 10_000 && err == nil; i++ {
						err = g.Launch(r.s)
					}
					err = cmp.Or(r.s.Sync(r.ctx), err)
				}
				r.check(blames(err, 2))
				_ = r.s.Close() // it has failed too, unless a launch was refused first
			}))
		})
	}, driver.Capture)
}

func TestADeadPeerOnAnotherGPUReleasesEveryHeldStream(t *testing.T) {
	needSharedMemory(t)
	t.Setenv("GOMPI_EMU_LINKS", "all")
	for _, form := range streamForms {
		t.Run(form, func(t *testing.T) {
			job := ranktest.Job{Ranks: 3, Config: comm.Config{Offload: "device"}}
			withOneKilled(t, job, withStream(emu.Open, ranktest.Own, func(r streamRank) { r.untilTheLastDies(form) }))
		})
	}
}

func TestAFailureThatCrossesCommunicatorsBlamesTheDeadRank(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		cfg.Offload = "device"
		for _, bind := range []bool{false, true} {
			t.Run(fmt.Sprint("bound ", bind), func(t *testing.T) {
				withOneKilled(t, ranktest.Job{Ranks: 4, Config: cfg}, withStream(emu.Open, ranktest.First, func(r streamRank) {
					me, x := r.c.Rank(), r.filled(4, 1)
					var plans []*collective.Plan
					for _, color := range []int{me / 2, me % 2} { // its row, and then its column
						c, err := r.c.Split(r.ctx, color, me)
						r.check(err)
						plans = append(plans, streamRank{c: c}.planSum(x, x))
						if bind {
							r.check(plans[len(plans)-1].Bind(r.ctx))
						}
					}
					if me != 3 {
						r.check(plans[0].Enqueue(r.s), plans[1].Enqueue(r.s))
					}
					r.check(meet(r.ctx, r.c))
					if me == 3 {
						time.Sleep(lateness)
						die()
					}
					// Rank 0 shares no communicator of these with the dead rank.
					r.check(blames(r.s.Sync(r.ctx), []int{-1, 1, 1}[me], "world rank 3"), ranktest.Says(r.s.Close(), comm.ErrPeerLost))
				}))
			})
		}
	})
}

// Rank 1 lives, and makes no call before rank 0 has been released.
func TestADeadPeerReleasesAStreamThatWaitsForAnother(t *testing.T) {
	needSharedMemory(t)
	for name, hold := range map[string]func(r streamRank){
		"after it has arrived": func(r streamRank) {
			x := r.filled(10, 1)
			p := r.boundSum(x, x)
			if r.c.Rank() != 1 {
				r.check(p.Enqueue(r.s))
			}
		},
		"in a group of two communicators": func(r streamRank) {
			pair, err := r.c.Split(r.ctx, r.c.Rank()/2, 0)
			r.check(err)
			if r.c.Rank() == 0 {
				r.check(comm.Enqueue(r.s, comm.RecvOp(r.c, r.filled(10, 0), 2, 0), comm.RecvOp(pair, r.filled(10, 0), 1, 0)))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withOneKilled(t, ranktest.Job{Ranks: 3, Config: comm.Config{Offload: "device"}}, withStream(emu.Open, ranktest.First, func(r streamRank) {
				living := r
				var err error
				living.c, err = r.c.Split(r.ctx, r.c.Rank()/2, 0)
				r.check(err)
				hold(r)
				r.check(meet(r.ctx, r.c))
				if r.c.Rank() == 2 {
					time.Sleep(lateness)
					die()
				}
				living.inTurn(0, func() { r.check(blames(r.s.Close(), 2)) }, func() {})
			}))
		})
	}
}

func TestAFailureSetsTheStatusOfEveryStreamInAGraph(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		doomed, joined, x := r.apart(), r.newStream(), r.filled(10, 1)
		p := r.boundToFail(doomed, x)
		status, statusErr := joined.s.Status()
		seen, seenErr := accel.Alloc[uint32](r.d, 1)
		e, err := r.d.NewEvent()
		r.check(statusErr, seenErr, err)
		g := doomed.capture(func() error {
			return errors.Join(p.Enqueue(doomed.s), doomed.s.Record(e), joined.s.WaitEvent(e),
				accel.CopyAsync(joined.s, seen, status), joined.s.Record(e), doomed.s.WaitEvent(e))
		})
		r.inTurn(0, func() { r.check(g.Launch(doomed.s)) }, func() { r.check(doomed.c.Close()) })
		if r.c.Rank() == 0 {
			asInts, err := accel.View[int32](seen)
			r.check(err, blames(doomed.s.Close(), 1), blames(joined.s.Close(), 1), holds(asInts, 1))
		}
	}, driver.Capture)
}

// Otherwise the peer would add up what the failed work has left in the buffer.
func TestAStreamThatFailsGivesNoPeerItsData(t *testing.T) {
	panics := reduce.Func("panics", func(_, _, _ []int32) {
		time.Sleep(lateness)
		panic("no")
	})
	onStreams(t, 2, func(r streamRank) {
		doomed, x := r.apart(), r.filled(10, 1)
		p := r.boundToFail(doomed, x)
		if r.c.Rank() == 0 {
			r.check(accel.ReduceAsync(doomed.s, panics, x, x, x))
		}
		err := p.Enqueue(doomed.s)
		if err != nil && r.c.Rank() == 0 { // the stream has failed already, and takes no run
			r.check(doomed.c.Close())
		}
		if err := errors.Join(err, doomed.s.Sync(r.ctx)); err == nil || !strings.Contains(err.Error(), "panicked") && !errors.Is(err, comm.ErrPeerLost) {
			r.check(fmt.Errorf("the run gives %w", err))
		}
		r.check(ranktest.Says(doomed.s.Close(), nil))
		r.stillWorks()
	})
}

func TestGivingUpOnABoundPlan(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		x := r.filled(10, 1)
		for _, giveUp := range []func(streamRank, *collective.Plan) error{
			func(r streamRank, p *collective.Plan) error {
				ctx, cancel := context.WithTimeout(r.ctx, lateness)
				defer cancel()
				return errors.Join(ranktest.Says(p.Run(ctx), context.DeadlineExceeded), r.s.Close())
			},
			func(r streamRank, p *collective.Plan) error {
				return errors.Join(p.Enqueue(r.s), r.c.Close(), ranktest.Says(r.s.Close(), comm.ErrClosed))
			},
		} {
			doomed := r.apart()
			p := r.boundToFail(doomed, x)
			r.inTurn(0, func() { r.check(giveUp(doomed, p)) }, func() {
				r.check(ranktest.Says(p.Run(r.ctx), comm.ErrBroken, "rank 0"), ranktest.Says(doomed.c.Err(), comm.ErrBroken))
			})
			r.finds(x, 1)
		}
	})
}

func TestTheDefaultStreamCanBeUsedAfterAFailure(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		doomed := r.apart()
		s, err := r.d.DefaultStream()
		status, statusErr := s.Status()
		after, eventErr := r.d.NewEvent()
		r.check(err, statusErr, eventErr)
		doomed.s, r.s = s, s
		x := r.filled(10+r.c.Rank(), 1)
		r.inTurn(0, func() {
			doomed.enqueueSum(x, x)
			r.check(s.Record(after))
		}, func() { doomed.enqueueSum(x, x) })
		r.check(ranktest.Says(s.Sync(r.ctx), comm.ErrMismatch))
		if word := status.Elems()[0]; word != 0 {
			r.check(fmt.Errorf("the status is still %d", word))
		}
		r.stillWorks()
		if r.c.Rank() == 0 {
			r.check(ranktest.Says(after.Wait(r.ctx), comm.ErrMismatch))
		}
	})
}
