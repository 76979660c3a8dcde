package collective_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// These tests are of devices that other processes cannot map.

func TestIsolatedRanksStageEachOperandOnce(t *testing.T) {
	needSharedMemory(t)
	const n, bytes = 300_000, 4 * 300_000
	ranktest.OnEachIsolatedBackend(t, func(t *testing.T, open ranktest.Opener) {
		ranktest.Job{Ranks: 2}.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			for mode, algorithm := range [...]struct{ operator, name string }{{"host", "sliced"}, {"device", "direct"}} {
				setOffload(c, algorithm.operator)
				did, err := sumOnDevice(ctx, c, d, n, 1)
				if err != nil {
					return err
				}
				route := c.LastRoute()
				if route.Operator != algorithm.operator || route.Algorithm != algorithm.name || (did.Kernels > 0) != (mode == 1) ||
					did.ToHost != bytes || did.ToDevice != bytes || did.WithinDevice != 0 {
					return fmt.Errorf("under %s it went by %v, and the device did %+v", algorithm.operator, route, did)
				}
			}
			return nil
		}))
	})
}

func TestAnIsolatedRankSendsThroughPinnedMemory(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachIsolatedBackend(t, func(t *testing.T, open ranktest.Opener) {
		ranktest.Job{Ranks: 2}.Spawn(t, withStream(open, ranktest.First, func(r streamRank) {
			for _, n := range []int{1, 3 << 20} {
				peer, src, dst := 1-r.c.Rank(), r.filled(n, int32(r.c.Rank())), r.filled(n, -1)
				before := r.d.Stats()
				_, err := comm.Sendrecv(r.ctx, r.c, dst, peer, 0, src, peer, 0)
				r.check(err)
				if after := r.d.Stats(); after.ToHost-before.ToHost != int64(4*n) || after.WithinDevice != before.WithinDevice {
					r.check(fmt.Errorf("for %d elements the counters went from %+v to %+v", n, before, after))
				}
				r.finds(dst, int32(peer))
			}
		}))
	})
}

func TestIsolatedRanksOfOneProcessRunOneKernel(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachIsolatedBackend(t, func(t *testing.T, open ranktest.Opener) {
		ranktest.Run(t, 3, comm.Config{Offload: "device"}, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			x, err := accel.Alloc[int32](d, 1000)
			if err != nil {
				return err
			}
			r := streamRank{ctx: ctx, c: c, d: d}
			r.check(accel.Fill(x, 2), collective.Barrier(ctx, c))
			before := d.Stats()
			r.check(collective.Barrier(ctx, c), collective.Allreduce(ctx, c, x, x, reduce.Sum), collective.Barrier(ctx, c))
			after := d.Stats()
			r.check(collective.Barrier(ctx, c))
			if after.Kernels != before.Kernels+1 || after.ToHost != before.ToHost {
				return fmt.Errorf("the counters went from %+v to %+v", before, after)
			}
			return holds(x, stretched([]int32{6}, x.Len())...)
		}))
	})
}

// The ranks have a device that shares memory, an isolated one, and the first again.
func TestRandomProgramsOnDifferentBackEnds(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachIsolatedBackend(t, func(t *testing.T, openIsolated ranktest.Opener) {
		ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
			p := program{seed: 9, steps: scaled(24), maxBytes: 32 << 10, places: ranktest.DevicePlaces}.withFreshSeed(t)
			mixed := func(ctx context.Context, c *comm.Comm) error {
				return ranktest.OnDevice([]ranktest.Opener{open, openIsolated}[c.Rank()%2], ranktest.First, p.underEachSetting)(ctx, c)
			}
			t.Run("processes", func(t *testing.T) { ranktest.Job{Ranks: 3, Adjust: withSlab(2048)}.Spawn(t, mixed) })
			t.Run("two hosts", func(t *testing.T) { ranktest.Job{Ranks: 4, Adjust: placed("aaab", 2048)}.Spawn(t, mixed) })
			t.Run("goroutines", func(t *testing.T) { ranktest.Job{Ranks: 3, Adjust: withSlab(2048)}.Run(t, mixed) })
		}, driver.Sharing)
	})
}

func TestAnEnqueuedCallThroughTheHostIsLogged(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachIsolatedBackend(t, func(t *testing.T, open ranktest.Opener) {
		var log ranktest.Log
		job := ranktest.Job{Ranks: 2, Adjust: func(_ int, r *ranktest.Rank) {
			r.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		}}
		job.Run(t, withStream(open, ranktest.First, func(r streamRank) {
			x := r.filled(1000, 1)
			r.enqueueSum(x, x)
			r.check(r.boundSum(x, x).Enqueue(r.s))
			r.finds(x, 4)
		}))
		for _, want := range []string{"operator=host", "lacks guarded kernels"} {
			if !strings.Contains(log.String(), want) {
				t.Errorf("the log does not say %q:\n%s", want, &log)
			}
		}
	})
}
