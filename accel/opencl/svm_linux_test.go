//go:build amd64 || arm64

package opencl

import (
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func (r *fixture) allocAndRelease(size, times int) {
	for i := range 2 * times {
		a, err := r.device.Alloc([...]driver.Kind{driver.DeviceMemory, driver.PinnedMemory}[i%2], size)
		if err == nil {
			err = r.device.Release(a)
		}
		if err != nil {
			r.Error(err)
			return
		}
	}
}

func TestGoroutinesAllocateTogether(t *testing.T) {
	r := newFixture(t, needDevices(t)[0])
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { r.allocAndRelease(812, 50) })
	}
	all.Wait()
}

// besideMappings calls work while other threads map memory, and fails the test if they lose any.
func besideMappings(t *testing.T, work func()) {
	var done atomic.Bool
	var mappers sync.WaitGroup
	for range 4 {
		mappers.Go(func() {
			debug.SetPanicOnFault(true)
			defer func() {
				if fault := recover(); fault != nil {
					t.Error("a mapping is gone:", fault)
				}
			}()
			for !done.Load() {
				theirs, err := unix.Mmap(-1, 0, largeBlock/2, unix.PROT_READ|unix.PROT_WRITE, unbacked)
				if err == nil {
					time.Sleep(time.Millisecond)
					theirs[0] = 1
					err = unix.Munmap(theirs)
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	defer mappers.Wait()
	defer done.Store(true)
	work()
}

const largeBlock = 96 << 20

func TestAFreeLeavesTheMappingsOfOtherThreadsAlone(t *testing.T) {
	r := newFixture(t, needDevices(t)[0])
	besideMappings(t, func() { r.allocAndRelease(largeBlock, 20) })
}

func TestNobodyMapsABlocksAddressesWhileTheHeadroomIsVacated(t *testing.T) {
	if !inChild(t) { // this process has the gap that its own headroom has left
		return
	}
	h := reserveHeadroom()
	defer h.release()
	block := span{size: largeBlock}
	if !block.reserve() || uintptr(block.start) > uintptr(h.rest.start) {
		t.Skip("addresses are scarce, or are handed out from the bottom")
	}
	besideMappings(t, func() {
		for round := range 20 {
			h.vacate(largeBlock, func() {
				block.release()
				time.Sleep(3 * time.Millisecond)
				if !block.reserve() {
					t.Fatalf("in round %d another thread has mapped the block's addresses", round)
				}
			})
			block.start = nil
			if !block.reserve() {
				t.Fatal("no block can be reserved")
			}
		}
	})
}
