package emu

import (
	"bytes"
	"runtime"
	"sync/atomic"
	"testing"
	"unsafe"

	"go.uber.org/goleak"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func TestHostCannotDereference(t *testing.T) {
	r := newFixture(t, 0)
	for _, kind := range []driver.Kind{driver.DeviceMemory, driver.PinnedMemory} {
		b := r.allocated(r.device.Alloc(kind, 4))
		err := withAccess(func() error {
			t.Errorf("the host reads %#x at %#x", (*(**atomic.Uint32)(unsafe.Pointer(&b.Addr))).Load(), b.Addr)
			return nil
		})
		r.expect("reading", err, errIllegalAddress)
	}
}

func TestFreshMemoryIsPoisoned(t *testing.T) {
	r := newFixture(t, 0)
	for _, kind := range []driver.Kind{driver.DeviceMemory, driver.PinnedMemory, driver.ManagedMemory} {
		r.expectBytes(r.allocated(r.device.Alloc(kind, 100_003)).Addr, 100_003, poisonByte)
	}
	huge := r.alloc(5 << 30)
	r.expectBytes(huge.Addr, poisonEdge, poisonByte)
	r.expectBytes(huge.Addr+5<<30-poisonEdge, poisonEdge, poisonByte)
	r.expectBytes(r.unshared(1000).Addr, 1000, poisonByte)
}

func TestCapacity(t *testing.T) {
	r, same, other := newFixture(t, 0), newFixture(t, 0), newFixture(t, 1)
	all := r.alloc(deviceMemory)
	_, err := same.device.Alloc(driver.DeviceMemory, 1)
	r.expect("one more byte", err, driver.ErrOutOfMemory)
	_, err = r.device.AllocUnshared(1)
	r.expect("one more byte of unshared memory", err, driver.ErrOutOfMemory)
	_, err = r.device.Alloc(driver.PinnedMemory, 1<<60)
	r.expect("more than the host has", err, driver.ErrOutOfMemory)
	other.alloc(1)
	r.must(r.device.Release(all))

	// Both sorts of device memory come out of one budget, and go back to it.
	all = r.unshared(deviceMemory)
	_, err = r.device.Alloc(driver.DeviceMemory, 1)
	r.expect("one byte more than the unshared memory", err, driver.ErrOutOfMemory)
	r.must(r.device.Release(all))
	r.alloc(deviceMemory)
}

func TestOverlappingPins(t *testing.T) {
	r, other := newFixture(t, 0), newFixture(t, 2)
	host := make([]byte, 100)
	first := r.allocated(r.device.Pin(pointer(host[10:]), 10, true))
	for _, span := range [][2]int{{10, 10}, {0, 11}, {19, 5}, {12, 1}, {0, 100}} {
		_, err := other.device.Pin(pointer(host[span[0]:]), span[1], true)
		r.expect("overlapping a pin", err, errPinned)
	}
	_, err := r.device.Pin(r.allocated(r.device.Alloc(driver.PinnedMemory, 8)).Host, 8, false)
	r.expect("overlapping a pinned allocation", err, errPinned)
	r.must(r.device.Release(first))
	r.allocated(other.device.Pin(pointer(host), 100, false))
}

// TestMissingWaitsShow makes two mistakes until each has had its effect.
func TestMissingWaitsShow(t *testing.T) {
	const tries = 10_000
	for _, procs := range []int{1, 2} {
		previous := runtime.GOMAXPROCS(procs)
		t.Cleanup(func() { runtime.GOMAXPROCS(previous) })
		r := newFixture(t, 0)
		b, other := r.allocated(r.device.Alloc(driver.PinnedMemory, 4)), r.newStream()
		var hostEarly, streamEarly bool
		for i := uint32(1); i < tries && (!hostEarly || !streamEarly); i++ {
			r.must(r.stream.Signal(b.Addr, 2*i))
			hostEarly = hostEarly || word(hostBytes(b)).Load() != 2*i
			r.must(other.Signal(b.Addr, 2*i+1))
			r.must(finish(r.stream.Done))
			r.must(finish(other.Done))
			streamEarly = streamEarly || word(hostBytes(b)).Load() == 2*i
		}
		if !hostEarly || !streamEarly {
			t.Errorf("GOMAXPROCS=%d: the host got ahead: %v; a later stream got ahead: %v", procs, hostEarly, streamEarly)
		}
	}
}

func TestIdleStreamsHaveNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	r := newFixture(t, 0)
	r.expectBytes(r.alloc(8).Addr, 8, poisonByte)
}

func TestCloseWaitsForQueuedWork(t *testing.T) {
	r, owner := newFixture(t, 0), newFixture(t, 1)
	b := owner.allocated(owner.device.Alloc(driver.PinnedMemory, 1<<20))
	for i := range 100 {
		r.must(r.stream.Fill(b.Addr, uint32(i), 1, b.Size))
	}
	r.must(r.stream.Close())
	r.must(r.device.Close())
	if !bytes.Equal(hostBytes(b), bytes.Repeat([]byte{99}, b.Size)) {
		t.Error("Close returned before the last fill")
	}
}

func TestCloseReclaimsWhatIsLeft(t *testing.T) {
	r := newFixture(t, 3)
	r.alloc(1 << 20)
	r.unshared(1 << 20)
	r.block(r.stream)
	r.expect("Close", r.device.Close(), errLeak)
	if free, err := newFixture(t, 3).device.FreeMemory(); free != deviceMemory || err != nil {
		t.Errorf("%d of %d bytes are free, %v", free, deviceMemory, err)
	}
}
