package offload

import (
	"errors"
	"sync"
	"testing"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// wholeChunk is a size of block that has a chunk to itself.
const wholeChunk = 2 * sharedChunk

func allocPooled(t *testing.T, s *Stream, size int) View {
	t.Helper()
	v, err := s.Alloc(size)
	check(t, err)
	return v
}

func expectPool(t *testing.T, when string, d *Device, wantUsed, wantReserved int64) {
	t.Helper()
	used, reserved, _, err := d.Pool()
	if err != nil || used != wantUsed || reserved != wantReserved {
		t.Errorf("%s, the pool uses %d of %d bytes, want %d of %d: %v", when, used, reserved, wantUsed, wantReserved, err)
	}
}

// withChunks gives a fake device room for so many blocks of wholeChunk, and for nothing else.
func withChunks(n int64) func(*driver.Info) {
	return func(info *driver.Info) { info.Memory = n * wholeChunk }
}

func TestASteadyCycleOfThePoolOnlyAsksWhetherTheStreamIsDone(t *testing.T) {
	d, f := openFake(t, 0)
	s, n := newStream(t, d), newNeighbour(t)
	for name, free := range map[string]func(View) error{"Free": Free, "Stream.Free": s.Free} {
		cycle := func() {
			for _, size := range []int{1, testSize, 3 << 20, wholeChunk} {
				src, dst := allocPooled(t, s, size), allocPooled(t, s, size)
				check(t, s.Sync(t.Context()))
				n.use(t, src)
				n.use(t, dst)
				check(t, errors.Join(free(src), free(dst)))
			}
		}
		cycle()
		n.fake.expectCalls(t, "the neighbour of "+name, driverCalls{}, func() {
			for range 10 {
				f.expectCalls(t, name, driverCalls{done: 4}, cycle)
			}
		})
	}
}

// A program that queues Alloc, a collective and Free has freed the block by the time the collective runs.
func TestABlockThatIsFreedBehindACollectiveIsStillExported(t *testing.T) {
	d, _ := openFake(t, 0)
	s, n := newStream(t, d), newNeighbour(t)
	v := allocPooled(t, s, testSize)
	holdByCollective(t, s, v)
	check(t, s.Free(v))
	n.use(t, v)
}

func TestAPendingBlockGoesOnlyToStreamsThatComeAfterIt(t *testing.T) {
	d, _ := openFake(t, 0)
	s, other := newStream(t, d), newStream(t, d)
	first := allocPooled(t, s, wholeChunk)
	keepBusy(t, s)
	check(t, s.Free(first))
	if allocPooled(t, other, wholeChunk).Addr() == first.Addr() {
		t.Error("an unrelated stream gets the block")
	}
	withStream(t, d, func(blocking *SyncStream) {
		v, err := blocking.Alloc(wholeChunk)
		if err != nil || v.Addr() == first.Addr() {
			t.Errorf("a SyncStream gets the block, or the error %v", err)
		}
	})
	again := allocPooled(t, s, wholeChunk)
	e, err := d.NewEvent()
	check(t, errors.Join(err, s.Free(again), s.Record(e), other.WaitEvent(e)))
	if after := allocPooled(t, other, wholeChunk); again.Addr() != first.Addr() || after.Addr() != first.Addr() {
		t.Errorf("the block is at %#x, its own stream gets %#x, and one that has waited %#x", first.Addr(), again.Addr(), after.Addr())
	}
}

func TestFreeOrdersItsStreamAfterTheBlocksOtherUsers(t *testing.T) {
	d, _ := openFake(t, 0)
	user, freer := newStream(t, d), newStream(t, d)
	v := allocPooled(t, freer, testSize)
	check(t, user.Fill(v, []byte{1}))
	finish := keepBusy(t, user)
	expectReturns(t, "Free", func() error { return freer.Free(v) })
	expectWaits(t, "Sync", finish, func() error { return freer.Sync(t.Context()) })
}

func TestBlocksFreedOnAnotherStreamAreReused(t *testing.T) {
	const rounds = 400
	for _, c := range []struct {
		name            string
		size, lag, most int // lag is how many rounds the freeing stream is behind
	}{
		{"never synchronised", wholeChunk, 0, wholeChunk},
		{"never idle", wholeChunk, 3, 8 * wholeChunk},
		{"small blocks, far behind", testSize, rounds, chunkStep},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, _ := openFake(t, 0)
			producer, consumer := newStream(t, d), newStream(t, d)
			var kernels []func()
			for round := range rounds {
				v := allocPooled(t, producer, c.size)
				kernels = append(kernels, keepBusy(t, consumer))
				check(t, consumer.Free(v))
				if round >= c.lag {
					kernels[round-c.lag]()
				}
			}
			if _, reserved, _, _ := d.Pool(); reserved > int64(c.most) {
				t.Errorf("the pool holds %d bytes, want at most %d", reserved, c.most)
			}
		})
	}
}

