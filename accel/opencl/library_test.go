package opencl

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/reduce"
)

func expectNoDevice(t *testing.T, err error, says string) {
	t.Helper()
	if !errors.Is(err, accel.ErrNoDevice) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want ErrNoDevice that says %q", err, says)
	}
}

func TestAMissingLoaderIsExplained(t *testing.T) {
	_, err := load(libraryName + ".absent")
	expectNoDevice(t, err, "cannot load the OpenCL loader")
}

func TestWithoutARuntimeTheHostGoesOn(t *testing.T) {
	if err := bind(libraryName); err != nil {
		t.Skip(err)
	}
	if !inChild(t, "OCL_ICD_VENDORS="+t.TempDir(), "OCL_ICD_FILENAMES=") {
		return
	}
	n, countErr := Count()
	d, err := Open(0)
	expectNoDevice(t, countErr, "no OpenCL runtime is installed")
	expectNoDevice(t, err, "no OpenCL runtime is installed")
	x := []int32{1, 2}
	must(t, accel.Reduce(reduce.Sum, accel.Host(x), accel.Host(x), accel.Host(x)))
	if n != 0 || d != nil || !slices.Equal(x, []int32{2, 4}) {
		t.Errorf("there are %d devices, the first is %v, and a sum on the host gives %v", n, d, x)
	}
}

func TestCPUsCountOnlyWithoutGPUs(t *testing.T) {
	cpu, otherCPU, gpu, otherGPU := &hardware{isCPU: true}, &hardware{isCPU: true}, new(hardware), new(hardware)
	for _, c := range []struct{ usable, want []*hardware }{
		{[]*hardware{cpu, gpu, otherCPU, otherGPU}, []*hardware{gpu, otherGPU}},
		{[]*hardware{cpu, otherCPU}, []*hardware{cpu, otherCPU}},
	} {
		got := numbered(c.usable)
		if !slices.EqualFunc(got, c.want, func(d *device, h *hardware) bool { return d.hardware == h }) || got[1].info.Index != 1 {
			t.Errorf("of %v, the devices are %v, want %v", c.usable, got, c.want)
		}
	}
}
