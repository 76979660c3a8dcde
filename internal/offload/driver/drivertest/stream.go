package drivertest

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// testOrder queues a chain in which each piece of work needs the one before it.
func testOrder(r *fixture) {
	const count = 4099
	sum := r.sumOf(fold.Uint16)
	total, term := r.alloc(driver.DeviceMemory, 2*count), r.alloc(driver.DeviceMemory, 2*count)
	relay := r.alloc(driver.PinnedMemory, 2*count)
	r.must(r.stream.Fill(total.Addr, 0, 2, count))
	var want uint16
	for i := range r.scale(10, 500, 500) {
		r.must(r.stream.Fill(term.Addr, uint32(i), 2, count))
		r.must(r.stream.Copy(relay.Addr, total.Addr, 2*count))
		r.must(r.stream.Fold(sum, fold.Pass{}, []driver.Addr{total.Addr},
			[]driver.Addr{relay.Addr, total.Addr, term.Addr, relay.Addr}, count))
		want = 3*want + uint16(i)
	}
	r.expect("the end of the chain", total.Addr, bytes.Repeat([]byte{byte(want), byte(want >> 8)}, count))
}

// testIndependence checks that calls return before their work runs, and that a stream
// that is blocked blocks no other.
func testIndependence(r *fixture) {
	held, free := r.allocWith(driver.PinnedMemory, filled(blockedWorkSize, 1)), r.alloc(driver.DeviceMemory, blockedWorkSize)
	other, g := r.newStream(), r.newBlocker()
	if done, err := other.Done(); !done || err != nil {
		r.Fatalf("a new stream's Done gives %v, %v", done, err)
	}
	defer g.block(r.stream, unblockAfter)()
	r.must(double(r.stream, held.Addr, held.Addr, blockedWorkSize))
	r.must(other.Fill(free.Addr, 3, 1, blockedWorkSize))
	r.must(double(other, free.Addr, free.Addr, blockedWorkSize))
	r.must(poll(other.Done))
	r.expectBlocked("the stream", r.stream.Done)
	r.equal("while the stream is blocked", hostBytes(held), filled(blockedWorkSize, 1))
	g.unblock()
	r.sync()
	r.equal("the blocked stream's result", hostBytes(held), filled(blockedWorkSize, 2))
	r.expect("the free stream's result", free.Addr, filled(blockedWorkSize, 6))
}

func testEvents(r *fixture) {
	r.run("NeverRecorded", func(r *fixture) {
		e := r.newEvent()
		if done, err := e.Done(); !done || err != nil {
			r.Fatalf("Done gives %v, %v", done, err)
		}
		r.must(r.stream.Wait(e))
		r.sync()
	})
	r.run("Wait", func(r *fixture) { r.checkWait(r.newFixture(r.T, r.device)) })
	r.run("OnlyEarlierWork", func(r *fixture) {
		b, e, g := r.allocWith(driver.PinnedMemory, filled(blockedWorkSize, 1)), r.newEvent(), r.newBlocker()
		r.must(double(r.stream, b.Addr, b.Addr, blockedWorkSize))
		r.must(r.stream.Record(e))
		defer g.block(r.stream, unblockAfter)()
		r.must(poll(e.Done))
		r.equal("the work before the event", hostBytes(b), filled(blockedWorkSize, 2))
		r.expectBlocked("the stream", r.stream.Done)
	})
	r.run("LaterRecordDoesNotHold", func(r *fixture) {
		e, waiter, g := r.newEvent(), r.newStream(), r.newBlocker()
		r.must(r.stream.Record(e))
		r.must(waiter.Wait(e))
		defer g.block(r.stream, unblockAfter)()
		r.must(r.stream.Record(e))
		r.must(poll(waiter.Done))
		r.expectBlocked("the event, recorded again", e.Done)
	})
	r.run("LaterRecordDoesNotRelease", func(r *fixture) {
		e, waiter, idle, g := r.newEvent(), r.newStream(), r.newStream(), r.newBlocker()
		word := r.alloc(driver.PinnedMemory, 4)
		defer g.block(r.stream, unblockAfter)()
		r.must(r.stream.Record(e))
		r.must(waiter.Wait(e))
		r.must(waiter.Signal(word.Addr, 1))
		r.must(idle.Record(e))
		r.must(poll(e.Done))
		r.expectBlocked("the stream that waits for the earlier record", waiter.Done)
		g.unblock()
		r.must(poll(waiter.Done))
	})
}

// checkWait has a consumer wait for a slow producer on r's stream.
func (r *fixture) checkWait(consumer *fixture) {
	made, seen := r.allocWith(driver.PinnedMemory, filled(blockedWorkSize, 1)), consumer.alloc(driver.DeviceMemory, blockedWorkSize)
	consumer.must(double(consumer.stream, seen.Addr, made.Addr, blockedWorkSize))
	consumer.sync()
	e, g := r.newEvent(), r.newBlocker()
	defer g.block(r.stream, unblockAfter)()
	r.must(double(r.stream, made.Addr, made.Addr, blockedWorkSize))
	r.must(r.stream.Record(e))
	r.must(consumer.stream.Wait(e))
	r.must(double(consumer.stream, seen.Addr, made.Addr, blockedWorkSize))
	r.expectBlocked("the event", e.Done)
	r.expectBlocked("the consumer", consumer.stream.Done)
	g.unblock()
	consumer.expect("what the consumer saw", seen.Addr, filled(blockedWorkSize, 4))
	if done, err := e.Done(); !done || err != nil {
		r.Errorf("after the consumer, the event's Done gives %v, %v", done, err)
	}
}