func TestAFullDeviceReclaimsThePoolsChunks(t *testing.T) {
	for name, alloc := range map[string]func(*Device, int) (View, error){
		"Device.Alloc":  func(d *Device, size int) (View, error) { return d.Alloc(driver.DeviceMemory, size) },
		"AllocUnshared": (*Device).AllocUnshared,
		"Stream.Alloc":  func(d *Device, size int) (View, error) { return newStream(t, d).Alloc(size) },
	} {
		t.Run(name, func(t *testing.T) {
			d, _ := openFake(t, 0, withChunks(2))
			check(t, d.SetPoolLimit(fakeMemory))
			s := newStream(t, d)
			idle, pending := allocPooled(t, s, wholeChunk), allocPooled(t, s, wholeChunk)
			check(t, Free(idle))
			finish := keepBusy(t, s)
			check(t, s.Free(pending))
			expectWaits(t, "an allocation of the whole device", finish, func() error {
				_, err := alloc(d, 2*wholeChunk)
				return err
			})
		})
	}
}

func TestANearlyFullDeviceMakesDoWithWhatItHas(t *testing.T) {
	d, _ := openFake(t, 0, func(info *driver.Info) { info.Memory = wholeChunk + chunkStep })
	check(t, d.SetPoolLimit(fakeMemory))
	s := newStream(t, d)
	large := allocPooled(t, s, wholeChunk)
	allocPooled(t, s, chunkStep)
	expectPool(t, "without room for a chunk of several blocks", d, wholeChunk+chunkStep, wholeChunk+chunkStep)
	check(t, s.Free(large))
	allocPooled(t, s, testSize)
	expectPool(t, "without room for a small chunk", d, chunkStep+testSize, wholeChunk+chunkStep)
}

func TestASmallBlockDoesNotKeepALargeChunk(t *testing.T) {
	d, _ := openFake(t, 0)
	s := newStream(t, d)
	check(t, s.Free(allocPooled(t, s, wholeChunk)))
	allocPooled(t, s, 1)
	check(t, d.TrimPool(0))
	expectPool(t, "after trimming", d, blockAlign, chunkStep)
}

// A wait would show as calls that poll a stream.
func TestAFullDeviceRefusesWithoutWaiting(t *testing.T) {
	d, f := openFake(t, 0, withChunks(2))
	s, other := newStream(t, d), newStream(t, d)
	allocPooled(t, s, wholeChunk)
	keepBusy(t, s)
	refused := func(size int) func() {
		return func() {
			_, err := other.Alloc(size)
			expectIs(t, "Alloc", err, driver.ErrOutOfMemory)
		}
	}
	f.expectCalls(t, "more than is left", driverCalls{alloc: 4}, refused(2*wholeChunk))
	f.expectCalls(t, "more than the device has", driverCalls{alloc: 2}, refused(3*wholeChunk))

	pending := allocPooled(t, s, wholeChunk)
	holdByCollective(t, s)
	check(t, s.Free(pending))
	if calls := f.callsOf(refused(wholeChunk)); calls.done > 3 {
		t.Errorf("a refusal polls a stream that waits for a collective %d times", calls.done)
	}
}

func TestThePoolReleasesWhatIsIdleAndOverItsLimit(t *testing.T) {
	d, f := openFake(t, 0)
	check(t, d.SetPoolLimit(wholeChunk))
	s := newStream(t, d)
	var blocks [4]View
	for i := range blocks {
		blocks[i] = allocPooled(t, s, wholeChunk)
	}
	check(t, s.Sync(t.Context()))
	expectPool(t, "with all in use", d, 4*wholeChunk, 4*wholeChunk)
	check(t, Free(blocks[0]))
	expectPool(t, "after Free", d, 3*wholeChunk, 3*wholeChunk)
	withStream(t, d, func(blocking *SyncStream) { check(t, blocking.Free(blocks[1])) })
	expectPool(t, "after a SyncStream is released", d, 2*wholeChunk, 2*wholeChunk)

	finish := keepBusy(t, s)
	check(t, errors.Join(s.Free(blocks[2]), s.Free(blocks[3]), d.TrimPool(0)))
	expectPool(t, "before the frees are reached", d, 0, 2*wholeChunk)
	finish()
	check(t, s.Sync(t.Context()))
	expectPool(t, "after Sync", d, 0, wholeChunk)
	eventually(t, "the driver has the rest back", func() bool {
		free, _ := f.FreeMemory()
		return free == fakeMemory-wholeChunk
	})
}

