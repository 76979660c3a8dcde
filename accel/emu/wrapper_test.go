package emu

import (
	"crypto/rand"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/acceltest"
)

var errInjected = errors.New("injected failure")

// A spy wraps a device to count what the engine asks of it, and to refuse some of that.
type spy struct {
	driver.Device
	id driver.UUID // its own, so that no other test's process seems to share it

	awaits, folds, releases, streams atomic.Int64

	maxAlloc   int // the largest allocation of device memory, if not 0
	timeSliced bool
	noPinned   atomic.Bool
	failCopies atomic.Bool
	failLoads  atomic.Bool
}

// newSpy returns a device that has never been measured.
func newSpy(t *testing.T) *spy {
	acceltest.IsolateCache(t)
	return &spy{id: driver.UUID([]byte(rand.Text()))}
}

// inAnotherProcess returns the same device as another process would see it.
func (s *spy) inAnotherProcess() *spy { return &spy{id: s.id, timeSliced: s.timeSliced} }

// open opens the spy until the test ends. Spies of different indexes are open side by side.
func (s *spy) open(t *testing.T, index int) (*accel.Device, *offload.Device) {
	t.Helper()
	d, err := offload.Open("emu", index, func() (_ driver.Device, err error) {
		s.Device, err = open(index)
		return s, err
	})
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return opaque.Wrap[accel.Device](d), d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *spy) Info() driver.Info {
	info := s.Device.Info()
	info.UUID, info.TimeSliced = s.id, s.timeSliced
	return info
}

func (s *spy) Alloc(kind driver.Kind, size int) (driver.Allocation, error) {
	if kind == driver.PinnedMemory && s.noPinned.Load() || kind == driver.DeviceMemory && s.maxAlloc != 0 && size > s.maxAlloc {
		return driver.Allocation{}, driver.ErrOutOfMemory
	}
	return s.Device.Alloc(kind, size)
}

func (s *spy) Load(k *fold.Kernel) error {
	if s.failLoads.Load() {
		return errInjected
	}
	return s.Device.Load(k)
}

func (s *spy) Release(b driver.Allocation) error {
	s.releases.Add(1)
	return s.Device.Release(b)
}

func (s *spy) NewStream() (driver.Stream, error) {
	s.streams.Add(1)
	inner, err := s.Device.NewStream()
	return spyStream{inner, s}, err
}

type spyStream struct {
	driver.Stream
	spy *spy
}

func (s spyStream) Copy(dst, src driver.Addr, size int) error {
	if s.spy.failCopies.Load() {
		return errInjected
	}
	return s.Stream.Copy(dst, src, size)
}

func (s spyStream) Await(word driver.Addr, value uint32) error {
	s.spy.awaits.Add(1)
	return s.Stream.Await(word, value)
}

func (s spyStream) Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) error {
	s.spy.folds.Add(1)
	return s.Stream.Fold(k, pass, dsts, srcs, count)
}
