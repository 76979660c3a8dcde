//go:build !race

package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func allocatesNothing(ctx context.Context, c *comm.Comm, dst, src accel.Buffer[float32]) (err error) {
	call := func() {
		if err == nil {
			err = collective.Allreduce(ctx, c, dst, src, reduce.Sum)
		}
	}
	for range 20 {
		call()
	}
	if n := testing.AllocsPerRun(100, call); n != 0 {
		return fmt.Errorf("%d elements by %v: %v allocations a call", src.Len(), c.LastRoute(), n)
	}
	return err
}

func TestHostAllreduceAllocatesNothing(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		for ranks := 1; ranks <= 3; ranks++ {
			t.Run(fmt.Sprint(ranks), func(t *testing.T) {
				ranktest.Job{Ranks: ranks, Config: cfg}.Spawn(t, noSizeAllocates)
			})
		}
	})
	t.Run("across hosts", func(t *testing.T) {
		needSharedMemory(t)
		ranktest.Job{Ranks: 3, Adjust: placed("aab", 0)}.Spawn(t, noSizeAllocates)
	})
}

func noSizeAllocates(ctx context.Context, c *comm.Comm) error {
	for _, n := range []int{2, 4 << 10, 400 << 10} {
		shared, err := comm.Alloc[float32](c, n)
		if err == nil {
			dst, src := accel.Host(make([]float32, n)), accel.Host(make([]float32, n))
			err = errors.Join(allocatesNothing(ctx, c, dst, src), allocatesNothing(ctx, c, shared, shared))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
