package accel_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// TestMain keeps the examples' measurements out of the user's cache. The package's
// behaviour on devices is tested by each back end, with package acceltest.
func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "accel"))
	defer os.RemoveAll(dir)
	check(os.Setenv("XDG_CACHE_HOME", dir))
	check(os.Setenv("HOME", dir))
	m.Run()
}

func TestSliceOutOfRangePanics(t *testing.T) {
	b := accel.Host(make([]int32, 3, 10))
	for _, bounds := range [][2]int{{-1, 2}, {2, 1}, {0, 4}, {4, 4}} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, fmt.Sprintf("[%d:%d]", bounds[0], bounds[1])) {
					t.Errorf("%v: recovered %s", bounds, got)
				}
			}()
			b.Slice(bounds[0], bounds[1])
		}()
	}
}

func TestTheZeroBufferIsEmpty(t *testing.T) {
	var b accel.Buffer[float64]
	if b.Len() != 0 || b.Elems() != nil || b.Kind() != accel.HostMemory || b.Device() != nil || b.Addr() != 0 || b.Slice(0, 0) != b {
		t.Errorf("got %+v", b)
	}
}

func TestHostBuffersDoNotAllocate(t *testing.T) {
	s := make([]float32, 100)
	allocations := testing.AllocsPerRun(10, func() {
		b := accel.Host(s)
		check(accel.Fill(b.Slice(0, 10), 1))
		check(accel.Copy(b.Slice(50, 100), b.Slice(0, 50)))
	})
	if allocations != 0 || s[59] != 1 {
		t.Errorf("%g allocations, and element 59 is %g", allocations, s[59])
	}
}

func TestConstantsHaveTheDriversValues(t *testing.T) {
	kinds := []driver.Kind{driver.Kind(accel.DeviceMemory), driver.Kind(accel.PinnedMemory), driver.Kind(accel.ManagedMemory)}
	if !slices.Equal(kinds, []driver.Kind{driver.DeviceMemory, driver.PinnedMemory, driver.ManagedMemory}) {
		t.Errorf("the kinds are %v", kinds)
	}
	hints := []driver.Advice{driver.Advice(accel.NoAdvice), driver.Advice(accel.ReadMostly), driver.Advice(accel.PreferDevice), driver.Advice(accel.PreferHost)}
	if !slices.Equal(hints, []driver.Advice{driver.NoAdvice, driver.ReadMostly, driver.PreferDevice, driver.PreferHost}) {
		t.Errorf("the hints are %v", hints)
	}
}
