package cuda

import (
	"errors"
	"os"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// needGPU returns the number of GPUs. Without one it skips, or fails if GOMPI_REQUIRE_GPU=1.
func needGPU(tb testing.TB) int {
	tb.Helper()
	n, err := countDevices()
	if errors.Is(err, driver.ErrNoDevice) && os.Getenv("GOMPI_REQUIRE_GPU") != "1" {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return n
}

// A fixture is a freshly opened GPU and a stream, with methods that fail the test on an error.
type fixture struct {
	tb     testing.TB
	device driver.Device
	stream driver.Stream
}

func newFixture(tb testing.TB) fixture {
	tb.Helper()
	needGPU(tb)
	r := fixture{tb: tb}
	var err error
	r.device, err = openDevice(0)
	r.must(err)
	tb.Cleanup(func() { r.must(r.device.Close()) })
	r.stream, err = r.device.NewStream()
	r.must(err)
	tb.Cleanup(func() { r.must(r.stream.Close()) })
	return r
}

// in returns the fixture for use in a subtest.
func (r fixture) in(tb testing.TB) fixture {
	r.tb = tb
	return r
}

func (r fixture) must(err error) {
	if err != nil {
		r.tb.Helper()
		r.tb.Fatal(err)
	}
}

func (r fixture) alloc(kind driver.Kind, size int) driver.Allocation {
	r.tb.Helper()
	b, err := r.device.Alloc(kind, size)
	r.must(err)
	r.tb.Cleanup(func() { r.must(r.device.Release(b)) })
	return b
}

func (r fixture) operands(n, size int) (addrs []driver.Addr) {
	for range n {
		addrs = append(addrs, r.alloc(driver.DeviceMemory, size).Addr)
	}
	return addrs
}

// wait polls until the stream is done.
func (r fixture) wait() {
	for {
		done, err := r.stream.Done()
		r.must(err)
		if done {
			return
		}
	}
}

func (r fixture) download(src driver.Addr, size int) []byte {
	r.tb.Helper()
	b := words(size)
	r.must(r.stream.Download(b, src))
	return b
}

// words returns size bytes that are aligned for any element.
func words(size int) []byte { return bytesOf(make([]uint64, size/8+1))[:size] }

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&s[0])), len(s)*int(unsafe.Sizeof(s[0])))
}

func kernel(tb testing.TB, kind fold.Kind, code fold.Code) *fold.Kernel {
	tb.Helper()
	k, err := fold.Lookup(kind, code)
	if err != nil {
		tb.Fatal(err)
	}
	return k
}