func TestAGrowingPoolReleasesWhatItHasOutgrownWithoutASync(t *testing.T) {
	const largest = 12
	d, f := openFake(t, 0)
	check(t, d.SetPoolLimit(wholeChunk))
	s := newStream(t, d)
	for n := 1; n <= largest; n++ {
		check(t, s.Free(allocPooled(t, s, n*wholeChunk)))
	}
	expectPool(t, "at the end", d, 0, largest*wholeChunk)
	eventually(t, "the driver has the rest back", func() bool {
		free, _ := f.FreeMemory()
		return free == fakeMemory-largest*wholeChunk
	})
}

func TestTrimmingRecallsAChunk(t *testing.T) {
	d, f := openFake(t, 0)
	s, n := newStream(t, d), newNeighbour(t)
	v := allocPooled(t, s, testSize)
	old, mapped := n.export(t, v), n.use(t, v)
	check(t, Free(v))
	n.expectMappings(t, "after the block is freed", 1)
	finish := keepBusy(t, newStream(t, n.device))
	check(t, d.TrimPool(0))
	if !f.has(v.Addr()) {
		t.Error("the chunk was released while the neighbour had it mapped")
	}
	finish()
	eventually(t, "the chunk is released", func() bool { return !f.has(v.Addr()) })
	if n.fake.has(mapped.Addr()) {
		t.Error("the neighbour still has the chunk mapped")
	}
	if next := allocPooled(t, s, testSize); next.Addr() != v.Addr() || n.export(t, next).ID == old.ID {
		t.Error("the next chunk has the same ID, or else another address")
	}
}

func TestThePoolNeverWaitsForACollective(t *testing.T) {
	d, f := openFake(t, 0)
	held, s := newStream(t, d), newStream(t, d)
	pending, idle, later := allocPooled(t, held, wholeChunk), allocPooled(t, s, wholeChunk), allocPooled(t, s, wholeChunk)
	check(t, Free(idle))
	finish := holdByCollective(t, held, pending)
	expectReturns(t, "Stream.Free", func() error { return held.Free(pending) })
	expectReturns(t, "SetPoolLimit", func() error { return d.SetPoolLimit(0) })
	expectReturns(t, "Free", func() error { return Free(later) })
	expectReturns(t, "a cycle on another stream", func() error {
		v, err := s.Alloc(2 * wholeChunk)
		return errors.Join(err, s.Free(v), s.Sync(t.Context()))
	})
	finish()
	check(t, held.Sync(t.Context()))
	expectPool(t, "after the collective", d, 0, 0)
	eventually(t, "the driver has all its memory back", func() bool {
		free, _ := f.FreeMemory()
		return free == fakeMemory
	})
}

func TestSyncOverTheLimitDoesNotWaitForAnotherStreamToFinish(t *testing.T) {
	d, _ := openFake(t, 0)
	check(t, d.SetPoolLimit(0))
	s := newStream(t, d)
	keepBusy(t, newStream(t, d))
	check(t, s.Free(allocPooled(t, s, testSize)))
	expectReturns(t, "Sync", func() error { return s.Sync(t.Context()) })
	expectPool(t, "after Sync", d, 0, 0)
}

// The fake driver fails the test if anything is left behind, or released twice.
func TestADeviceClosesWhileItsPoolIsInUse(t *testing.T) {
	for range 20 {
		d, _ := openFake(t, 0)
		check(t, d.SetPoolLimit(chunkStep))
		streams := []*Stream{newStream(t, d), newStream(t, d), newStream(t, d)}
		var users, started sync.WaitGroup
		for i, s := range streams {
			started.Add(1)
			users.Go(func() {
				var err error
				for round := 0; err == nil; round++ {
					if round == 10 {
						started.Done()
					}
					v, allocErr := s.Alloc(testSize << (round % 12))
					err = errors.Join(allocErr, streams[(i+round)%len(streams)].Free(v), s.Sync(t.Context()))
				}
				if !errors.Is(err, ErrClosed) && !errors.Is(err, ErrFreed) {
					t.Error(err)
				}
			})
		}
		expectReturns(t, "Close", func() error {
			started.Wait()
			return d.Close()
		})
		users.Wait()
	}
}
