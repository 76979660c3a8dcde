package acceltest

import (
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/reduce"
)

func testKinds(r *fixture) {
	for _, p := range r.places() {
		b := allocWith(r, p, []int64{1, 2, 3, 4, 5})
		part := b.Slice(1, 4).Slice(1, 3)
		owner, offset := r.devices[p.index], uintptr(16)
		if p == host {
			owner, offset = nil, 0
		}
		if part.Kind() != p.kind || part.Device() != owner || part.Len() != 2 {
			r.Errorf("a slice of %v memory has %d elements of %v memory on %v", p, part.Len(), part.Kind(), part.Device())
		}
		if (b.Addr() == 0) != (p == host) || part.Addr() != b.Addr()+offset {
			r.Errorf("%v memory is at %#x, and its third element at %#x", p, b.Addr(), part.Addr())
		}
		if (b.Elems() == nil) != (p.kind == accel.DeviceMemory) {
			r.Errorf("the elements of %v memory are %v", p, b.Elems())
		}
		expect(r, fmt.Sprint("a slice of ", p, " memory"), part, []int64{3, 4})

		empty := alloc[int64](r, p, 0)
		if empty.Len() != 0 || empty.Kind() != p.kind {
			r.Errorf("no elements of %v memory are %d of %v memory", p, empty.Len(), empty.Kind())
		}
		for _, f := range forms {
			copyIn(r, f, b.Slice(5, 5), empty)
			copyIn(r, f, empty, accel.Buffer[int64]{})
			fillIn(r, f, empty, 1)
			reduceIn(r, f, reduce.Sum, empty, empty, b.Slice(2, 2))
		}
		r.must(accel.FreeAsync(r.stream, empty))
		r.sync()
	}
	empty, err := accel.AllocAsync[int64](r.stream, 0)
	r.must(err)
	r.must(empty.Free())
}

func testManaged(r *fixture) {
	r.need(driver.Managed)
	r.setPolicy(settings.Device)
	const n = 64 << 10
	b, want := allocWith(r, managed, filled[int32](n, 1)), int32(1)
	for _, advice := range []accel.Advice{accel.ReadMostly, accel.PreferDevice, accel.PreferHost, accel.NoAdvice} {
		r.must(accel.Advise(b, advice))
		r.must(accel.Advise(b.Slice(n/2, n), advice))
		r.must(accel.PrefetchAsync(r.stream, b, accel.DeviceMemory))
		r.must(accel.ReduceAsync(r.stream, reduce.Sum, b, b, b))
		r.must(accel.PrefetchAsync(r.stream, b.Slice(1, n), accel.HostMemory))
		r.sync()
		want = 2*want + 1
		for i := range b.Elems() {
			b.Elems()[i]++
		}
		expect(r, fmt.Sprint("taking turns under advice ", advice), b, filled(n, want))
	}
	r.must(accel.Advise(b.Slice(0, 0), accel.ReadMostly))
	r.must(accel.PrefetchAsync(r.stream, b.Slice(n, n), accel.HostMemory))
	r.expectError("unknown advice", accel.Advise(b, accel.PreferHost+1), "ReadMostly")
	r.expectError("a prefetch to pinned memory", accel.PrefetchAsync(r.stream, b, accel.PinnedMemory), "pinned")
	for _, p := range []place{host, pinned, device} {
		other := alloc[int32](r, p, 1)
		r.expectError(fmt.Sprint("advice on ", p), accel.Advise(other, accel.ReadMostly), "not managed")
		r.expectError(fmt.Sprint("a prefetch of ", p), accel.PrefetchAsync(r.stream, other, accel.HostMemory), "not managed")
	}
	r.must(b.Free())
	r.expectIs("advice after Free", accel.Advise(b, accel.NoAdvice), accel.ErrFreed)
	r.expectIs("a prefetch after Free", accel.PrefetchAsync(r.stream, b, accel.HostMemory), accel.ErrFreed)
}

