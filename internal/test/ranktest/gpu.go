package ranktest

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/accel/opencl"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Opener opens a device of one back end.
type Opener func(index int) (*accel.Device, error)

// OnEachBackend runs a subtest for the emulated device, and one for CUDA, which is skipped without a GPU unless
// GOMPI_REQUIRE_GPU is 1. If GOMPI_TEST_OPENCL is 1 it runs one for OpenCL, unless that lacks what the test needs.
func OnEachBackend(t *testing.T, test func(t *testing.T, open Opener), needs ...driver.Capability) {
	t.Run("emu", func(t *testing.T) { test(t, emu.Open) })
	t.Run("cuda", func(t *testing.T) {
		NeedGPU(t)
		test(t, cuda.Open)
	})
	if testsOpenCL() {
		t.Run("opencl", func(t *testing.T) {
			need(t, opencl.Open, needs)
			test(t, opencl.Open)
		})
	}
}

func need(t *testing.T, open Opener, needs []driver.Capability) {
	if len(needs) == 0 {
		return
	}
	d, err := open(0)
	if err != nil {
		t.Fatal(err)
	}
	lack := opaque.Unwrap(d).Require(needs...)
	if err := d.Close(); err != nil {
		t.Fatal(err)
	}
	if lack != nil {
		t.Skip(lack)
	}
}

// NeedGPU skips the test without a GPU, unless GOMPI_REQUIRE_GPU is 1.
func NeedGPU(t *testing.T) {
	if _, err := cuda.Count(); errors.Is(err, accel.ErrNoDevice) && os.Getenv("GOMPI_REQUIRE_GPU") != "1" {
		t.Skip(err)
	}
}

// OnDevice returns a body that opens the device that pick names, runs body, and closes it.
func OnDevice(open Opener, pick func(rank int) int, body func(context.Context, *comm.Comm, *accel.Device) error) Body {
	return func(ctx context.Context, c *comm.Comm) error {
		d, err := open(pick(c.Rank()))
		if err != nil {
			return err
		}
		return errors.Join(body(ctx, c, d), d.Close())
	}
}

// First picks device 0 for every rank.
func First(int) int { return 0 }

// Own picks for each rank the device with its number.
func Own(rank int) int { return rank }
