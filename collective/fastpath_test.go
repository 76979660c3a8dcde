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

// Going through the host gives the same bits, so only the route and the counters tell the two apart.
func TestGPUsWithinReachEachRunOneKernel(t *testing.T) {
	needSharedMemory(t)
	job := ranktest.Job{Ranks: 2, Config: comm.Config{Transport: "shm", Algorithm: "auto", Offload: "device"}}
	job.Run(t, ranktest.OnDevice(emu.Open, ranktest.Own, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		did, err := sumOnDevice(ctx, c, d, 1000, 1)
		if err != nil {
			return err
		}
		route := c.LastRoute()
		if route.Algorithm != "sliced" || route.Operator != "device" || did != (accel.Stats{Kernels: 1}) {
			return fmt.Errorf("the call went by %v, and the device did %+v", route, did)
		}
		return nil
	}))
}

// Three ranks copy a vector of 4 KiB through the board whole. They slice it only where it is folded in
// place, so at this size the route shows whether the call took the zero-copy path.
func TestBuffersFromAllocAreFoldedInPlace(t *testing.T) {
	needSharedMemory(t)
	const n = 1024
	ranktest.Run(t, 3, comm.Config{Transport: "shm", Algorithm: "auto", Offload: "host"}, func(ctx context.Context, c *comm.Comm) error {
		shared, err := comm.Alloc[int32](c, n)
		if err != nil {
			return err
		}
		sumBy := func(algorithm string, x accel.Buffer[int32]) error {
			if err := errors.Join(accel.Fill(x, 1), collective.Allreduce(ctx, c, x, x, reduce.Sum)); err != nil {
				return err
			}
			if route := c.LastRoute(); route.Algorithm != algorithm {
				return fmt.Errorf("the call went by %v, want %s", route, algorithm)
			}
			return allEqual(x.Elems(), 3)
		}
		return errors.Join(sumBy("whole", accel.Host(make([]int32, n))), sumBy("sliced", shared), shared.Free())
	})
}
