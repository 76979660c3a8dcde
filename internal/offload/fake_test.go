package offload

import (
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// fakeMemory is the size of a fake device. Its pool keeps 1 GiB.
const fakeMemory = 16 << 30

// driverCalls counts the calls that a fast path is meant to avoid.
type driverCalls struct {
	newStream, newEvent, alloc, release, export, imports, reach, record, done int
}

// fakeDevice counts calls and moves no data. Its work is complete at once unless a test holds a stream
// back and, unlike the emulator, it does not allocate. Package acceltest checks results, on the real back ends.
type fakeDevice struct {
	driver.Device
	info driver.Info

	mu        sync.Mutex // guards the rest, and the device's streams and events
	calls     driverCalls
	live      map[driver.Addr]driver.Allocation
	used      int64 // bytes of device memory
	streams   map[*fakeStream]bool
	events    int
	exportErr error
	importErr error
	kernelErr error
}

// openFake opens a device that is a GPU of its own, after the changes have been applied to its properties.
// The test fails if the engine leaves anything of the driver's behind.
func openFake(t *testing.T, index int, changes ...func(*driver.Info)) (*Device, *fakeDevice) {
	t.Helper()
	f := newFake(index)
	for _, change := range changes {
		change(&f.info)
	}
	d, err := Open("fake", index, func() (driver.Device, error) { return f, nil })
	check(t, err)
	t.Cleanup(func() {
		if err := d.Close(); !errors.Is(err, ErrClosed) {
			check(t, err)
		}
	})
	return d, f
}

func newFake(index int) *fakeDevice {
	return &fakeDevice{
		info: driver.Info{Backend: "fake", Index: index, UUID: newGPU(), Memory: fakeMemory, Tuning: fakeTuning},
		live: map[driver.Addr]driver.Allocation{}, streams: map[*fakeStream]bool{},
	}
}

// newGPU returns a UUID that no other process of the machine uses.
func newGPU() driver.UUID { return driver.UUID([]byte(rand.Text())) }

func check(t *testing.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// locked runs access, which reads or changes the device's state.
func (f *fakeDevice) locked(access func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	access()
}

// callsOf returns the counted calls that work makes.
func (f *fakeDevice) callsOf(work func()) (calls driverCalls) {
	f.locked(func() { f.calls = driverCalls{} })
	work()
	f.locked(func() { calls = f.calls })
	return calls
}

// expectCalls checks exactly which of the counted calls work makes.
func (f *fakeDevice) expectCalls(t *testing.T, what string, want driverCalls, work func()) {
	t.Helper()
	if got := f.callsOf(work); got != want {
		t.Errorf("%s made the driver calls %+v, want %+v", what, got, want)
	}
}

// has reports whether addr is allocated or mapped.
func (f *fakeDevice) has(addr driver.Addr) bool {
	_, err := f.Lookup(addr, 1)
	return err == nil
}

// place makes an allocation at the lowest free address, so addresses are soon reused.
func (f *fakeDevice) place(kind driver.Kind, origin driver.Origin, size int) (driver.Allocation, error) {
	a := driver.Allocation{Addr: driver.Addr(f.info.Index+1) << 56, Size: size, Kind: kind, Origin: origin}
	if f.used+deviceBytes(a) > f.info.Memory {
		return driver.Allocation{}, driver.ErrOutOfMemory
	}
	for f.live[a.Addr].Size != 0 {
		a.Addr += fakeMemory
	}
	if kind == driver.PinnedMemory {
		a.Host = unsafe.Pointer(&make([]byte, size)[0])
	}
	f.live[a.Addr] = a
	f.used += deviceBytes(a)
	return a, nil
}

func deviceBytes(a driver.Allocation) int64 {
	if a.Kind != driver.DeviceMemory || a.Origin == driver.Imported {
		return 0
	}
	return int64(a.Size)
}

func (f *fakeDevice) Info() driver.Info       { return f.info }
func (f *fakeDevice) Load(*fold.Kernel) error { return nil }
func (f *fakeDevice) LoadBuiltIn() error      { return nil }

func (f *fakeDevice) FreeMemory() (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.info.Memory - f.used, nil
}

func (f *fakeDevice) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.live)+len(f.streams)+f.events != 0 {
		return fmt.Errorf("%d allocations, %d streams and %d events are left", len(f.live), len(f.streams), f.events)
	}
	return nil
}

func (f *fakeDevice) Alloc(kind driver.Kind, size int) (driver.Allocation, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls.alloc++
	return f.place(kind, driver.Allocated, size)
}

func (f *fakeDevice) AllocUnshared(size int) (driver.Allocation, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls.alloc++
	return f.place(driver.DeviceMemory, driver.Unshared, size)
}

// Release waits for all the device's streams, as a GPU's driver does.
func (f *fakeDevice) Release(a driver.Allocation) error {
	for !f.isIdle() {
		time.Sleep(100 * time.Microsecond)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls.release++
	if f.live[a.Addr] != a {
		panic(fmt.Sprintf("released %+v, which is not an allocation", a)) // the engine may ignore an error
	}
	delete(f.live, a.Addr)
	f.used -= deviceBytes(a)
	return nil
}

func (f *fakeDevice) isIdle() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.streams {
		if !s.barriers.passed() {
			return false
		}
	}
	return true
}

func (f *fakeDevice) Lookup(addr driver.Addr, _ int) (driver.Allocation, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.find(addr)
}

func (f *fakeDevice) find(addr driver.Addr) (driver.Allocation, error) {
	if a := f.live[addr-addr%fakeMemory]; addr < a.Addr+driver.Addr(a.Size) {
		return a, nil
	}
	return driver.Allocation{}, errors.New("unknown address")
}

func (f *fakeDevice) Export(driver.Allocation) (driver.Handle, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls.export++
	return driver.Handle{}, f.exportErr
}

func (f *fakeDevice) Import(_ driver.Handle, size int) (driver.Allocation, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls.imports++
	if f.importErr != nil {
		return driver.Allocation{}, f.importErr
	}
	return f.place(driver.DeviceMemory, driver.Imported, size)
}

func (f *fakeDevice) Reach(driver.Device) bool {
	f.locked(func() { f.calls.reach++ })
	return true
}

func (f *fakeDevice) NewStream() (driver.Stream, error) {
	s := &fakeStream{device: f}
	f.locked(func() {
		f.calls.newStream++
		f.streams[s] = true
	})
	return s, nil
}

func (f *fakeDevice) NewEvent() (driver.Event, error) {
	f.locked(func() {
		f.calls.newEvent++
		f.events++
	})
	return &fakeEvent{device: f}, nil
}

const fakeSwitch, shortMove = 120e-6, 8 << 20

var fakeTuning = driver.Tuning{Switch: fakeSwitch, SwitchRemedy: "start them with gompirun --mps", SmallUpload: 32 << 10, ShortMove: shortMove}

// Poll has nothing to do, since the fake streams store and read their words themselves.
func (*fakeDevice) Poll(driver.Addr) {}