func testSignalAwait(r *fixture) {
	r.run("Comparison", func(r *fixture) {
		b := r.alloc(driver.PinnedMemory, 64)
		const word, echo = 4, 8
		for i, c := range []struct{ value, before, after uint32 }{
			{5, 4, 5},
			{5, 0, 1000},
			{2, math.MaxUint32, 2},
			{math.MaxUint32, math.MaxUint32 - 1, 3},
			{1 << 31, 1<<31 - 1, 1 << 31},
			{1<<31 - 1, 7, 1<<31 + 7},
		} {
			func() {
				r.store(b, word, c.before)
				r.store(b, echo, 0)
				defer r.store(b, word, c.after)
				r.must(r.stream.Await(at(b, word), c.value))
				r.must(r.stream.Signal(at(b, echo), uint32(i)+1))
				r.expectBlocked(fmt.Sprintf("awaiting %d with the word at %d", c.value, c.before),
					func() (bool, error) { return r.load(b, echo) != 0, nil })
			}()
			r.sync()
			if got := r.load(b, echo); got != uint32(i)+1 {
				r.Fatalf("Signal stored %d, want %d", got, i+1)
			}
		}
	})
	r.run("PingPong", func(r *fixture) {
		words := r.sharedWords()
		in, out := r.alloc(driver.PinnedMemory, blockedWorkSize), r.alloc(driver.PinnedMemory, blockedWorkSize)
		r.warmUp()
		const request, answer = 0, 64
		rounds := uint32(r.scale(10, 1000, 1000))
		defer r.store(words, request, rounds)
		for round := uint32(1); round <= rounds; round++ {
			r.must(r.stream.Await(words.Addr, round))
			r.must(double(r.stream, out.Addr, in.Addr, blockedWorkSize))
			r.must(r.stream.Signal(at(words, answer), round))
			copy(hostBytes(in), filled(blockedWorkSize, byte(round)))
			r.store(words, request, round)
			r.must(poll(func() (bool, error) { return r.load(words, answer) == round, nil }))
			r.equal("the result behind the signal", hostBytes(out), filled(blockedWorkSize, byte(2*round)))
		}
	})
}

// sharedWords returns a page of zeros. If the device can, it is memory that the caller has pinned, as shared memory is.
func (r *fixture) sharedWords() driver.Allocation {
	if !r.has(driver.Pinning) {
		return r.allocWith(driver.PinnedMemory, filled(4096, 0))
	}
	host := r.mmap(4096, unix.MAP_SHARED)
	words, err := r.device.Pin(pointer(host), len(host), false)
	r.must(err)
	r.releaseAtEnd(words)
	return words
}

func testAdoptStream(r *fixture) {
	b, other, g := r.alloc(driver.DeviceMemory, blockedWorkSize), r.newStream(), r.newBlocker()
	if other.Handle() == r.stream.Handle() {
		r.Errorf("two streams have the handle %#x", other.Handle())
	}
	adopted, err := r.device.AdoptStream(r.stream.Handle())
	r.must(err)
	if got, want := adopted.Handle(), r.stream.Handle(); got != want {
		r.Errorf("the adopted stream's handle is %#x, want %#x", got, want)
	}
	defer g.block(r.stream, unblockAfter)()
	r.must(r.stream.Fill(b.Addr, 3, 1, blockedWorkSize))
	r.must(double(adopted, b.Addr, b.Addr, blockedWorkSize))
	r.expectBlocked("the adopted stream", adopted.Done)
	g.unblock()
	r.must(adopted.Close())
	r.must(double(r.stream, b.Addr, b.Addr, blockedWorkSize))
	r.expect("work through both", b.Addr, filled(blockedWorkSize, 12))
}

func testCloseStream(r *fixture) {
	b, e, g := r.allocWith(driver.DeviceMemory, filled(blockedWorkSize, 3)), r.newEvent(), r.newBlocker()
	s, err := r.device.NewStream()
	r.must(err)
	defer g.block(s, shortWait)()
	r.must(double(s, b.Addr, b.Addr, blockedWorkSize))
	r.must(s.Record(e))
	r.must(s.Close())
	g.unblock()
	r.must(poll(e.Done))
	r.expect("work queued before Close", b.Addr, filled(blockedWorkSize, 6))
}

// testManySourcesOnTwoStreams has folds for which a back end may need temporaries. A stream must neither
// wait for those of a blocked one, nor share them once both run.
func testManySourcesOnTwoStreams(r *fixture) {
	const rounds, first, second = 10, driver.MaxOperands + 1, 2*driver.MaxOperands + 3
	size := r.scale(4099, 64<<10, 4<<20)
	x, y := noise(size, 1), noise(size, 2)
	a, b := r.allocWith(driver.DeviceMemory, x), r.allocWith(driver.DeviceMemory, y)
	other, sum, g := r.newStream(), r.sumOf(fold.Uint8), r.newBlocker()
	// multiply queues a sum of n times the block, and returns n. An odd n loses no bits.
	multiply := func(s driver.Stream, block driver.Allocation, n int) byte {
		srcs := slices.Repeat([]driver.Addr{block.Addr}, n)
		r.must(s.Fold(sum, fold.Pass{}, srcs[:1], srcs, size))
		return byte(n)
	}

	defer g.block(r.stream, unblockAfter)()
	xTimes := multiply(r.stream, a, second)
	yTimes := multiply(other, b, first)
	r.must(poll(other.Done))
	r.expectBlocked("the first stream", r.stream.Done)
	r.must(other.Await(g.mem.Addr, 1))
	for range rounds {
		xTimes *= multiply(r.stream, a, first)
		yTimes *= multiply(other, b, second)
	}
	g.unblock()
	r.must(poll(other.Done))
	for i := range size {
		x[i], y[i] = x[i]*xTimes, y[i]*yTimes
	}
	r.expect("the first stream's result", a.Addr, x)
	r.expect("the second stream's result", b.Addr, y)
}