// mapped returns a copy of values outside Go's heap, with the given protection.
func (r *fixture) mapped(values []byte, protection int) []byte {
	r.Helper()
	b, err := unix.Mmap(-1, 0, len(values), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	r.must(err)
	r.atEnd(func() error { return unix.Munmap(b) })
	copy(b, values)
	r.must(unix.Mprotect(b, protection))
	return b
}

func testPin(r *fixture) {
	r.need(driver.Pinning)
	values := noise(pipelinedSize, 5)
	x := alloc[byte](r, device, pipelinedSize)
	for name, memory := range map[string][]byte{
		"Go memory":     make([]byte, pipelinedSize+3)[3:],
		"mapped memory": r.mapped(values, unix.PROT_READ|unix.PROT_WRITE),
	} {
		for range 2 { // freeing lets it be pinned again
			copy(memory, values)
			b, err := accel.Pin(r.device, memory)
			r.must(err)
			r.atEnd(b.Free)
			if b.Kind() != accel.PinnedMemory || b.Device() != r.device || b.Addr() == 0 || &b.Elems()[0] != &memory[0] {
				r.Errorf("%s, pinned, is %v memory of %v at %#x", name, b.Kind(), b.Device(), b.Addr())
			}
			r.expectError("pinning twice", errorOf(accel.Pin(r.device, memory[1:])), strconv.Itoa(pipelinedSize-1))
			r.expectMoved(name, r.device, accel.Stats{ToDevice: pipelinedSize}, func() { copyIn(r, queued, x, b) })
			clear(memory)
			r.expectMoved(name, r.device, accel.Stats{ToHost: pipelinedSize}, func() { copyIn(r, queued, b, x) })
			r.must(b.Free())
			expect(r, name+" afterwards", accel.Host(memory), values)
		}
	}
	empty, err := accel.Pin[byte](r.device, nil)
	r.must(err)
	r.must(empty.Free())
}

// testWrap has the suite's own buffers play another library's.
func testWrap(r *fixture) {
	const n = 1000
	pooled, err := accel.AllocAsync[int32](r.stream, n)
	r.must(err)
	r.atEnd(pooled.Free)
	r.sync()
	owners := []accel.Buffer[int32]{pooled}
	for _, p := range r.ofFirstDevice(device, pinned, managed) {
		owners = append(owners, alloc[int32](r, p, n))
	}
	for _, owner := range owners {
		what := fmt.Sprint("wrapped ", owner.Kind(), " memory")
		want := make([]int32, n)
		write(r, owner, want)
		for value, free := range []func(accel.Buffer[int32]) error{
			accel.Buffer[int32].Free,
			func(b accel.Buffer[int32]) error { return accel.FreeAsync(r.stream, b) },
		} {
			b, err := accel.Wrap[int32](r.device, owner.Addr()+40, n-10)
			r.must(err)
			if b.Kind() != owner.Kind() || b.Device() != r.device || b.Len() != n-10 || b.Addr() != owner.Addr()+40 {
				r.Errorf("%s is %d elements of %v memory at %#x", what, b.Len(), b.Kind(), b.Addr())
			}
			fillIn(r, queued, b, int32(value+1))
			copy(want[10:], filled(n, int32(value+1)))
			copyIn(r, queued, owner.Slice(0, n-10), b) // the two names overlap
			copy(want, want[10:])
			r.must(free(b))
			r.sync()
			r.expectIs(what+" after Free", accel.Fill(b, 0), accel.ErrFreed)
			expect(r, what+", through its owner", owner, want)
		}
		r.expectError(what+", too long", errorOf(accel.Wrap[int32](r.device, owner.Addr(), 1<<30)), "past their allocation")
		r.expectError(what+", misaligned", errorOf(accel.Wrap[int32](r.device, owner.Addr()+2, 1)), "multiple of 4")
	}
	for _, addr := range []uintptr{0, 4096} {
		empty, err := accel.Wrap[int32](r.device, addr, 0)
		r.must(err)
		copyIn(r, queued, pooled.Slice(0, 0), empty)
		r.must(empty.Free())
		r.expectError("an unknown address", errorOf(accel.Wrap[byte](r.device, addr, 1)), fmt.Sprintf("%#x", addr), r.device.String())
	}
	for index := 1; index < len(r.devices); index++ {
		other := alloc[byte](r, place{accel.DeviceMemory, index}, 1)
		r.expectError("another device's memory", errorOf(accel.Wrap[byte](r.device, other.Addr(), 1)), r.device.String())
	}
}

func testOutOfMemory(r *fixture) {
	total := r.device.Info().Memory
	size := int(4 * total)
	for call, err := range map[string]error{
		"Alloc":      errorOf(accel.Alloc[byte](r.device, size)),
		"AllocAsync": errorOf(accel.AllocAsync[byte](r.stream, size)),
	} {
		r.expectIs(call, err, accel.ErrOutOfMemory)
		r.expectError(call, err, strconv.Itoa(size))
		if has(r.device, driver.MemoryQuery) {
			r.expectError(call, err, fmt.Sprintf("of %d free", total))
		}
	}
	x, err := accel.AllocAsync[byte](r.stream, pipelinedSize)
	r.must(err)
	r.atEnd(x.Free)
	y := alloc[byte](r, device, pipelinedSize)
	r.must(accel.FillAsync(r.stream, x, 3))
	copyIn(r, queued, y, x)
	expect(r, "work afterwards", y, filled[byte](pipelinedSize, 3))
}

// testReadOnlySource would fault if a source were written, even with what it holds.
func testReadOnlySource(r *fixture) {
	values := noise(pipelinedSize, 6)
	memory := r.mapped(values, unix.PROT_READ)
	twice := sumOf(r, values, values)
	check := func(src accel.Buffer[byte]) {
		for _, p := range r.places() {
			dst := alloc[byte](r, p, pipelinedSize)
			for i, mode := range policies {
				what := fmt.Sprintf("from %v to %v under %s", src.Kind(), p, mode)
				r.setPolicy(mode)
				copyIn(r, forms[i%2], dst, src)
				expect(r, "a copy "+what, dst, values)
				reduceIn(r, forms[i%2], reduce.Sum, dst, src, dst)
				expect(r, "a sum "+what, dst, twice)
			}
		}
	}
	check(accel.Host(memory))
	if !has(r.device, driver.Pinning) {
		return
	}

	b, err := accel.PinReadOnly(r.device, memory)
	r.must(err)
	r.atEnd(b.Free)
	check(b)
	r.expectError("Fill", accel.Fill(b, 0), "read-only")
	r.expectError("CopyAsync", accel.CopyAsync(r.stream, b, accel.Host(values)), "read-only")
	r.expectError("Reduce", accel.Reduce(reduce.Sum, b.Slice(0, 1), b.Slice(1, 2)), "read-only")
}
