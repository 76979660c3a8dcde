package ranktest

import (
	"errors"
	"os"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/accel/emu"
)

// Opener opens a device of one back end.
type Opener func(index int) (*accel.Device, error)

// OnEachBackend runs a subtest for the emulated device and one for CUDA, which is skipped
// without a GPU unless GOMPI_REQUIRE_GPU is 1.
func OnEachBackend(t *testing.T, test func(t *testing.T, open Opener)) {
	t.Run("emu", func(t *testing.T) { test(t, emu.Open) })
	t.Run("cuda", func(t *testing.T) {
		if _, err := cuda.Count(); errors.Is(err, accel.ErrNoDevice) && os.Getenv("GOMPI_REQUIRE_GPU") != "1" {
			t.Skip(err)
		}
		test(t, cuda.Open)
	})
}
