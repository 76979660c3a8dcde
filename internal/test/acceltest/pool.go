package acceltest

import "github.com/gompirun/gompi/accel"

// poolAllocSize is above the steps in which a driver reserves memory.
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
	r.must(r.device.TrimPool(3 * poolAllocSize))
	r.expectReserved("trimmed to three allocations", 0, 3*poolAllocSize)

	r.cycle(queued)
	r.must(r.device.SetPoolLimit(2 * poolAllocSize))
	r.expectReserved("after lowering the limit", 0, 2*poolAllocSize)
	for _, f := range forms {
		r.cycle(f) // the limit is on what is kept, not on what is used
		r.expectReserved("after "+f.String()+" frees over the limit", 0, 2*poolAllocSize)
	}

	r.expectError("a negative limit", r.device.SetPoolLimit(-1), "negative")
	r.expectError("a negative trim", r.device.TrimPool(-1), "negative")
	if limit := r.pool().Limit; limit != 2*poolAllocSize {
		r.Errorf("the limit is %d after it was set to %d", limit, 2*poolAllocSize)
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
