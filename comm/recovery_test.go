package comm_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// countdownContext is cancelled when it has been asked for its error a number of times.
type countdownContext struct {
	context.Context
	cancel context.CancelFunc
	left   atomic.Int32
}

func (c *countdownContext) Err() error {
	if c.left.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

// splitAndRecover follows the documented recovery from a Split that rank 0 gives up after some checks of its
// context. It returns the communicator to go on with.
func splitAndRecover(ctx context.Context, c *comm.Comm, checks int) (*comm.Comm, error) {
	limited := &countdownContext{}
	limited.Context, limited.cancel = context.WithCancel(ctx)
	defer limited.cancel()
	limited.left.Store(int32(checks))
	splitCtx := ctx
	if c.Rank() == 0 {
		splitCtx = limited
	}
	half, err := c.Split(splitCtx, c.Rank()/2, 0)
	if err == nil {
		if err := collective.Barrier(ctx, half); err != nil && !errors.Is(err, comm.ErrPeerLost) {
			return nil, fmt.Errorf("in a communicator that another member has not got: %w", err)
		}
		err = errors.Join(half.Close(), collective.Barrier(ctx, c))
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		return nil, err
	}
	next, err := c.Shrink(ctx)
	return next, errors.Join(err, c.Close())
}

func TestRecoveryEndsWhereverASplitIsCancelled(t *testing.T) {
	t.Parallel()
	bothWays(t, 4, func(ctx context.Context, world *comm.Comm) error {
		c, err := world.Dup(ctx)
		for round := 0; round < 24 && err == nil; round++ {
			c, err = splitAndRecover(ctx, c, round%8)
		}
		if err != nil {
			return err
		}
		return consistsOf(ctx, c, world, 0, 1, 2, 3)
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
