package opencl

import (
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/kernels/expr"
	"github.com/gompirun/gompi/reduce"
)

// preferDevice stands for GOMPI_OFFLOAD=device until the test ends, and returns the log.
func preferDevice(t *testing.T) *strings.Builder {
	log := new(strings.Builder)
	offload.SetProcessPolicy(offload.NewPolicy(settings.Device, slog.New(slog.NewTextHandler(log, nil))))
	t.Cleanup(func() { offload.SetProcessPolicy(nil) })
	return log
}

// onDevice reduces two sources in device memory, checks the result against the host's, and reports whether a kernel has done it.
func onDevice[T comparable](t *testing.T, d *accel.Device, op reduce.Op, x, y []T) bool {
	t.Helper()
	n, got, want := len(x), make([]T, len(x)), make([]T, len(x))
	both, err := accel.Alloc[T](d, 2*n)
	must(t, err)
	must(t, accel.Copy(both, accel.Host(slices.Concat(x, y))))
	before := d.Stats().Kernels
	must(t, accel.Reduce(op, both.Slice(0, n), both.Slice(0, n), both.Slice(n, 2*n)))
	launched := d.Stats().Kernels > before
	must(t, accel.Copy(accel.Host(got), both.Slice(0, n)))
	must(t, reduce.Apply(op, want, x, y))
	if !slices.Equal(got, want) {
		t.Errorf("%v of %v and %v is %v, want %v", op, x, y, got, want)
	}
	return launched
}

func TestWhatADeviceCannotComputeExactlyFallsToTheHost(t *testing.T) {
	const tiny = math.SmallestNonzeroFloat32
	ratio := expr.MustDefine("ratio", func(x, y expr.Value[float32]) expr.Value[float32] { return x.Div(y) })
	for _, c := range []struct {
		lacks                    string
		alter                    func(*hardware)
		float64, sum32, quotient bool // whether the device does those
	}{
		{"exact float64 arithmetic", func(h *hardware) { h.float64, h.float32 = 0, h.float32|fpIEEE }, false, true, true},
		{"exact float32 arithmetic", func(h *hardware) { h.float32 &^= 1 }, true, false, false},
		{"exact float32 division", func(h *hardware) { h.float32 &^= fpExactDivide }, true, true, false},
	} {
		t.Run(c.lacks, func(t *testing.T) {
			described := altered(t, c.alter)
			d, log := openEngine(t, described), preferDevice(t)
			got := []bool{
				onDevice(t, d, reduce.Sum, []float64{0.1}, []float64{0.2}),
				onDevice(t, d, reduce.Sum, []float32{tiny}, []float32{tiny}),
				onDevice(t, d, reduce.Avg, []float32{1}, []float32{0.3}),
				onDevice(t, d, ratio, []float32{1}, []float32{3}),
				onDevice(t, d, reduce.Sum, []uint8{1}, []uint8{2}),
			}
			quotient := c.quotient && described.float32&fpExactDivide != 0
			if want := []bool{c.float64, c.sum32, quotient, quotient, true}; !slices.Equal(got, want) {
				t.Errorf("the device has done %v, want %v", got, want)
			}
			if strings.Count(log.String(), "the host operator runs") != 1 || !strings.Contains(log.String(), c.lacks) {
				t.Errorf("the log is %q, want one warning with the reason", log)
			}
		})
	}
}

func TestADeviceWithoutFloatsIsMeasuredAndSumsExactly(t *testing.T) {
	if !everyOperator {
		t.Skip("it compiles seven programs")
	}
	d := openEngine(t, altered(t, func(h *hardware) { h.float32, h.float64, h.driver = 0, 0, "without floats" }))
	if rate, err := d.MeasuredBandwidth(); err != nil || rate <= 0 {
		t.Errorf("the bandwidth is %g: %v", rate, err)
	}
	preferDevice(t)
	var sum reduce.Accumulator
	must(t, accel.Accumulate(&sum, accel.Host([]float64{1e300, 1, -1e300})))
	if sum.Float64() != 1 || d.Stats().Kernels != 1 {
		t.Errorf("the sum is %g, by %d kernels", sum.Float64(), d.Stats().Kernels)
	}
}

func TestTheNegationOfTheLeastInt16IsNegative(t *testing.T) {
	d := openEngine(t, needDevices(t)[0])
	preferDevice(t)
	op := expr.MustDefine("negated", func(x, y expr.Value[int16]) expr.Value[int16] { return expr.Select(y.Neg().Lt(x), x, y) })
	if !onDevice(t, d, op, []int16{16, 16}, []int16{math.MinInt16, -17}) {
		t.Error("the host has done the work")
	}
}

func TestADevicesUUIDDoesNotDependOnWhichOthersAProcessSees(t *testing.T) {
	for extension, asked := range map[string]uintptr{
		"cl_khr_device_uuid": infoUUID, "cl_khr_pci_bus_info": infoPCIBus, "cl_amd_device_attribute_query": infoTopologyAMD,
	} {
		at := func(bus byte, ordinal int) driver.UUID {
			return identify("a GPU", ordinal, []string{extension}, func(which uintptr) []byte {
				if which != asked {
					t.Errorf("with %s the query is %#x", extension, which)
				}
				return slices.Repeat([]byte{bus}, 24)
			})
		}
		if at(1, 0) != at(1, 1) || at(1, 0) == at(2, 0) {
			t.Errorf("with %s one GPU is %x and %x, and another is %x", extension, at(1, 0), at(1, 1), at(2, 0))
		}
	}
	if identify("a CPU", 0, nil, nil) == identify("a CPU", 1, nil, nil) {
		t.Error("two devices without an address have one UUID")
	}
}
