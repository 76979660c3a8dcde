package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// planThatPanics returns a plan whose operator panics on rank 0.
func planThatPanics(c *comm.Comm, x ints) (*collective.Plan, error) {
	return collective.PlanAllreduce(c, x, x, reduce.Func("moody", func(_, _, _ []int32) {
		if c.Rank() == 0 {
			panic("not today")
		}
	}))
}

// checkPanicked checks the error of a run of that plan, and that the communicator is broken on both ranks.
// Rank 1 may finish the run before it hears of the panic.
func checkPanicked(ctx context.Context, c *comm.Comm, err error) error {
	const cause = "rank 0 gave up: its operator panicked"
	if c.Rank() == 0 {
		err = ranktest.Says(err, comm.ErrBroken, "allreduce #1", cause, "not today")
	} else if err != nil {
		err = ranktest.Says(err, comm.ErrBroken, cause)
	}
	return errors.Join(err, ranktest.Says(collective.Barrier(ctx, c), comm.ErrBroken, cause))
}

// onEachOperand runs body for a short and a long operand, on the host and on a device, each time with a new
// communicator. The ranks have an emulated device each, and then share one device of each back end.
func onEachOperand(t *testing.T, body func(ctx context.Context, c *comm.Comm, d *accel.Device, x ints) error) {
	each := func(ctx context.Context, world *comm.Comm, d *accel.Device) error {
		for _, n := range []int{3, 100_000} {
			onDevice, err := accel.Alloc[int32](d, n)
			if err != nil {
				return err
			}
			for where, x := range []ints{accel.Host(make([]int32, n)), onDevice} {
				c, err := world.Dup(ctx)
				if err == nil {
					err = errors.Join(body(ctx, c, d, x), c.Close())
				}
				if err != nil {
					return fmt.Errorf("%d elements on the %s: %w", n, []string{"host", "device"}[where], err)
				}
			}
		}
		return collective.Barrier(ctx, world)
	}
	t.Run("own devices", func(t *testing.T) { onTwoRanks(t, ranktest.OnDevice(emu.Open, ranktest.Own, each)) })
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		onEach(t, transports, func(t *testing.T, cfg comm.Config) {
			ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, ranktest.OnDevice(open, ranktest.First, each))
		})
	})
}

func TestAPanicOfAnOperatorIsTheErrorOfAStartedRun(t *testing.T) {
	onEachOperand(t, func(ctx context.Context, c *comm.Comm, _ *accel.Device, x ints) error {
		plan, planErr := planThatPanics(c, x)
		r, err := plan.Start()
		return errors.Join(planErr, err, checkPanicked(ctx, c, r.Wait(ctx)))
	})
}

func TestAPanicOfAnOperatorFailsTheStreamOfAnEnqueuedRun(t *testing.T) {
	onEachOperand(t, func(ctx context.Context, c *comm.Comm, d *accel.Device, x ints) error {
		plan, planErr := planThatPanics(c, x)
		s, err := d.NewStream()
		if err = errors.Join(planErr, err); err != nil {
			return err
		}
		defer s.Close() // it repeats the error of Sync
		return errors.Join(plan.Enqueue(s), checkPanicked(ctx, c, s.Sync(ctx)))
	})
}
