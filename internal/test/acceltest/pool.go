package acceltest

import (
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// poolAllocSize is above the steps in which the pool reserves memory.
const poolAllocSize = 64 << 20

func (r *fixture) pool() accel.PoolUsage {
	r.Helper()
	p, err := r.device.PoolUsage()
	r.must(err)
	return p
}

// emptyPool trims the pool, and gives it a limit until the test ends.
func (r *fixture) emptyPool(limit int64) {
	r.Helper()
	old := r.pool().Limit
	r.atEnd(func() error { return r.device.SetPoolLimit(old) })
	r.must(r.device.SetPoolLimit(limit))
	r.must(r.device.TrimPool(0))
	r.expectReserved("trimmed to nothing", 0, 0)
}

func (r *fixture) expectReserved(when string, least, most int64) {
	r.Helper()
	if p := r.pool(); p.Used != 0 || p.Reserved < least || p.Reserved > most {
		r.Errorf("%s: %+v, want none used and %d to %d reserved", when, p, least, most)
	}
}

// cycle allocates four allocations, and frees them in the given form.
func (r *fixture) cycle(f form) {
	const count = 4
	r.Helper()
	blocks := make([]accel.Buffer[byte], count)
	for i := range blocks {
		var err error
		blocks[i], err = accel.AllocAsync[byte](r.stream, poolAllocSize)
		r.must(err)
		r.must(accel.FillAsync(r.stream, blocks[i].Slice(poolAllocSize-1, poolAllocSize), 1))
	}
	r.sync()
	if p := r.pool(); p.Used < count*poolAllocSize || p.Reserved < p.Used {
		r.Errorf("with %d allocations of %d: %+v", count, poolAllocSize, p)
	}
	for _, b := range blocks {
		if f == blocking {
			r.must(b.Free())
		} else {
			r.must(accel.FreeAsync(r.stream, b))
		}
	}
	r.sync()
}

func testPool(r *fixture) {
	if p, want := r.pool(), r.device.Info().Memory/16; p.Limit != want {
		r.Errorf("the limit starts at %d, want %d", p.Limit, want)
	}
	r.emptyPool(8 * poolAllocSize)
	r.cycle(queued)
	r.expectReserved("under the limit", 4*poolAllocSize, 8*poolAllocSize)
	kept := r.pool().Reserved
	r.cycle(queued)
	r.expectReserved("after the same again", 4*poolAllocSize, kept)
	r.must(r.device.TrimPool(kept))
	r.expectReserved("trimmed to what it holds", kept, kept)
	r.must(r.device.TrimPool(3 * poolAllocSize))
	r.expectReserved("trimmed to three allocations", 0, 3*poolAllocSize)

	r.cycle(queued)
	r.must(r.device.SetPoolLimit(2 * poolAllocSize))
	r.expectReserved("after lowering the limit", 0, 2*poolAllocSize)
	for _, f := range forms {
		r.cycle(f) // the limit is on what is kept, not on what is used
		r.expectReserved("after "+f.String()+" frees over the limit", 0, 2*poolAllocSize)
	}
	r.must(r.device.SetPoolLimit(0))
	r.cycle(queued)
	r.expectReserved("under a limit of nothing", 0, 0)

	r.expectError("a negative limit", r.device.SetPoolLimit(-1), "negative")
	r.expectError("a negative trim", r.device.TrimPool(-1), "negative")
	if limit := r.pool().Limit; limit != 0 {
		r.Errorf("the limit is %d after it was set to 0", limit)
	}
}

// testFreeInFlight reuses memory that blocked work has yet to read, on its stream and another.
func testFreeInFlight(r *fixture) {
	r.emptyPool(poolAllocSize)
	for _, freer := range []*accel.Stream{r.stream, r.newStream(r.device)} {
		got := alloc[byte](r, host, pipelinedSize)
		old, err := accel.AllocAsync[byte](r.stream, pipelinedSize)
		r.must(err)
		fillIn(r, queued, old, 3)

		release := r.block(r.stream)
		r.must(accel.CopyAsync(r.stream, got, old))
		r.must(accel.FreeAsync(freer, old))
		r.must(r.device.TrimPool(0))
		fresh, err := accel.AllocAsync[byte](freer, pipelinedSize)
		r.must(err)
		r.must(accel.FillAsync(freer, fresh, 7))
		r.expectWaits("Sync", release, func() error { return freer.Sync(r.Context()) })
		r.sync()
		expect(r, "the blocked copy", got, filled[byte](pipelinedSize, 3))
		expect(r, "the later allocation", fresh, filled[byte](pipelinedSize, 7))
		r.must(fresh.Free())
	}
}

// pooled returns bytes from the pool that are freed when the test ends.
func (r *fixture) pooled(s *accel.Stream, size int) accel.Buffer[byte] {
	r.Helper()
	b, err := accel.AllocAsync[byte](s, size)
	r.must(err)
	r.atEnd(b.Free)
	return b
}

// testPoolBlocks checks that blocks are aligned, apart from each other, and known to the driver.
func testPoolBlocks(r *fixture) {
	var blocks []accel.Buffer[byte]
	for i, size := range []int{1, 1, 255, 257, 4096, 3<<20 + 1} {
		b := r.pooled(r.stream, size)
		if b.Len() != size || b.Kind() != accel.DeviceMemory || b.Addr()%driver.Alignment != 0 {
			r.Errorf("a block of %d bytes is %d bytes of %v memory at %#x", size, b.Len(), b.Kind(), b.Addr())
		}
		copyIn(r, queued, b, accel.Host(noise(size, byte(i))))
		blocks = append(blocks, b)
	}
	for i, b := range blocks {
		wrapped, err := accel.Wrap[byte](r.device, b.Addr(), b.Len())
		r.must(err)
		expect(r, fmt.Sprint("block ", i), wrapped, noise(b.Len(), byte(i)))
		r.must(wrapped.Free())
	}
}

// testPoolReuse allocates more than the device has in all, one block at a time.
func testPoolReuse(r *fixture) {
	r.emptyPool(r.device.Info().Memory)
	for range 2 * r.device.Info().Memory / poolAllocSize {
		b, err := accel.AllocAsync[byte](r.stream, poolAllocSize)
		r.must(err)
		r.must(accel.FreeAsync(r.stream, b))
	}
	r.expectReserved("after one block at a time", poolAllocSize, poolAllocSize)
}

// testPoolHandOver frees each block on a second stream, which is never synchronised.
func testPoolHandOver(r *fixture) {
	const rounds, size = 40, 4 << 20
	r.emptyPool(r.device.Info().Memory)
	consumer, e := r.newStream(r.device), r.newEvent(r.device)
	got := alloc[byte](r, pinned, rounds)
	want := noise(rounds, 3)
	for i, value := range want {
		b, err := accel.AllocAsync[byte](r.stream, size)
		r.must(err)
		last := b.Slice(size-1, size)
		r.must(accel.FillAsync(r.stream, last, value))
		r.must(r.stream.Record(e))
		r.must(consumer.WaitEvent(e))
		r.must(accel.CopyAsync(consumer, got.Slice(i, i+1), last))
		r.must(accel.FreeAsync(consumer, b))
		r.must(consumer.Record(e))
		r.must(r.stream.WaitEvent(e))
	}
	r.expectReserved("after handing the blocks over", size, rounds/4*size)
	r.sync()
	expect(r, "the last byte of each block", got, want)
}

// testFreeBesideAnotherStream frees a block that blocked work has yet to read. Trimming must keep it, and an
// unrelated stream must neither get it nor wait for it.
func testFreeBesideAnotherStream(r *fixture) {
	const size, tail = poolAllocSize, 4096
	r.emptyPool(4 * size)
	other, got := r.newStream(r.device), alloc[byte](r, pinned, tail)
	old := r.pooled(r.stream, size)
	fillIn(r, queued, old.Slice(size-tail, size), 3)

	release := r.block(r.stream)
	r.must(accel.CopyAsync(r.stream, got, old.Slice(size-tail, size)))
	r.must(accel.FreeAsync(r.stream, old))
	r.must(r.device.TrimPool(0))
	r.expectReserved("trimmed before the free is reached", size, size)
	var later []accel.Buffer[byte]
	for i, s := range []*accel.Stream{other, r.stream} {
		later = append(later, r.pooled(s, size).Slice(size-tail, size))
		r.must(accel.FillAsync(s, later[i], byte(7+i)))
	}
	r.must(other.Sync(r.Context()))
	release()
	r.sync()
	expect(r, "the blocked copy", got, filled[byte](tail, 3))
	for i, b := range later {
		expect(r, "a later allocation", b, filled(tail, byte(7+i)))
	}
}
