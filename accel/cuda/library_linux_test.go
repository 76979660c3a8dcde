//go:build amd64 || arm64

package cuda

import (
	"errors"
	"strings"
	"testing"

	"github.com/ebitengine/purego"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/dl"
)

var noDeviceName = []byte("CUDA_ERROR_NO_DEVICE\x00")

// fakeDriver has the functions that bind calls, and gives one of them for every other name.
func fakeDriver(t *testing.T, v version, initResult result, lacks string) dl.Library {
	for _, s := range symbols {
		addr := s.addr
		t.Cleanup(func() { s.addr = addr })
	}
	getVersion := purego.NewCallback(func(out *version) result { *out = v; return success })
	getName := purego.NewCallback(func(r result, out **byte) result {
		if r != noDevice {
			return invalidValue
		}
		*out = &noDeviceName[0]
		return success
	})
	initialise := purego.NewCallback(func(uint32) result { return initResult })
	return func(name string) (uintptr, error) {
		switch name {
		case lacks:
			return 0, errors.New("undefined symbol")
		case cuDriverGetVersion.name:
			return getVersion, nil
		case cuGetErrorName.name:
			return getName, nil
		}
		return initialise, nil
	}
}

func TestUnusableDriversAreExplained(t *testing.T) {
	for _, c := range []struct {
		version version
		init    result
		lacks   string
		want    string
	}{
		{11040, success, "cuStreamWaitValue32_v2", "supports CUDA 11.4, and 12.0 or later is needed"},
		{12000, success, "cuMemAlloc_v2", "libcuda.so.1 lacks cuMemAlloc_v2"},
		{12000, success, "cuDriverGetVersion", "libcuda.so.1 lacks cuDriverGetVersion"},
		{13000, noDevice, "", "no GPU, or CUDA_VISIBLE_DEVICES hides them all (cuInit: CUDA_ERROR_NO_DEVICE)"},
		{13000, 12345, "", "cuInit: CUDA error 12345"},
	} {
		t.Run(c.want, func(t *testing.T) {
			lookup := fakeDriver(t, c.version, c.init, c.lacks)
			_, err := load(func(string) (dl.Library, error) { return lookup, nil })
			if !errors.Is(err, driver.ErrNoDevice) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want ErrNoDevice that says %q", err, c.want)
			}
		})
	}
}

func TestMissingDriverIsExplained(t *testing.T) {
	_, err := load(func(name string) (dl.Library, error) { return dl.Open(name + ".absent") })
	if !errors.Is(err, driver.ErrNoDevice) || !strings.Contains(err.Error(), "cannot load the NVIDIA driver: libcuda.so.1") {
		t.Errorf("got %v, want ErrNoDevice that names the library", err)
	}
}
