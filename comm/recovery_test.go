package comm_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// hookedContext calls a function whenever it is asked for its error.
type hookedContext struct {
	context.Context
	hook func()
}

func (c hookedContext) Err() error {
	c.hook()
	return c.Context.Err()
}

// cancelledDup is a Dup of two ranks. Rank 0 gives it up when rank 1 has got to a certain check of its context.
type cancelledDup struct {
	check    int
	reached  chan struct{}
	returned [2]chan struct{}
}

func newCancelledDup(check int) cancelledDup {
	return cancelledDup{check, make(chan struct{}), [2]chan struct{}{make(chan struct{}), make(chan struct{})}}
}

// headStart is time in which a rank can get as far as it can without the other. No outcome is wrong if it does not.
const headStart = 2 * time.Millisecond

func (d cancelledDup) call(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
	defer close(d.returned[c.Rank()])
	if c.Rank() == 1 {
		var checks atomic.Int32
		return c.Dup(hookedContext{ctx, func() {
			if int(checks.Add(1)) == d.check {
				time.Sleep(headStart)
				select {
				case d.reached <- struct{}{}:
				case <-d.returned[0]:
				}
			}
		}})
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return c.Dup(hookedContext{ctx, func() {
		select {
		case <-d.reached:
			time.Sleep(headStart) // rank 1 finishes if it has all that it needs
			cancel()
		default:
		}
	}})
}

// callAndRecover follows the documented recovery, and returns the communicator to go on with.
func (d cancelledDup) callAndRecover(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
	child, err := d.call(ctx, c)
	if err == nil {
		if err := collective.Barrier(ctx, child); err != nil && !errors.Is(err, comm.ErrPeerLost) {
			return nil, fmt.Errorf("in a communicator that the other rank has not got: %w", err)
		}
		err = errors.Join(child.Close(), collective.Barrier(ctx, c))
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		return nil, err
	}
	next, err := c.Shrink(ctx)
	return next, errors.Join(err, c.Close())
}

func TestRecoveryEndsWhereverADupIsCancelled(t *testing.T) {
	t.Parallel()
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		var rounds []cancelledDup
		for check := range 8 {
			rounds = append(rounds, newCancelledDup(check+1))
		}
		ranktest.Run(t, 2, cfg, func(ctx context.Context, world *comm.Comm) error {
			c, err := world.Dup(ctx)
			for i := 0; i < len(rounds) && err == nil; i++ {
				c, err = rounds[i].callAndRecover(ctx, c)
			}
			if err != nil {
				return err
			}
			return consistsOf(ctx, c, world, 0, 1)
		})
	})
}

// Rank 1 is a process of its own, since it resets all the connections of that.
func TestOneShrinkRecoversFromAReset(t *testing.T) {
	t.Parallel()
	ranktest.Job{Ranks: 3, Config: comm.Config{Transport: "tcp"}}.Spawn(t, func(ctx context.Context, world *comm.Comm) error {
		c := world
		for _, name := range []string{"world", "world/shrunk", "world/shrunk2", "world/shrunk3"} {
			if err := consistsOf(ctx, c, world, 0, 1, 2); err != nil {
				return fmt.Errorf("before the reset: %w", err)
			}
			err := collective.Barrier(ctx, c)
			if c.Rank() == 1 {
				ranktest.ResetConnections()
			}
			if err == nil {
				err = collective.Barrier(ctx, c)
			}
			if err := ranktest.Says(err, comm.ErrPeerLost, " on "+name+": ", "the connection to it broke"); err != nil {
				return err
			}
			if c, err = c.Shrink(ctx); err != nil {
				return err
			}
		}
		return consistsOf(ctx, c, world, 0, 1, 2)
	})
}
