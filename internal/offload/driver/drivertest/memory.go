package drivertest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func testInfo(r *fixture) {
	seen := map[driver.UUID]bool{{}: true}
	for index, d := range r.devices {
		info := d.Info()
		r.Logf("%+v", info)
		if info.Backend == "" || info.Index != index ||
			info.Name == "" || info.Driver == "" || info.Memory <= 0 || info.PeakBandwidth < 0 {
			r.Errorf("device %d has a missing or wrong fact", index)
		}
		if seen[info.UUID] {
			r.Errorf("the UUID of device %d is zero, or another device's", index)
		}
		seen[info.UUID] = true
		if again := d.Info(); again != info {
			r.Errorf("the facts changed to %+v", again)
		}
	}
}

func testAlloc(r *fixture) {
	for _, kind := range []driver.Kind{driver.DeviceMemory, driver.PinnedMemory, r.managedIfAny()} {
		var blocks []driver.Allocation
		for i, size := range []int{1, 1, 255, 257, 4096, 1<<20 + 3} {
			b := r.allocWith(kind, noise(size, uint64(i)))
			r.checkFresh(b, kind, driver.Allocated, size)
			blocks = append(blocks, b)
		}
		for i, b := range blocks {
			want := noise(b.Size, uint64(i))
			r.expect(fmt.Sprintf("%+v", b), b.Addr, want)
			if b.Host != nil {
				r.equal("the host's view", hostBytes(b), want)
			}
			r.must(checkLookup(r.device, b))
		}

		b, err := r.device.Alloc(kind, 4<<20)
		r.must(err)
		r.must(r.device.Release(b))
		if found, err := r.device.Lookup(b.Addr, 1); err == nil {
			r.Errorf("Lookup finds %+v after its release", found)
		}
	}

	pageable := make([]byte, 1<<20)
	for _, addr := range []driver.Addr{0, 4096, driver.Addr(uintptr(pointer(pageable)))} {
		if found, err := r.device.Lookup(addr, 1); err == nil {
			r.Errorf("Lookup(%#x) finds %+v where nothing is allocated", addr, found)
		}
	}
}

// testUnshared cannot try to use the memory from another device, which would fault.
func testUnshared(r *fixture) {
	var blocks []driver.Allocation
	for i, size := range []int{1, 1, 257, 2 << 20, 2<<20 + 3} {
		b := r.unshared(size)
		r.checkFresh(b, driver.DeviceMemory, driver.Unshared, size)
		r.must(r.stream.Upload(b.Addr, noise(size, uint64(i))))
		blocks = append(blocks, b)
	}
	for i, b := range blocks {
		r.must(checkLookup(r.device, b))
		found, err := r.device.Lookup(b.Addr, b.Size)
		r.must(err)
		for _, described := range []driver.Allocation{b, found} {
			if _, err := r.device.Export(described); !errors.Is(err, driver.ErrUnsupported) {
				r.Errorf("exporting %+v: got %v, want ErrUnsupported", described, err)
			}
		}
		r.expect(fmt.Sprintf("%+v", b), b.Addr, noise(b.Size, uint64(i)))
	}

	b, err := r.device.AllocUnshared(3 << 20)
	r.must(err)
	r.must(r.device.Release(b))
	if found, err := r.device.Lookup(b.Addr, 1); err == nil {
		r.Errorf("Lookup finds %+v after its release", found)
	}
}

// checkFresh checks what Alloc or AllocUnshared returned.
func (r *fixture) checkFresh(b driver.Allocation, kind driver.Kind, origin driver.Origin, size int) {
	r.Helper()
	if b.Addr == 0 || b.Addr%driver.Alignment != 0 || b.Size != size || b.Kind != kind || b.Origin != origin ||
		(b.Host == nil) != (kind == driver.DeviceMemory) {
		r.Fatalf("asked for %d bytes of kind %d and origin %d, got %+v", size, kind, origin, b)
	}
}

