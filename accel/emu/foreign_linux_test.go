package emu_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

const tensors, tensorSize = 8, 4096

// exchangeTensors wraps two tensors of an arena, and checks a message and a collective between them.
func exchangeTensors(ctx context.Context, c *comm.Comm, d *accel.Device, at driver.Addr, value byte) error {
	src, srcErr := accel.Wrap[byte](d, uintptr(at), tensorSize)
	dst, dstErr := accel.Wrap[byte](d, uintptr(at)+tensorSize, tensorSize)
	if err := errors.Join(srcErr, dstErr); err != nil {
		return err
	}
	other, got := 1-c.Rank(), make([]byte, tensorSize)
	err := accel.Fill(src, value)
	if err == nil {
		_, err = comm.Sendrecv(ctx, c, dst, other, 0, src, other, 0)
	}
	err = errors.Join(err, collective.Alltoall(ctx, c, dst, dst), accel.Copy(accel.Host(got), dst), src.Free(), dst.Free())
	if err == nil && (slices.Min(got) != value || slices.Max(got) != value) {
		err = fmt.Errorf("got %d to %d, want %d", slices.Min(got), slices.Max(got), value)
	}
	return err
}

func expectMappings(ctx context.Context, c *comm.Comm, want int) error {
	err := collective.Barrier(ctx, c)
	if got := opaque.Unwrap(c).Env().Endpoint.Imports.Len(); got != want {
		return fmt.Errorf("%d allocations are mapped, want %d", got, want)
	}
	return errors.Join(err, collective.Barrier(ctx, c))
}

func useArena(ctx context.Context, c *comm.Comm, d *accel.Device, library driver.Device, round int) error {
	arena, err := library.Alloc(driver.DeviceMemory, (tensors+1)*tensorSize)
	if err != nil {
		return err
	}
	keep, err := accel.Wrap[byte](d, uintptr(arena.Addr), 1)
	for i := 0; i < tensors && err == nil; i++ {
		err = errors.Join(exchangeTensors(ctx, c, d, arena.Addr+driver.Addr(i*tensorSize), byte(round*tensors+i)), expectMappings(ctx, c, 1))
	}
	return errors.Join(err, keep.Free(), library.Release(arena), expectMappings(ctx, c, 0))
}

func TestAnotherLibrarysArenaIsMappedUntilItsLastWrapIsFreed(t *testing.T) {
	ranktest.Job{Ranks: 2}.Spawn(t, ranktest.OnDevice(emu.Open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		library, err := emu.OpenDriver(0)
		if err != nil {
			return err
		}
		return errors.Join(useArena(ctx, c, d, library, 1), useArena(ctx, c, d, library, 2), library.Close())
	}))
}
