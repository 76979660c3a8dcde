package drivertest

import (
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// poolAllocSize is well above the steps in which a driver reserves memory.
const poolAllocSize = 64 << 20

func (r *fixture) poolUsage() (used, reserved int64) {
	r.Helper()
	used, reserved, err := r.device.PoolUsage()
	r.must(err)
	if used < 0 || reserved < 0 {
		r.Fatalf("the pool has %d bytes in use and %d reserved", used, reserved)
	}
	return used, reserved
}

// keepPool has the pool keep what is freed, until the test ends.
func (r *fixture) keepPool() {
	r.Helper()
	r.must(r.device.SetPoolLimit(1 << 40))
	atEnd(r.T, func() error { return errors.Join(r.device.SetPoolLimit(0), r.device.TrimPool(0)) })
}

// cycle makes n allocations, uses them and frees them, all of it complete on return.
func (r *fixture) cycle(n int) {
	r.Helper()
	// Download is where a driver is surest to notice that the frees are done.
	witness := r.alloc(driver.DeviceMemory, 1)
	var blocks []driver.Allocation
	for range n {
		b, err := r.stream.Alloc(poolAllocSize)
		r.must(err)
		blocks = append(blocks, b)
	}
	r.sync()
	if used, reserved := r.poolUsage(); used < int64(n)*poolAllocSize || reserved < used {
		r.Errorf("with %d allocations of %d: %d bytes in use, %d reserved", n, poolAllocSize, used, reserved)
	}
	for _, b := range blocks {
		r.must(r.stream.Fill(at(b, poolAllocSize-1), 5, 1, 1))
		r.must(r.stream.Copy(witness.Addr, at(b, poolAllocSize-1), 1))
		r.must(r.stream.Free(b))
	}
	r.expect("the last byte", witness.Addr, []byte{5})
}

func (r *fixture) expectReserved(when string, least, most int64) {
	r.Helper()
	if used, reserved := r.poolUsage(); used != 0 || reserved < least || reserved > most {
		r.Errorf("%s: %d bytes in use and %d reserved, want 0 and %d to %d", when, used, reserved, least, most)
	}
}

func testPool(r *fixture) {
	r.run("Blocks", func(r *fixture) {
		var blocks []driver.Allocation
		for i, size := range []int{1, 1, 255, 257, 4096, 3<<20 + 1} {
			b := r.pooled(size)
			r.checkFresh(b, driver.DeviceMemory, driver.Pooled, size)
			r.must(r.stream.Upload(b.Addr, noise(size, uint64(i))))
			blocks = append(blocks, b)
		}
		for i, b := range blocks {
			r.expect(fmt.Sprintf("%+v", b), b.Addr, noise(b.Size, uint64(i)))
			r.must(checkLookup(r.device, b))
		}
	})
	r.run("LimitAndTrim", func(r *fixture) {
		r.keepPool()
		r.must(r.device.TrimPool(0))
		r.cycle(4)
		_, kept := r.poolUsage()
		r.expectReserved("under a high limit", 4*poolAllocSize, 8*poolAllocSize)
		r.cycle(4)
		r.expectReserved("after the same again", 4*poolAllocSize, kept)
		r.must(r.device.TrimPool(kept))
		r.expectReserved("trimmed to what it holds", kept, kept)
		r.must(r.device.TrimPool(2 * poolAllocSize))
		r.expectReserved("trimmed to two allocations", 0, 2*poolAllocSize)
		r.must(r.device.TrimPool(0))
		r.expectReserved("trimmed to nothing", 0, 0)
		r.must(r.device.SetPoolLimit(0))
		r.cycle(2)
		r.expectReserved("under a limit of nothing", 0, 0)
	})
	r.run("Reuse", func(r *fixture) {
		// In all, more than any device has.
		r.keepPool()
		for range r.scale(10, 200, 4000) {
			b, err := r.stream.Alloc(poolAllocSize)
			r.must(err)
			r.must(r.stream.Free(b))
		}
		r.sync()
		r.expectReserved("after one allocation at a time", poolAllocSize, 4*poolAllocSize)
	})
	r.run("FreeInFlight", testFreeInFlight)
	r.run("FreeOnAnotherStream", func(r *fixture) {
		out, other, e := r.alloc(driver.DeviceMemory, blockedWorkSize), r.newStream(), r.newEvent()
		b, err := other.Alloc(blockedWorkSize)
		r.must(err)
		r.must(other.Fill(b.Addr, 3, 1, blockedWorkSize))
		r.must(other.Record(e))
		r.must(r.stream.Wait(e))
		r.must(double(r.stream, out.Addr, b.Addr, blockedWorkSize))
		r.must(r.stream.Free(b))
		r.expect("the result", out.Addr, filled(blockedWorkSize, 6))
		r.expectReserved("afterwards", 0, poolAllocSize)
	})
}

// testFreeInFlight frees an allocation that blocked work still has to read. Neither trimming nor
// a new allocation, on that stream or another, may disturb it.
func testFreeInFlight(r *fixture) {
	r.keepPool()
	out, other, g := r.alloc(driver.DeviceMemory, blockedWorkSize), r.newStream(), r.newBlocker()
	b, err := r.stream.Alloc(blockedWorkSize)
	r.must(err)
	r.must(r.stream.Fill(b.Addr, 3, 1, blockedWorkSize))
	r.sync()

	defer g.block(r.stream, 5*shortWait)()
	r.must(double(r.stream, out.Addr, b.Addr, blockedWorkSize))
	r.must(r.stream.Free(b))
	r.must(r.device.TrimPool(0))
	if _, reserved := r.poolUsage(); reserved < blockedWorkSize && g.blocked() {
		r.Errorf("trimming left %d bytes, with a free of %d not yet reached", reserved, blockedWorkSize)
	}
	var later []driver.Allocation
	for _, s := range []driver.Stream{other, r.stream} {
		b, err := s.Alloc(blockedWorkSize)
		r.must(err)
		r.must(s.Fill(b.Addr, 7, 1, blockedWorkSize))
		later = append(later, b)
	}
	r.must(poll(other.Done))
	g.unblock()
	r.expect("the blocked work's result", out.Addr, filled(blockedWorkSize, 6))
	for _, b := range later {
		r.expect("a later allocation", b.Addr, filled(blockedWorkSize, 7))
		r.must(r.stream.Free(b))
	}
}
