package comm_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// communicatorCalls are the calls that fail on a communicator that is broken.
var communicatorCalls = map[string]ranktest.Body{
	"Err":  func(_ context.Context, c *comm.Comm) error { return c.Err() },
	"Send": func(ctx context.Context, c *comm.Comm) error { return comm.Send(ctx, c, one(0), c.Rank(), 0) },
	"Recv": func(ctx context.Context, c *comm.Comm) error { return receives(ctx, c, comm.AnySource, 0, 0) },
	"Recv with a context that has ended": func(ctx context.Context, c *comm.Comm) error {
		return receives(cancelledContext(ctx), c, comm.AnySource, 0, 0)
	},
	"Sendrecv": func(ctx context.Context, c *comm.Comm) error {
		return errorOf(comm.Sendrecv(ctx, c, one(0), c.Rank(), 0, one(0), c.Rank(), 0))
	},
	"Probe": func(ctx context.Context, c *comm.Comm) error { return errorOf(comm.Probe[int](ctx, c, 0, 0)) },
	"TryProbe": func(_ context.Context, c *comm.Comm) error {
		_, _, err := comm.TryProbe[int](c, 0, 0)
		return err
	},
	"StartSend": func(_ context.Context, c *comm.Comm) error { return errorOf(comm.StartSend(c, one(0), 0, 0)) },
	"StartRecv": func(_ context.Context, c *comm.Comm) error { return errorOf(comm.StartRecv(c, one(0), 0, 0)) },
	"Barrier":   collective.Barrier,
	"Start": func(ctx context.Context, c *comm.Comm) error {
		plan, err := collective.PlanBarrier(c)
		if err != nil {
			return err
		}
		r, err := plan.Start()
		return errors.Join(err, r.Wait(ctx))
	},
	"Dup": func(ctx context.Context, c *comm.Comm) error { return errorOf(c.Dup(ctx)) },
}

func TestEveryErrorOfABrokenCommunicatorMatchesErrBrokenAndItsCause(t *testing.T) {
	for _, c := range []struct {
		cause   error
		breakIt func(p pair) // and checks the error of the call that does so
		open    int          // the ranks that have not closed afterwards
	}{
		{context.Canceled, func(p pair) {
			p.checkBroken("the barrier", collective.Barrier(cancelledContext(p.ctx), p.ranks[1]), context.Canceled)
		}, 2},
		{context.DeadlineExceeded, func(p pair) {
			late, cancel := context.WithDeadline(p.ctx, time.Time{})
			defer cancel()
			p.checkBroken("the wait", p.startBarrier(0).Wait(late), context.DeadlineExceeded)
		}, 2},
		{comm.ErrMismatch, func(p pair) {
			p.onBoth(func(ctx context.Context, c *comm.Comm) error {
				n := 1 + c.Rank()
				err := collective.Allgather(ctx, c, accel.Host(make([]int, 2*n)), accel.Host(make([]int, n)))
				p.checkBroken("the allgather", err, comm.ErrMismatch)
				return nil
			})
		}, 2},
		{comm.ErrPeerLost, func(p pair) {
			p.check(p.ranks[1].Close())
			p.checkBroken("the receive", receives(p.ctx, p.ranks[0], 1, 0, 0), comm.ErrPeerLost)
		}, 1},
	} {
		t.Run(c.cause.Error(), func(t *testing.T) {
			onEachPair(t, func(world pair) {
				p := world.reversed()
				p.checkHealthy()
				started := p.started(comm.StartRecv(p.ranks[0], one(0), 0, 5))
				blocked := resultOf(func() error { return receives(p.ctx, p.ranks[0], 0, 6, 0) })
				p.untilParked(0, 1)

				c.breakIt(p)
				p.checkBroken("a receive that was blocked", <-blocked, c.cause)
				p.checkBroken("a receive that had been started", started.Wait(p.ctx), c.cause)
				for _, rank := range p.ranks[:c.open] {
					p.until("Err to tell", func() bool { return rank.Err() != nil })
					for name, call := range communicatorCalls {
						p.checkBroken(name, call(p.ctx, rank), c.cause)
					}
				}
				world.checkHealthy()
			})
		})
	}
}

func (p pair) checkBroken(call string, err, cause error) {
	p.t.Helper()
	if _, ok := errors.AsType[*comm.Error](err); !ok || !errors.Is(err, comm.ErrBroken) || !errors.Is(err, cause) {
		p.t.Errorf("the error of %s is %v, want an Error that matches ErrBroken and %v", call, err, cause)
	}
}

func TestAnErrorOfOneCallDoesNotMatchErrBroken(t *testing.T) {
	p := newPair(t, comm.Config{})
	c := p.ranks[0]
	p.check(comm.Send(p.ctx, c, accel.Host(make([]int, 2)), 0, 1), comm.Send(p.ctx, c, accel.Host(make([]byte, 3)), 0, 2))
	for name, err := range map[string]error{
		"a bad rank":          comm.Send(p.ctx, c, one(0), 2, 0),
		"a bad root":          collective.Bcast(p.ctx, c, one(0), 2),
		"a truncated message": receives(p.ctx, c, 0, 1, 0),
		"a part of a number":  receives(p.ctx, c, 0, 2, 0),
		"a cancelled receive": receives(cancelledContext(p.ctx), c, 1, 0, 0),
	} {
		if err == nil || errors.Is(err, comm.ErrBroken) {
			t.Errorf("%s gives the error %v, want one that does not match ErrBroken", name, err)
		}
	}
	p.checkHealthy()
}

func TestAfterCloseEveryCallAndErrMatchErrClosed(t *testing.T) {
	onEachPair(t, func(world pair) {
		healthy, broken := world.reversed().ranks[0], world.reversed().ranks[0]
		world.checkBroken("the barrier", collective.Barrier(cancelledContext(world.ctx), broken), context.Canceled)
		world.check(healthy.Close(), broken.Close())
		for name, call := range communicatorCalls {
			if err := call(world.ctx, healthy); !errors.Is(err, comm.ErrClosed) || errors.Is(err, comm.ErrBroken) {
				world.t.Errorf("after Close, the error of %s is %v", name, err)
			}
			if err := call(world.ctx, broken); !errors.Is(err, comm.ErrClosed) {
				world.t.Errorf("after Close of a broken communicator, the error of %s is %v", name, err)
			}
		}
		world.checkHealthy()
	})
}

func TestErrOfNoCommunicatorIsAnError(t *testing.T) {
	for _, c := range []*comm.Comm{nil, new(comm.Comm)} {
		if err := ranktest.Says(c.Err(), nil, "not one from Init"); err != nil {
			t.Error(err)
		}
	}
}
