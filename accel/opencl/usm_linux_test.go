//go:build amd64 || arm64

package opencl

import (
	"errors"
	"slices"
	"testing"

	"github.com/ebitengine/purego"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func TestPrefetchesAndPreferencesMigrateMemory(t *testing.T) {
	needUSM(t)
	r := newFixture(t, altered(t, func(*hardware) {}))
	x := r.allocWith(driver.ManagedMemory, make([]byte, 100))
	var got [][3]uintptr
	r.device.model.(*usm).migrateMem.addr = purego.NewCallback(func(_, addr, size, flags uintptr) uintptr {
		got = append(got, [...]uintptr{addr - uintptr(x), size, flags})
		return 0
	})
	must(t, errors.Join(
		r.stream.Prefetch(x, 10, false), r.stream.Prefetch(x+1, 20, true),
		r.device.Advise(x+2, 30, driver.PreferDevice), r.device.Advise(x+3, 40, driver.PreferHost), r.device.Advise(x, 50, driver.ReadMostly)))
	if want := [][3]uintptr{{0, 10, 0}, {1, 20, 1}, {2, 30, 0}, {3, 40, 1}}; !slices.Equal(got, want) {
		t.Errorf("the offsets, sizes and flags of the migrations are %v, want %v", got, want)
	}
}
