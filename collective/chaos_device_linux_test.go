package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// First the rank that launches the kernels dies, then one that does not, and then none.
func TestKillingARankAmidDeviceAllreduces(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		job := ranktest.Job{Ranks: 3, Config: comm.Config{Offload: "device"}}
		for name, pick := range map[string]reduce.Op{"launcher": reduce.MaxLoc, "other": reduce.MinLoc} {
			t.Run(name, func(t *testing.T) {
				killed := 0
				for rank, o := range job.Outcomes(t, ranktest.OnDevice(open, ranktest.First, untilOneIsKilled(pick))) {
					if o.Status == -1 {
						killed++
					} else if o.Status != 0 {
						t.Errorf("rank %d ended with status %d: %s", rank, o.Status, o.Output)
					}
				}
				if killed != 1 {
					t.Errorf("%d ranks were killed", killed)
				}
			})
		}
		t.Run("afterwards", func(t *testing.T) {
			job.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
				_, err := sumOnDevice(ctx, c, d, 1<<20, 1)
				return err
			}))
		})
	})
}

func untilOneIsKilled(pick reduce.Op) func(context.Context, *comm.Comm, *accel.Device) error {
	return func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		x, err := accel.Alloc[int32](d, 4<<20)
		victim := reduce.Loc[int64]{Index: -1}
		for i := 0; err == nil; i++ {
			if err = collective.Allreduce(ctx, c, x, x, reduce.Max); err != nil || i != 10 {
				continue
			}
			victim, err = collective.AllreduceValue(ctx, c, reduce.Loc[int64]{Value: d.Stats().Kernels, Index: int64(c.Rank())}, pick)
			if int(victim.Index) == c.Rank() {
				time.AfterFunc(30*time.Millisecond, killThisProcess)
			}
		}
		// A dead rank's memory returns to the device only when nobody maps it. The other survivor's is one mapping.
		for imports := &inner(c).Env().Endpoint.Imports; imports.Len() > 1; time.Sleep(time.Millisecond) {
			if ctx.Err() != nil {
				return errors.New("the dead rank's buffer is still mapped")
			}
		}
		// The survivor's own device still works.
		return errors.Join(ranktest.Says(err, comm.ErrPeerLost, fmt.Sprint("rank ", victim.Index)), accel.Fill(x, 1), x.Free())
	}
}
