package ranktest

import (
	"os"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/accel/opencl"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

func testsOpenCL() bool { return os.Getenv("GOMPI_TEST_OPENCL") == "1" }

// OnEachIsolatedBackend is OnEachBackend for devices that share no memory between processes, and have no guards and no graphs.
// Those are an emulated device that says so, and OpenCL's.
func OnEachIsolatedBackend(t *testing.T, test func(t *testing.T, open Opener)) {
	t.Run(isolatedName, func(t *testing.T) { test(t, Isolate(t)) })
	if testsOpenCL() {
		t.Run("opencl", func(t *testing.T) { test(t, opencl.Open) })
	}
}

const isolatedName = "isolated"

// isolated is an emulated device of another back end. It panics if it is asked to share memory.
type isolated struct {
	driver.Device
	alsoLacks []driver.Capability
}

// Isolate returns the opener of one such device, which works until the test ends.
func Isolate(t *testing.T, alsoLacks ...driver.Capability) Opener {
	emulated, err := emu.Open(1) // the first may be open beside it, and a driver serves one engine
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := emulated.Close(); err != nil {
			t.Error(err)
		}
	})
	return func(int) (*accel.Device, error) {
		d, err := offload.Open(isolatedName, 0, func() (own driver.Device, err error) {
			err = opaque.Unwrap(emulated).Driver(func(d driver.Device) error {
				own = isolated{d, alsoLacks}
				return nil
			})
			return own, err
		})
		return opaque.Wrap[accel.Device](d), err
	}
}

func (d isolated) Info() driver.Info {
	info := d.Device.Info()
	info.Backend, info.Index = isolatedName, 0
	for _, c := range append([]driver.Capability{driver.Sharing, driver.Capture, driver.Flags, driver.Guards}, d.alsoLacks...) {
		info.Lacks[c] = "the test says so"
	}
	return info
}

func (isolated) Export(driver.Allocation) (driver.Handle, error) {
	panic("an isolated device has been asked to export")
}

func (isolated) Import(driver.Handle, int) (driver.Allocation, error) {
	panic("an isolated device has been asked to import")
}

// Close leaves the emulated device to the test.
func (isolated) Close() error { return nil }
