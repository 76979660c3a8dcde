package drivertest

import (
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// poolBlock is well above the steps in which a driver reserves memory.
const poolBlock = 64 << 20

func (r *rig) poolUsage() (used, reserved int64) {
	r.Helper()
	used, reserved, err := r.device.PoolUsage()
	r.must(err)
	if used < 0 || reserved < 0 {
		r.Fatalf("the pool has %d bytes in use and %d reserved", used, reserved)
	}
	return used, reserved
}

// keepPool has the pool keep what is freed, until the test ends.
func (r *rig) keepPool() {
	r.Helper()
	r.must(r.device.SetPoolLimit(1 << 40))
	atEnd(r.T, func() error { return errors.Join(r.device.SetPoolLimit(0), r.device.TrimPool(0)) })
}

// cycle allocates n blocks, uses them and frees them, all of it complete on return.
func (r *rig) cycle(n int) {
	r.Helper()
	// Download is where a driver is surest to notice that the frees are done.
	witness := r.alloc(driver.DeviceMemory, 1)
	var blocks []driver.Block
	for range n {
		b, err := r.stream.Alloc(poolBlock)
		r.must(err)
		blocks = append(blocks, b)
	}
	r.sync()
	if used, reserved := r.poolUsage(); used < int64(n)*poolBlock || reserved < used {
		r.Errorf("with %d blocks of %d: %d bytes in use, %d reserved", n, poolBlock, used, reserved)
	}
	for _, b := range blocks {
		r.must(r.stream.Fill(at(b, poolBlock-1), 5, 1, 1))
		r.must(r.stream.Copy(witness.Addr, at(b, poolBlock-1), 1))
		r.must(r.stream.Free(b))
	}
	r.expect("the last byte", witness.Addr, []byte{5})
}

func (r *rig) expectReserved(when string, least, most int64) {
	r.Helper()
	if used, reserved := r.poolUsage(); used != 0 || reserved < least || reserved > most {
		r.Errorf("%s: %d bytes in use and %d reserved, want 0 and %d to %d", when, used, reserved, least, most)
	}
}

func testPool(r *rig) {
	r.run("Blocks", func(r *rig) {
		var blocks []driver.Block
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
	r.run("LimitAndTrim", func(r *rig) {
		r.keepPool()
		r.must(r.device.TrimPool(0))
		r.cycle(4)
		_, kept := r.poolUsage()
		r.expectReserved("under a high limit", 4*poolBlock, 8*poolBlock)
		r.cycle(4)
		r.expectReserved("after the same again", 4*poolBlock, kept)
		r.must(r.device.TrimPool(kept))
		r.expectReserved("trimmed to what it holds", kept, kept)
		r.must(r.device.TrimPool(2 * poolBlock))
		r.expectReserved("trimmed to two blocks", 0, 2*poolBlock)
		r.must(r.device.TrimPool(0))
		r.expectReserved("trimmed to nothing", 0, 0)
		r.must(r.device.SetPoolLimit(0))
		r.cycle(2)
		r.expectReserved("under a limit of nothing", 0, 0)
	})
	r.run("Reuse", func(r *rig) {
		// In all, more than any device has.
		r.keepPool()
		for range r.scale(10, 200, 4000) {
			b, err := r.stream.Alloc(poolBlock)
			r.must(err)
			r.must(r.stream.Free(b))
		}
		r.sync()
		r.expectReserved("after one block at a time", poolBlock, 4*poolBlock)
	})
	r.run("FreeInFlight", testFreeInFlight)
	r.run("FreeOnAnotherStream", func(r *rig) {
		out, other, e := r.alloc(driver.DeviceMemory, gatedSize), r.newStream(), r.newEvent()
		b, err := other.Alloc(gatedSize)
		r.must(err)
		r.must(other.Fill(b.Addr, 3, 1, gatedSize))
		r.must(other.Record(e))
		r.must(r.stream.Wait(e))
		r.must(double(r.stream, out.Addr, b.Addr, gatedSize))
		r.must(r.stream.Free(b))
		r.expect("the result", out.Addr, filled(gatedSize, 6))
		r.expectReserved("afterwards", 0, poolBlock)
	})
}

// testFreeInFlight frees a block that held work still has to read. Neither trimming nor
// a new allocation, on that stream or another, may disturb it.
func testFreeInFlight(r *rig) {
	r.keepPool()
	out, other, g := r.alloc(driver.DeviceMemory, gatedSize), r.newStream(), r.newGate()
	b, err := r.stream.Alloc(gatedSize)
	r.must(err)
	r.must(r.stream.Fill(b.Addr, 3, 1, gatedSize))
	r.sync()

	defer g.hold(r.stream, 5*briefly)()
	r.must(double(r.stream, out.Addr, b.Addr, gatedSize))
	r.must(r.stream.Free(b))
	r.must(r.device.TrimPool(0))
	if _, reserved := r.poolUsage(); reserved < gatedSize && g.shut() {
		r.Errorf("trimming left %d bytes, with a free of %d not yet reached", reserved, gatedSize)
	}
	var later []driver.Block
	for _, s := range []driver.Stream{other, r.stream} {
		b, err := s.Alloc(gatedSize)
		r.must(err)
		r.must(s.Fill(b.Addr, 7, 1, gatedSize))
		later = append(later, b)
	}
	r.must(poll(other.Done))
	g.open()
	r.expect("the held work's result", out.Addr, filled(gatedSize, 6))
	for _, b := range later {
		r.expect("a later block", b.Addr, filled(gatedSize, 7))
		r.must(r.stream.Free(b))
	}
}
