package drivertest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// timeout bounds every wait, so that a hang fails the test that caused it.
	timeout = 2 * time.Minute
	// canary surrounds every destination.
	canary = 0xc5
)

// A fixture is one test's view of one device, with a stream. Its methods end the test at an
// error, and what they make is undone when the test ends.
type fixture struct {
	*suite
	*testing.T
	device driver.Device
	stream driver.Stream
}

func (s *suite) newFixture(t *testing.T, d driver.Device) *fixture {
	r := &fixture{suite: s, T: t, device: d}
	r.stream = r.newStream()
	return r
}

// run is testing.T.Run with a fresh stream.
func (r *fixture) run(name string, test func(*fixture)) {
	r.Run(name, func(t *testing.T) { test(r.newFixture(t, r.device)) })
}

func (r *fixture) must(err error) {
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

func (r *fixture) newStream() driver.Stream {
	r.Helper()
	s, err := r.device.NewStream()
	r.must(err)
	atEnd(r.T, func() error { return errors.Join(poll(s.Done), s.Close()) })
	return s
}

func (r *fixture) newEvent() driver.Event {
	r.Helper()
	e, err := r.device.NewEvent()
	r.must(err)
	atEnd(r.T, e.Close)
	return e
}

func (r *fixture) alloc(kind driver.Kind, size int) driver.Allocation {
	r.Helper()
	b, err := r.device.Alloc(kind, size)
	r.must(err)
	r.releaseAtEnd(b)
	return b
}

func (r *fixture) releaseAtEnd(b driver.Allocation) {
	atEnd(r.T, func() error { return errors.Join(poll(r.stream.Done), r.device.Release(b)) })
}

func (r *fixture) unshared(size int) driver.Allocation {
	r.Helper()
	b, err := r.device.AllocUnshared(size)
	r.must(err)
	r.releaseAtEnd(b)
	return b
}

// places returns an allocation of each sort that the device can make for itself.
func (r *fixture) places(size int) map[string]driver.Allocation {
	r.Helper()
	places := map[string]driver.Allocation{
		"device":   r.alloc(driver.DeviceMemory, size),
		"pinned":   r.alloc(driver.PinnedMemory, size),
		"unshared": r.unshared(size),
	}
	if r.has(driver.Managed) {
		places["managed"] = r.alloc(driver.ManagedMemory, size)
	}
	return places
}

// managedIfAny returns ManagedMemory, or DeviceMemory on a device without that.
func (r *fixture) managedIfAny() driver.Kind {
	if r.has(driver.Managed) {
		return driver.ManagedMemory
	}
	return driver.DeviceMemory
}

// allocWith returns a new allocation with data in it.
func (r *fixture) allocWith(kind driver.Kind, data []byte) driver.Allocation {
	r.Helper()
	b := r.alloc(kind, len(data))
	r.must(r.stream.Upload(b.Addr, data))
	return b
}

func (r *fixture) sync() {
	r.Helper()
	r.must(poll(r.stream.Done))
}

func (r *fixture) download(addr driver.Addr, size int) []byte {
	r.Helper()
	got := make([]byte, size)
	r.must(r.stream.Download(got, addr))
	return got
}

// expect checks the bytes at addr, after the stream's work.
func (r *fixture) expect(what string, addr driver.Addr, want []byte) {
	r.Helper()
	r.equal(what, r.download(addr, len(want)), want)
}

func (r *fixture) equal(what string, got, want []byte) {
	if i := firstDifference(got, want); i >= 0 {
		r.Helper()
		r.Fatalf("%s: byte %d of %d is %#02x, want %#02x", what, i, len(want), got[i], want[i])
	}
}

func (r *fixture) sumOf(kind fold.Kind) *fold.Kernel {
	r.Helper()
	k, err := fold.Lookup(kind, fold.Sum)
	r.must(err)
	return k
}

// poll waits until done says so.
func poll(done func() (bool, error)) error {
	for began := time.Now(); time.Since(began) < timeout; runtime.Gosched() {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return errors.New("queued work never finished")
}

// firstDifference compares slices of one length, and returns -1 if they are equal.
func firstDifference(a, b []byte) int {
	if bytes.Equal(a, b) {
		return -1
	}
	i := 0
	for a[i] == b[i] {
		i++
	}
	return i
}

func noise(size int, seed uint64) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(b) // it cannot fail
	return b
}

func filled(size int, value byte) []byte { return bytes.Repeat([]byte{value}, size) }

// doubled is what a uint8 Sum of b with itself gives.
func doubled(b []byte) []byte {
	sum := make([]byte, len(b))
	for i, v := range b {
		sum[i] = v + v
	}
	return sum
}

// double queues a uint8 Sum of src with itself.
func double(s driver.Kernels, dst, src driver.Addr, size int) error {
	k, err := fold.Lookup(fold.Uint8, fold.Sum)
	if err != nil {
		return err
	}
	return s.Fold(k, fold.Pass{}, []driver.Addr{dst}, []driver.Addr{src, src}, size)
}

func at(b driver.Allocation, offset int) driver.Addr { return b.Addr + driver.Addr(offset) }

func hostBytes(b driver.Allocation) []byte { return unsafe.Slice((*byte)(b.Host), b.Size) }

func hostWord(b driver.Allocation, offset int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Add(b.Host, offset))
}

// store and load access a word that a stream awaits or signals.

func (r *fixture) store(b driver.Allocation, offset int, value uint32) {
	hostWord(b, offset).Store(value)
	r.device.Poll(at(b, offset))
}

func (r *fixture) load(b driver.Allocation, offset int) uint32 {
	r.device.Poll(at(b, offset))
	return hostWord(b, offset).Load()
}

func pointer(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }
