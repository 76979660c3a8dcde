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
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// sumOnDevice allreduces a fresh device buffer of ones times scale, and returns what the
// device did during the call.
func sumOnDevice(ctx context.Context, c *comm.Comm, d *accel.Device, n int, scale int32) (did accel.Stats, err error) {
	x, err := accel.Alloc[int32](d, n)
	if err == nil {
		err = accel.Fill(x, scale)
	}
	if err != nil {
		return did, err
	}
	before := d.Stats()
	if err := collective.Allreduce(ctx, c, x, x, reduce.Sum); err != nil {
		return did, err
	}
	after, got := d.Stats(), make([]int32, n)
	did = accel.Stats{
		ToDevice: after.ToDevice - before.ToDevice, ToHost: after.ToHost - before.ToHost, Staged: after.Staged - before.Staged,
		WithinDevice: after.WithinDevice - before.WithinDevice, Kernels: after.Kernels - before.Kernels,
		StagingHeld: after.StagingHeld - before.StagingHeld,
	}
	return did, errors.Join(accel.Copy(accel.Host(got), x), allEqual(got, scale*int32(c.Size())), x.Free())
}

func TestRanksThatShareAGPURunOneKernel(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		job := ranktest.Job{Ranks: 4, Config: comm.Config{Offload: "device"}}
		job.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			for _, n := range []int{1, 1000, 3 << 20} {
				did, err := sumOnDevice(ctx, c, d, n, 1)
				if err != nil {
					return err
				}
				if route := c.LastRoute(); did.ToHost+did.ToDevice+did.WithinDevice != 0 || route.Operator != "device" {
					return fmt.Errorf("%d elements went by %v, and were copied: %+v", n, route, did)
				}
				if err := expect(ctx, c, reduce.Sum, 1, did.Kernels, 1); err != nil {
					return fmt.Errorf("kernels launched: %w", err)
				}
			}
			return nil
		}))
	}, driver.Sharing)
}

func TestDeviceOperandsCrossTheLinkOnceInBoundedMemory(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		onEach(t, transports, func(t *testing.T, cfg comm.Config) {
			cfg.Offload = "host"
			job := ranktest.Job{Ranks: 2, Config: cfg, Adjust: withSlab(64 << 10)}
			job.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
				const size, bound = 16 << 20, 2 << 20
				did, err := sumOnDevice(ctx, c, d, size/4, 1)
				if err == nil && (did.ToHost != size || did.ToDevice != size || did.Staged+did.Kernels != 0 || did.StagingHeld > bound) {
					return fmt.Errorf("%d bytes took %+v", size, did)
				}
				return err
			}))
		})
	})
}

func TestFreedDeviceMemoryIsNotStale(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		job := ranktest.Job{Ranks: 2, Config: comm.Config{Offload: "device"}}
		job.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			for i := range scaled(200) {
				if _, err := sumOnDevice(ctx, c, d, (1+i%2*2)<<18, int32(i)); err != nil {
					return fmt.Errorf("round %d: %w", i, err)
				}
			}
			for imports := &inner(c).Env().Endpoint.Imports; imports.Len() != 0; time.Sleep(time.Millisecond) {
				if ctx.Err() != nil {
					return fmt.Errorf("%d freed buffers are still mapped", imports.Len())
				}
			}
			return collective.Barrier(ctx, c) // closing would unmap them too
		}))
	})
}

func TestUserOperatorOnDeviceBuffers(t *testing.T) {
	minus := reduce.Func("minus", func(dst, x, y []int32) {
		for i := range dst {
			dst[i] = x[i] - y[i]
		}
	})
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		onEach(t, transports, func(t *testing.T, cfg comm.Config) {
			cfg.Offload = "device"
			ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
				got := make([]int32, 5000)
				x, err := accel.Alloc[int32](d, len(got))
				if err != nil {
					return err
				}
				return errors.Join(
					accel.Fill(x, int32(10-7*c.Rank())), collective.Allreduce(ctx, c, x, x, minus),
					accel.Copy(accel.Host(got), x), allEqual(got, 7),
				)
			}))
		})
	})
}
