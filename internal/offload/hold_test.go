package offload_test

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

const heldSize = 64

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sharedView() (v offload.View, releases *atomic.Int32) {
	releases = new(atomic.Int32)
	return offload.SharedView(make([]byte, heldSize), heldSize, offload.Shared{Release: func() error {
		releases.Add(1)
		return nil
	}}), releases
}

func expectFreed(t *testing.T, v offload.View) {
	t.Helper()
	for use, err := range map[string]error{"Hold": v.Hold(), "Free": offload.Free(v), "Readable": v.Readable()} {
		if !errors.Is(err, offload.ErrFreed) {
			t.Fatalf("%s after Free gave the error %v", use, err)
		}
	}
}

func TestHeldSharedMemoryIsReleasedByTheLastDrop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, releases := sharedView()
		expect := func(when string, want int32) {
			synctest.Wait()
			if got := releases.Load(); got != want {
				t.Errorf("%s, the memory has been released %d times, want %d", when, got, want)
			}
		}
		part := v.Range(8, 8)
		succeeds(t, v.Hold())
		succeeds(t, part.Hold())
		succeeds(t, offload.Free(v))
		expectFreed(t, v)
		expect("after Free", 0)
		v.Drop()
		expect("after the first Drop", 0)
		part.Drop()
		expect("after the last Drop", 1)
		expectFreed(t, v)
		expect("after a refused Hold", 1)
	})
}

func TestFreeAfterTheLastDropReleasesAtOnce(t *testing.T) {
	v, releases := sharedView()
	succeeds(t, v.Hold())
	v.Drop()
	succeeds(t, offload.Free(v))
	if n := releases.Load(); n != 1 {
		t.Errorf("the memory has been released %d times", n)
	}
	expectFreed(t, v)
}

func TestHoldsThatRaceWithFreeLeadToOneRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 200 {
			v, releases := sharedView()
			var holders sync.WaitGroup
			for range 3 {
				holders.Go(func() {
					for i := 0; i < 20 && v.Hold() == nil; i++ {
						runtime.Gosched()
						if releases.Load() > 0 {
							t.Error("the memory was released while it was held")
						}
						v.Drop()
					}
				})
			}
			runtime.Gosched()
			succeeds(t, offload.Free(v))
			holders.Wait()
			synctest.Wait()
			if n := releases.Load(); n != 1 {
				t.Fatalf("the memory has been released %d times", n)
			}
		}
	})
}

func openEmu(t *testing.T) *offload.Device {
	device, err := emu.Open(0)
	succeeds(t, err)
	d := opaque.Unwrap(device)
	t.Cleanup(func() {
		if err := d.Close(); err != nil && !errors.Is(err, offload.ErrClosed) {
			t.Error(err)
		}
	})
	return d
}

// allocated reports whether the driver still knows the address of v.
func allocated(t *testing.T, v offload.View) bool {
	wrapped, err := v.Device().Wrap(v.Addr(), v.Size())
	if err == nil {
		succeeds(t, offload.Free(wrapped))
	}
	return err == nil
}

// poolIsInUse reports whether the pool of v's device has handed out any memory.
func poolIsInUse(t *testing.T, v offload.View) bool {
	used, _, _, err := v.Device().Pool()
	succeeds(t, err)
	return used > 0
}

func TestHeldDeviceMemoryIsReleasedByTheLastDrop(t *testing.T) {
	d := openEmu(t)
	stream, err := d.NewStream()
	succeeds(t, err)
	syncStream, err := d.AcquireStream()
	succeeds(t, err)
	defer func() { succeeds(t, syncStream.Release()) }()
	origins := map[string]struct {
		alloc     func(int) (offload.View, error)
		allocated func(*testing.T, offload.View) bool
	}{
		"allocated": {func(size int) (offload.View, error) { return d.Alloc(driver.DeviceMemory, size) }, allocated},
		"pooled":    {stream.Alloc, poolIsInUse},
	}
	frees := map[string]func(offload.View) error{"Free": offload.Free, "Stream.Free": stream.Free, "SyncStream.Free": syncStream.Free}
	for origin, o := range origins {
		for name, free := range frees {
			t.Run(origin+"/"+name, func(t *testing.T) {
				v, err := o.alloc(heldSize)
				succeeds(t, err)
				succeeds(t, errors.Join(v.Hold(), v.Hold(), free(v)))
				expectFreed(t, v)
				v.Drop()
				succeeds(t, errors.Join(stream.Sync(t.Context()), syncStream.Wait()))
				if !o.allocated(t, v) {
					t.Fatal("the memory was released while it was held")
				}
				v.Drop()
				for start := time.Now(); o.allocated(t, v); time.Sleep(100 * time.Microsecond) {
					if time.Since(start) > time.Minute {
						t.Fatal("the last Drop does not release the memory")
					}
				}
			})
		}
	}
}

func TestADeviceClosesUnlessItsPinnedMemoryIsHeld(t *testing.T) {
	d := openEmu(t)
	pinned, err := d.Alloc(driver.PinnedMemory, heldSize)
	succeeds(t, err)
	onDevice, err := d.Alloc(driver.DeviceMemory, heldSize)
	succeeds(t, err)
	succeeds(t, errors.Join(pinned.Hold(), onDevice.Hold(), offload.Free(pinned), offload.Free(onDevice)))
	if err := d.Close(); err == nil || !allocated(t, pinned) {
		t.Fatalf("closing the device gave the error %v, or released its pinned memory", err)
	}
	pinned.Drop()
	succeeds(t, d.Close()) // the emulator reports memory that was not released
	onDevice.Drop()
}
