package offload

import (
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// driverCalls counts the calls that a fast path is meant to avoid.
type driverCalls struct {
	newStream, newEvent, alloc, export, imports, reach, record, done, poolFree int
}

// fakeDevice counts calls and moves no data. Its work is complete at once and, unlike the
// emulator, it does not allocate. Package acceltest checks results, on the real back ends.
type fakeDevice struct {
	driver.Device
	index int
	next  driver.Addr
	calls driverCalls
}

func openFake(t *testing.T, index int) (*Device, *fakeDevice) {
	t.Helper()
	f := &fakeDevice{index: index, next: driver.Addr(index+1) << 40}
	d, err := Open("fake", index, func() (driver.Device, error) { return f, nil })
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	return d, f
}

func check(t *testing.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// expectCalls checks exactly which of the counted calls work makes.
func (f *fakeDevice) expectCalls(t *testing.T, what string, want driverCalls, work func()) {
	t.Helper()
	f.calls = driverCalls{}
	work()
	if f.calls != want {
		t.Errorf("%s made the driver calls %+v, want %+v", what, f.calls, want)
	}
}

func (f *fakeDevice) place(kind driver.Kind, origin driver.Origin, size int) driver.Allocation {
	a := driver.Allocation{Addr: f.next, Size: size, Kind: kind, Origin: origin}
	f.next += driver.Addr(size)
	if kind == driver.PinnedMemory {
		a.Host = unsafe.Pointer(&make([]byte, size)[0])
	}
	return a
}

func (f *fakeDevice) Info() driver.Info               { return driver.Info{Backend: "fake", Index: f.index} }
func (f *fakeDevice) SetPoolLimit(int64) error        { return nil }
func (f *fakeDevice) TrimPool(int64) error            { return nil }
func (f *fakeDevice) Release(driver.Allocation) error { return nil }
func (f *fakeDevice) Close() error                    { return nil }

func (f *fakeDevice) Alloc(kind driver.Kind, size int) (driver.Allocation, error) {
	f.calls.alloc++
	return f.place(kind, driver.Allocated, size), nil
}

func (f *fakeDevice) Export(driver.Allocation) (driver.Handle, error) {
	f.calls.export++
	return driver.Handle{}, nil
}

func (f *fakeDevice) Import(_ driver.Handle, size int) (driver.Allocation, error) {
	f.calls.imports++
	return f.place(driver.DeviceMemory, driver.Imported, size), nil
}

func (f *fakeDevice) Reach(driver.Device) bool {
	f.calls.reach++
	return true
}

func (f *fakeDevice) NewStream() (driver.Stream, error) {
	f.calls.newStream++
	return &fakeStream{device: f}, nil
}

func (f *fakeDevice) NewEvent() (driver.Event, error) {
	f.calls.newEvent++
	return fakeEvent{}, nil
}

type fakeEvent struct{}

func (fakeEvent) Done() (bool, error) { return true, nil }
func (fakeEvent) Close() error        { return nil }

type fakeStream struct {
	driver.Stream
	device *fakeDevice
}

func (s *fakeStream) Copy(_, _ driver.Addr, _ int) error { return nil }
func (s *fakeStream) Close() error                       { return nil }

func (s *fakeStream) Fold(_ *fold.Kernel, _ fold.Pass, _, _ []driver.Addr, _ int) error { return nil }

func (s *fakeStream) Alloc(size int) (driver.Allocation, error) {
	return s.device.place(driver.DeviceMemory, driver.Pooled, size), nil
}

func (s *fakeStream) Free(driver.Allocation) error {
	s.device.calls.poolFree++
	return nil
}

func (s *fakeStream) Record(driver.Event) error {
	s.device.calls.record++
	return nil
}

func (s *fakeStream) Done() (bool, error) {
	s.device.calls.done++
	return true, nil
}
