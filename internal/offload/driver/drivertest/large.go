package drivertest

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// Long operands repeat after this many elements, so that they are cheap to make and to
// check. It is prime: an index that wraps at a power of two finds the wrong value.
const period = 4099

// tile repeats pattern over size bytes at addr.
func (r *fixture) tile(addr driver.Addr, size int, pattern []byte) {
	r.Helper()
	r.must(r.stream.Upload(addr, pattern[:min(size, len(pattern))]))
	for done := len(pattern); done < size; done *= 2 {
		r.must(r.stream.Copy(addr+driver.Addr(done), addr, min(done, size-done)))
	}
}

// expectTiles reads size bytes at addr through slab, and passes those of each period
// that differ from pattern to diff.
func (r *fixture) expectTiles(what string, slab driver.Allocation, addr driver.Addr, size int, pattern []byte, diff func(got, want []byte) error) {
	r.Helper()
	accepted := bytes.Clone(pattern)
	step := slab.Size / len(pattern) * len(pattern)
	for done := 0; done < size; done += step {
		piece := hostBytes(slab)[:min(step, size-done)]
		r.must(r.stream.Copy(slab.Addr, addr+driver.Addr(done), len(piece)))
		r.sync()
		for i := 0; i < len(piece); i += len(pattern) {
			got := piece[i:min(i+len(pattern), len(piece))]
			if bytes.Equal(got, accepted[:len(got)]) {
				continue
			}
			if err := diff(got, pattern[:len(got)]); err != nil {
				r.Errorf("%s, from byte %d of %d: %v", what, done+i, size, err)
				return
			}
			copy(accepted, got) // only NaNs differ, and the next period will have the same ones
		}
	}
}

func sameBytes(got, want []byte) error {
	if i := firstDifference(got, want); i >= 0 {
		return fmt.Errorf("byte %d is %#02x, want %#02x", i, got[i], want[i])
	}
	return nil
}

// checkLong folds count elements at a and b into a, with b as each further source. Both
// have room for a margin after that.
func (r *fixture) checkLong(k *fold.Kernel, slab driver.Allocation, a, b driver.Addr, sources, count int) {
	r.Helper()
	size := count * k.Type.Size
	x, y := make([]byte, period*k.Type.Size), make([]byte, period*k.Type.Size)
	foldtest.Fill(x, k, false, 1)
	foldtest.Fill(y, k, false, 2)
	r.tile(a, size, x)
	r.tile(b, size, y)
	r.must(r.stream.Fill(a+driver.Addr(size), canary, 1, margin))

	addrs, srcs, pass := []driver.Addr{a}, [][]byte{x}, fold.Pass{Ranks: sources, Bypass: sources%2 == 0}
	for len(srcs) < sources {
		addrs, srcs = append(addrs, b), append(srcs, y)
	}
	r.must(r.stream.Fold(k, pass, addrs[:1], addrs, count))
	what := fmt.Sprintf("%s, %d sources, count %d, at %#x and %#x", nameOf(k), sources, count, a, b)
	r.expectTiles(what, slab, a, size, foldtest.Reference(k, pass, srcs),
		func(got, want []byte) error { return foldtest.Diff(got, want, k, false) })
	r.expect(what+", past the end", a+driver.Addr(size), filled(margin, canary))
}

// testLong has more elements than a device has threads.
func testLong(r *fixture) {
	size := r.scale(128<<10, 1<<20, 48<<20)
	a, b := r.alloc(driver.DeviceMemory, size+4*margin), r.alloc(driver.DeviceMemory, size+4*margin)
	slab := r.alloc(driver.PinnedMemory, min(size, 16<<20))
	for i, k := range r.some(fold.Builtins()) {
		if r.small && k.Code != fold.Avg {
			continue
		}
		count := size/k.Type.Size + 5
		r.checkLong(k, slab, a.Addr, b.Addr, 2, count)
		r.checkLong(k, slab, a.Addr, at(b, i%2*alignment(k, k.Type.Size)), 3+i%3, count)
		if k.Code == fold.Avg && (k.Type.Kind == fold.Int32 || k.Type.Kind == fold.BFloat16) {
			// So many sources may need temporaries, and those may come in pieces.
			r.checkLong(k, slab, a.Addr, b.Addr, 70, count)
		}
	}
}

// testLarge goes past what 32 bits can count, signed or not.
func testLarge(r *fixture) {
	if testing.Short() || !r.hardware && os.Getenv("GOMPI_TEST_LARGE") != "1" {
		r.Skip("runs without -short, on real hardware or with GOMPI_TEST_LARGE=1")
	}
	const size = 1<<32 + 40
	if !r.hasRoom(size) {
		r.Skip("the device is too small")
	}
	a, slab := r.alloc(driver.DeviceMemory, size+2*margin), r.alloc(driver.PinnedMemory, 16<<20)
	r.must(checkLookup(r.device, a))
	b := r.allocAnywhere(size + 2*margin)

	r.checkLong(r.sumOf(fold.Uint8), slab, a.Addr, b.Addr, 2, size)
	r.checkLong(r.sumOf(fold.Uint8), slab, a.Addr, at(b, 1), 3, 1<<31+5)
	r.checkLong(r.sumOf(fold.BFloat16), slab, a.Addr, b.Addr, 3, size/2)

	pattern := noise(period, 1)
	r.tile(b.Addr, size, pattern)
	r.must(r.stream.Copy(a.Addr, b.Addr, size))
	r.expectTiles("the copy", slab, a.Addr, size, pattern, sameBytes)
	for _, width := range []int{1, 2} {
		value := []byte{byte(width), 9}[:width]
		r.must(r.stream.Fill(a.Addr, 0x900|uint32(width), width, size/width))
		r.expectTiles("the fill", slab, a.Addr, size, bytes.Repeat(value, period), sameBytes)
	}
	r.must(r.stream.Move([]driver.Move{{Size: size, Srcs: 1, Dsts: 1}}, []driver.Addr{b.Addr, a.Addr}))
	r.expectTiles("the move", slab, a.Addr, size, pattern, sameBytes)

	// This part begins past what 32 bits can count.
	part := driver.Part{First: 1<<32 + 3, Count: 37}
	r.must(r.stream.FoldParts(r.sumOf(fold.Uint8), []driver.Addr{slab.Addr}, []driver.Addr{a.Addr, b.Addr}, []driver.Part{part}))
	r.expect("the part", slab.Addr, doubled(bytes.Repeat(pattern, 2)[part.First%period:][:part.Count]))
}

// allocAnywhere returns device memory of this device or, if that is full, of one that it reaches.
func (r *fixture) allocAnywhere(size int) driver.Allocation {
	for _, d := range r.devices {
		if d != r.device && !r.device.Reach(d) {
			continue
		}
		if holder := r.newFixture(r.T, d); holder.hasRoom(size) {
			return holder.alloc(driver.DeviceMemory, size)
		}
	}
	r.Skip("the devices are too small")
	return driver.Allocation{}
}

// hasRoom reports whether the device is likely to have so many bytes, and a margin.
func (r *fixture) hasRoom(size int) bool {
	if !r.has(driver.MemoryQuery) {
		return r.device.Info().Memory/4 > int64(size)+1<<30 // OpenCL lets one allocation have a quarter
	}
	return r.freeMemory() > int64(size)+1<<30
}
