package opencl

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// compilations opens the device afresh, as a later process would, and returns how many programs a sum makes it compile.
func compilations(t *testing.T, alter func(*hardware)) (n int64) {
	t.Helper()
	t.Run("", func(t *testing.T) {
		r := newFixture(t, altered(t, alter))
		x := []driver.Addr{r.allocWith(driver.DeviceMemory, []byte{3})}
		for range 2 {
			must(t, r.stream.Fold(byteSum(t), fold.Pass{}, x, append(x, x...), 1))
		}
		if got := r.download(x[0], 1); got[0] != 12 {
			t.Errorf("the sum is %d", got[0])
		}
		n = r.device.kernels.compiled.Load()
	})
	return n
}

func TestALaterStartCompilesNothing(t *testing.T) {
	needDevices(t)
	cache, same := t.TempDir(), func(*hardware) {}
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("TMPDIR", cache)
	expect := func(when string, got, want int64) {
		t.Helper()
		if got != want {
			t.Errorf("%s, %d programs are compiled, want %d", when, got, want)
		}
	}
	expect("at first", compilations(t, same), 1)
	expect("at the next start", compilations(t, same), 0)

	files, err := filepath.Glob(filepath.Join(cache, "gompi", "opencl-v1-*.bin"))
	if err != nil || len(files) != 1 {
		t.Fatalf("the cache has %v: %v", files, err)
	}
	file, err := os.ReadFile(files[0])
	must(t, err)
	for _, length := range []int{0, len(file) - 1} {
		must(t, os.WriteFile(files[0], file[:length], 0o600))
		expect("with a damaged file", compilations(t, same), 1)
	}
	expect("once that has been replaced", compilations(t, same), 0)
	expect("with a new driver", compilations(t, func(h *hardware) { h.driver += ".1" }), 1)

	t.Setenv("XDG_CACHE_HOME", files[0])
	t.Setenv("TMPDIR", files[0])
	expect("with nowhere to keep it", compilations(t, same), 1)
}

func TestAFailedBuildGivesTheCompilersLog(t *testing.T) {
	r, c := newFixture(t, needDevices(t)[0]), begin()
	kernel := r.device.buildKernel(c, "kernel void work() { undeclared++; }")
	if err := c.end(); kernel != 0 || err == nil || !strings.Contains(err.Error(), "undeclared") {
		t.Errorf("got the kernel %#x and the error %v", kernel, err)
	}
}
