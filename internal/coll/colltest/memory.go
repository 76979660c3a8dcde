package colltest

import (
	"log/slog"
	"testing"

	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Memory allocates an operand of more than zero bytes.
type Memory func(size int) (offload.View, error)

// Heap allocates ordinary host memory.
func Heap(size int) (offload.View, error) { return offload.BytesView(make([]byte, size)), nil }

// Shared returns host memory that neighbours can map.
func Shared(s *shmem.Segment) Memory {
	return func(size int) (offload.View, error) {
		b, extent, err := s.Alloc(size)
		if err != nil {
			return offload.View{}, err
		}
		release := func() error { return s.Free(b, extent) }
		return offload.SharedView(b, size, offload.Shared{Segment: s.ID(), Offset: extent.Offset, Size: extent.Size, Release: release}), nil
	}
}

// Alloc returns an operand that the test's cleanup frees. A size of zero gives an empty view.
func (m Memory) Alloc(t testing.TB, size int) offload.View {
	t.Helper()
	if size == 0 {
		return offload.View{}
	}
	v, err := m(size)
	must(t, err)
	if shared, _ := v.Shared(); shared != nil || v.Device() != nil {
		t.Cleanup(func() { must(t, offload.Free(v)) })
	}
	return v
}

// GPU is an emulated device.
type GPU struct {
	device *offload.Device
	before offload.Counters
}

// OpenGPU opens an emulated device until the test ends. By default devices 0 and 1 can reach each other's
// memory, and so can devices 2 and 3.
func OpenGPU(t testing.TB, index int) *GPU {
	t.Helper()
	d, err := emu.Open(index)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return &GPU{device: opaque.Unwrap(d)}
}

// timeSliced is a device that says it runs one process at a time.
type timeSliced struct{ driver.Device }

func (d timeSliced) Info() driver.Info {
	info := d.Device.Info()
	info.Backend, info.TimeSliced = "sliced", true
	return info
}

func (timeSliced) Close() error { return nil }

// TimeSliced returns the same GPU as it would be without MPS.
func (g *GPU) TimeSliced(t testing.TB) *GPU {
	t.Helper()
	var sliced timeSliced
	must(t, g.device.Driver(func(d driver.Device) error {
		sliced.Device = d
		return nil
	}))
	d, err := offload.Open("sliced", g.device.Info().Index, func() (driver.Device, error) { return sliced, nil })
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return &GPU{device: d}
}

// Device returns the engine's device.
func (g *GPU) Device() *offload.Device { return g.device }

// Exportable allocates device memory that neighbours can map.
func (g *GPU) Exportable(size int) (offload.View, error) {
	return g.device.Alloc(driver.DeviceMemory, size)
}

// Managed allocates device memory that cannot be exported.
func (g *GPU) Managed(size int) (offload.View, error) {
	return g.device.Alloc(driver.ManagedMemory, size)
}

// Unshared allocates device memory that neither other processes nor other devices can map.
func (g *GPU) Unshared(size int) (offload.View, error) { return g.device.AllocUnshared(size) }

// Pooled allocates device memory from the pool.
func (g *GPU) Pooled(size int) (offload.View, error) {
	s, err := g.device.DefaultStream()
	if err != nil {
		return offload.View{}, err
	}
	return s.Alloc(size)
}

// Work is what a device has been asked to do. The first three fields count bytes.
type Work struct{ Up, Down, Within, Kernels int64 }

// Work returns what the device has been asked to do since the previous call of Work.
func (g *GPU) Work() Work {
	before, now := g.before, g.device.Counters()
	g.before = now
	return Work{now.Up - before.Up, now.Down - before.Down, now.Within - before.Within, now.DeviceFolds - before.DeviceFolds}
}

// Policy returns the policy for a value of settings.Offload.
func Policy(setting string) *offload.Policy {
	return offload.NewPolicy(setting, slog.New(slog.DiscardHandler))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
