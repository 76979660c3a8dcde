package opencl

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// everyOperator says that the tests compile all operators, which takes minutes, and fail without a device.
var everyOperator = os.Getenv("GOMPI_TEST_OPENCL") == "1" || os.Getenv("GOMPI_REQUIRE_GPU") == "1"

// TestMain keeps the tests' programs out of the user's caches, which are gompi's and the runtime's.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "gompi-opencl-")
	if err == nil {
		err = os.Setenv("XDG_CACHE_HOME", dir)
	}
	status := 1
	if err == nil {
		status = m.Run()
	}
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

// needDevices returns the devices. Without one it skips, or fails if the environment asks for one.
func needDevices(tb testing.TB) []*device {
	tb.Helper()
	all, err := findDevices()
	if err != nil && !everyOperator {
		tb.Skip(err)
	}
	must(tb, err)
	if all[0].isCPU && os.Getenv("GOMPI_REQUIRE_GPU") == "1" {
		tb.Fatalf("the device is the CPU %s", all[0].name)
	}
	return all
}

// altered returns the first device as it would be if its runtime had described it otherwise.
func altered(tb testing.TB, alter func(*hardware)) *device {
	tb.Helper()
	h := *needDevices(tb)[0].hardware
	alter(&h)
	return newDevice(&h, 0)
}

func (d *device) openOnly(index int) (driver.Device, error) {
	if index != 0 {
		return nil, driver.ErrNoDevice
	}
	return d.open()
}

// openEngine is Open for a device from altered, until the test ends.
func openEngine(tb testing.TB, d *device) *accel.Device {
	tb.Helper()
	engine, err := offload.Open(backend, 0, d.open)
	must(tb, err)
	tb.Cleanup(func() { must(tb, engine.Close()) })
	return opaque.Wrap[accel.Device](engine)
}

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

// A fixture is an open device and a stream.
type fixture struct {
	testing.TB
	device *device
	stream driver.Stream
}

func newFixture(tb testing.TB, d *device) *fixture {
	tb.Helper()
	_, err := d.open()
	must(tb, err)
	tb.Cleanup(func() { must(tb, d.Close()) })
	s, err := d.NewStream()
	must(tb, err)
	tb.Cleanup(func() { must(tb, s.Close()) })
	return &fixture{tb, d, s}
}

// allocWith returns memory that holds data.
func (r *fixture) allocWith(kind driver.Kind, data []byte) driver.Addr {
	r.Helper()
	a, err := r.device.Alloc(kind, len(data))
	must(r, err)
	r.Cleanup(func() { must(r, errors.Join(r.stream.Download(nil, 0), r.device.Release(a))) })
	must(r, r.stream.Upload(a.Addr, data))
	return a.Addr
}

func (r *fixture) download(addr driver.Addr, size int) []byte {
	r.Helper()
	got := make([]byte, size)
	must(r, r.stream.Download(got, addr))
	return got
}

func byteSum(tb testing.TB) *fold.Kernel {
	tb.Helper()
	k, err := fold.Lookup(fold.Uint8, fold.Sum)
	must(tb, err)
	return k
}