// checkLookup looks b up from its first, middle and last byte to its end. A driver may round the size
// up, and need only know the origin of unshared memory.
func checkLookup(d driver.Device, b driver.Allocation) error {
	for _, offset := range []int{0, b.Size / 2, b.Size - 1} {
		got, err := d.Lookup(at(b, offset), b.Size-offset)
		if err != nil {
			return fmt.Errorf("byte %d of %+v: %w", offset, b, err)
		}
		if got.Addr != b.Addr || got.Host != b.Host || got.Size < b.Size || got.Kind != b.Kind ||
			(got.Origin == driver.Unshared) != (b.Origin == driver.Unshared) {
			return fmt.Errorf("looking up byte %d of %+v gives %+v", offset, b, got)
		}
	}
	return nil
}

func (r *fixture) freeMemory() int64 {
	r.Helper()
	free, err := r.device.FreeMemory()
	r.must(err)
	if total := r.device.Info().Memory; free <= 0 || free > total {
		r.Fatalf("%d of %d bytes are free", free, total)
	}
	return free
}

func testFreeMemory(r *fixture) {
	r.need(driver.MemoryQuery)
	const size = 512 << 20
	for name, alloc := range map[string]func() (driver.Allocation, error){
		"Alloc":         func() (driver.Allocation, error) { return r.device.Alloc(driver.DeviceMemory, size) },
		"AllocUnshared": func() (driver.Allocation, error) { return r.device.AllocUnshared(size) },
	} {
		before := r.freeMemory()
		b, err := alloc()
		r.must(err)
		during := r.freeMemory()
		r.must(r.device.Release(b))
		// The margin is for the driver's own use of memory.
		if after := r.freeMemory(); before-during < size/2 || after-during < size/2 {
			r.Errorf("free memory before, during and after %s of %d: %d, %d, %d", name, size, before, during, after)
		}
	}
}

func testOutOfMemory(r *fixture) {
	data := noise(4099, 1)
	kept := r.allocWith(driver.DeviceMemory, data)
	size := 2 * int(r.device.Info().Memory)
	if _, err := r.device.Alloc(driver.DeviceMemory, size); !errors.Is(err, driver.ErrOutOfMemory) {
		r.Errorf("Alloc of %d bytes: got %v, want ErrOutOfMemory", size, err)
	}
	if _, err := r.device.AllocUnshared(size); !errors.Is(err, driver.ErrOutOfMemory) {
		r.Errorf("AllocUnshared of %d bytes: got %v, want ErrOutOfMemory", size, err)
	}
	for name, b := range r.places(len(data)) {
		r.must(double(r.stream, b.Addr, kept.Addr, len(data)))
		r.expect(name+" memory afterwards", b.Addr, doubled(data))
	}
}

func testPin(r *fixture) {
	r.need(driver.Pinning)
	page := os.Getpagesize()
	r.run("Heap", func(r *fixture) {
		heap := make([]byte, 16*page)
		var pinner runtime.Pinner
		pinner.Pin(&heap[0])
		r.Cleanup(pinner.Unpin)
		r.checkPinned(heap, [2]int{3, 9*page + 5})
	})
	r.run("Private", func(r *fixture) { r.checkPinned(r.mmap(4*page, unix.MAP_PRIVATE), [2]int{0, 4 * page}) })
	r.run("Shared", func(r *fixture) { r.checkPinned(r.mmap(4*page, unix.MAP_SHARED), [2]int{page - 1, page + 1}) })
	r.run("WithinOnePage", func(r *fixture) {
		r.checkPinned(r.mmap(page, unix.MAP_PRIVATE), [2]int{1, 2}, [2]int{100, 300}, [2]int{300, 777})
	})
	r.run("Again", func(r *fixture) {
		host := r.mmap(2*page, unix.MAP_PRIVATE)
		for i := range 3 {
			r.run("Round", func(r *fixture) { r.checkPinned(host, [2]int{i, page + i}) })
		}
	})
	r.run("ReadOnly", func(r *fixture) {
		host, data := r.mmap(3*page, unix.MAP_PRIVATE), noise(3*page, 1)
		copy(host, data)
		r.must(unix.Mprotect(host, unix.PROT_READ))
		b, err := r.device.Pin(pointer(host[7:]), 2*page, true)
		if errors.Is(err, driver.ErrUnsupported) {
			r.Skip(err)
		}
		r.must(err)
		r.releaseAtEnd(b)
		dst := r.alloc(driver.DeviceMemory, b.Size)
		r.must(r.stream.Copy(dst.Addr, b.Addr, b.Size))
		r.expect("the copy", dst.Addr, data[7:][:b.Size])
		r.must(double(r.stream, dst.Addr, b.Addr, b.Size))
		r.expect("the fold", dst.Addr, doubled(data[7:][:b.Size]))
	})
}

func (r *fixture) mmap(size, flags int) []byte {
	r.Helper()
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_ANON)
	r.must(err)
	atEnd(r.T, func() error { return unix.Munmap(b) })
	return b
}

// checkPinned pins ranges of host, all at once, and has the device read and write them.
func (r *fixture) checkPinned(host []byte, ranges ...[2]int) {
	copy(host, noise(len(host), 1))
	want := slices.Clone(host)
	var blocks []driver.Allocation
	for _, span := range ranges {
		part := host[span[0]:span[1]]
		b, err := r.device.Pin(pointer(part), len(part), false)
		r.must(err)
		r.releaseAtEnd(b)
		if b.Host != pointer(part) || b.Size != len(part) || b.Kind != driver.PinnedMemory || b.Origin != driver.Pinned {
			r.Fatalf("pinning %d bytes at %p gives %+v", len(part), part, b)
		}
		blocks = append(blocks, b)
	}
	r.equal("after pinning", host, want)

	scratch := r.alloc(driver.DeviceMemory, len(host))
	for i, b := range blocks {
		r.must(checkLookup(r.device, b))
		r.must(r.stream.Copy(scratch.Addr, b.Addr, b.Size))
		r.must(double(r.stream, b.Addr, scratch.Addr, b.Size))
		r.must(double(r.stream, scratch.Addr, b.Addr, b.Size))
		r.must(r.stream.Copy(b.Addr, scratch.Addr, b.Size))
		part := want[ranges[i][0]:ranges[i][1]]
		copy(part, doubled(doubled(part)))
	}
	r.sync()
	r.equal("after the device's work", host, want)
}

func testManaged(r *fixture) {
	r.need(driver.Managed)
	const size = 256 << 10
	b := r.alloc(driver.ManagedMemory, size)
	hints := []driver.Advice{
		driver.NoAdvice, driver.ReadMostly, driver.PreferDevice, driver.PreferHost, driver.ReadMostly, driver.NoAdvice,
	}
	for i, advice := range hints {
		data := noise(size, uint64(i))
		copy(hostBytes(b), data)
		r.must(r.device.Advise(b.Addr, size, advice))
		r.must(r.device.Advise(at(b, 5), 1000, advice))
		if i%2 == 0 {
			r.must(r.stream.Prefetch(b.Addr, size, false))
		}
		r.must(double(r.stream, b.Addr, b.Addr, size))
		if i%3 == 0 {
			r.must(r.stream.Prefetch(at(b, 5), size/2, true))
		}
		r.sync()
		r.equal(fmt.Sprintf("with advice %d", advice), hostBytes(b), doubled(data))
	}
}

// testSecondOpening stands in for another library that uses the same device.
func testSecondOpening(r *fixture) {
	data := noise(4099, 1)
	mine := r.allocWith(driver.DeviceMemory, data)
	r.run("Open", func(r *fixture) {
		other := r.newFixture(r.T, r.openDevice(r.T, 0))
		if got, want := other.device.Info(), r.device.Info(); got != want {
			r.Errorf("the second opening is %+v, the first %+v", got, want)
		}
		for _, b := range other.places(1 << 20) {
			r.must(checkLookup(r.device, b))
		}
	})
	r.must(double(r.stream, mine.Addr, mine.Addr, len(data)))
	r.expect("after the other opening is closed", mine.Addr, doubled(data))
}
