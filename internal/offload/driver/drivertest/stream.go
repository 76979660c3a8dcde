package drivertest

import (
	"bytes"
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// testOrder queues a chain in which each piece of work needs the one before it.
func testOrder(r *rig) {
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
// that is held back holds no other.
func testIndependence(r *rig) {
	held, free := r.holding(driver.PinnedMemory, filled(gatedSize, 1)), r.alloc(driver.DeviceMemory, gatedSize)
	other, g := r.newStream(), r.newGate()
	if done, err := other.Done(); !done || err != nil {
		r.Fatalf("a new stream's Done gives %v, %v", done, err)
	}
	defer g.hold(r.stream, forced)()
	r.must(double(r.stream, held.Addr, held.Addr, gatedSize))
	r.must(other.Fill(free.Addr, 3, 1, gatedSize))
	r.must(double(other, free.Addr, free.Addr, gatedSize))
	r.must(poll(other.Done))
	r.expectHeld("the stream", r.stream.Done)
	r.equal("behind the gate", hostBytes(held), filled(gatedSize, 1))
	g.open()
	r.sync()
	r.equal("the held stream's result", hostBytes(held), filled(gatedSize, 2))
	r.expect("the free stream's result", free.Addr, filled(gatedSize, 6))
}

func testEvents(r *rig) {
	r.run("NeverRecorded", func(r *rig) {
		e := r.newEvent()
		if done, err := e.Done(); !done || err != nil {
			r.Fatalf("Done gives %v, %v", done, err)
		}
		r.must(r.stream.Wait(e))
		r.sync()
	})
	r.run("Wait", func(r *rig) { r.checkWait(r.newRig(r.T, r.device)) })
	r.run("OnlyEarlierWork", func(r *rig) {
		b, e, g := r.holding(driver.PinnedMemory, filled(gatedSize, 1)), r.newEvent(), r.newGate()
		r.must(double(r.stream, b.Addr, b.Addr, gatedSize))
		r.must(r.stream.Record(e))
		defer g.hold(r.stream, forced)()
		r.must(poll(e.Done))
		r.equal("the work before the event", hostBytes(b), filled(gatedSize, 2))
		r.expectHeld("the stream", r.stream.Done)
	})
	r.run("LaterRecordDoesNotHold", func(r *rig) {
		e, waiter, g := r.newEvent(), r.newStream(), r.newGate()
		r.must(r.stream.Record(e))
		r.must(waiter.Wait(e))
		defer g.hold(r.stream, forced)()
		r.must(r.stream.Record(e))
		r.must(poll(waiter.Done))
		r.expectHeld("the event, recorded again", e.Done)
	})
	r.run("LaterRecordDoesNotRelease", func(r *rig) {
		e, waiter, idle, g := r.newEvent(), r.newStream(), r.newStream(), r.newGate()
		word := r.alloc(driver.PinnedMemory, 4)
		defer g.hold(r.stream, forced)()
		r.must(r.stream.Record(e))
		r.must(waiter.Wait(e))
		r.must(waiter.Signal(word.Addr, 1))
		r.must(idle.Record(e))
		r.must(poll(e.Done))
		r.expectHeld("the stream that waits for the earlier record", waiter.Done)
		g.open()
		r.must(poll(waiter.Done))
	})
}

// checkWait has a consumer wait for a slow producer on r's stream.
func (r *rig) checkWait(consumer *rig) {
	made, seen := r.holding(driver.PinnedMemory, filled(gatedSize, 1)), consumer.alloc(driver.DeviceMemory, gatedSize)
	consumer.must(double(consumer.stream, seen.Addr, made.Addr, gatedSize))
	consumer.sync()
	e, g := r.newEvent(), r.newGate()
	defer g.hold(r.stream, forced)()
	r.must(double(r.stream, made.Addr, made.Addr, gatedSize))
	r.must(r.stream.Record(e))
	r.must(consumer.stream.Wait(e))
	r.must(double(consumer.stream, seen.Addr, made.Addr, gatedSize))
	r.expectHeld("the event", e.Done)
	r.expectHeld("the consumer", consumer.stream.Done)
	g.open()
	consumer.expect("what the consumer saw", seen.Addr, filled(gatedSize, 4))
	if done, err := e.Done(); !done || err != nil {
		r.Errorf("after the consumer, the event's Done gives %v, %v", done, err)
	}
}

func testSignalAwait(r *rig) {
	r.run("Comparison", func(r *rig) {
		b := r.alloc(driver.PinnedMemory, 64)
		word, echo := hostWord(b, 4), hostWord(b, 8)
		for i, c := range []struct{ value, before, after uint32 }{
			{5, 4, 5},
			{5, 0, 1000},
			{2, math.MaxUint32, 2},
			{math.MaxUint32, math.MaxUint32 - 1, 3},
			{1 << 31, 1<<31 - 1, 1 << 31},
			{1<<31 - 1, 7, 1<<31 + 7},
		} {
			func() {
				word.Store(c.before)
				echo.Store(0)
				defer word.Store(c.after)
				r.must(r.stream.Await(at(b, 4), c.value))
				r.must(r.stream.Signal(at(b, 8), uint32(i)+1))
				r.expectHeld(fmt.Sprintf("awaiting %d with the word at %d", c.value, c.before),
					func() (bool, error) { return echo.Load() != 0, nil })
			}()
			r.sync()
			if got := echo.Load(); got != uint32(i)+1 {
				r.Fatalf("Signal stored %d, want %d", got, i+1)
			}
		}
	})
	r.run("PingPong", func(r *rig) {
		// The words are in memory that the caller pinned, as shared memory is.
		host := r.mmap(4096, unix.MAP_SHARED)
		words, err := r.device.Pin(pointer(host), len(host), false)
		r.must(err)
		r.releaseAtEnd(words)
		in, out := r.alloc(driver.PinnedMemory, gatedSize), r.alloc(driver.PinnedMemory, gatedSize)
		r.warmUp()
		request, answer := hostWord(words, 0), hostWord(words, 64)
		rounds := uint32(r.scale(10, 1000, 1000))
		defer request.Store(rounds)
		for round := uint32(1); round <= rounds; round++ {
			r.must(r.stream.Await(words.Addr, round))
			r.must(double(r.stream, out.Addr, in.Addr, gatedSize))
			r.must(r.stream.Signal(at(words, 64), round))
			copy(hostBytes(in), filled(gatedSize, byte(round)))
			request.Store(round)
			r.must(poll(func() (bool, error) { return answer.Load() == round, nil }))
			r.equal("the result behind the signal", hostBytes(out), filled(gatedSize, byte(2*round)))
		}
	})
}

func testAdoptStream(r *rig) {
	b, other, g := r.alloc(driver.DeviceMemory, gatedSize), r.newStream(), r.newGate()
	if other.Handle() == r.stream.Handle() {
		r.Errorf("two streams have the handle %#x", other.Handle())
	}
	adopted, err := r.device.AdoptStream(r.stream.Handle())
	r.must(err)
	if got, want := adopted.Handle(), r.stream.Handle(); got != want {
		r.Errorf("the adopted stream's handle is %#x, want %#x", got, want)
	}
	defer g.hold(r.stream, forced)()
	r.must(r.stream.Fill(b.Addr, 3, 1, gatedSize))
	r.must(double(adopted, b.Addr, b.Addr, gatedSize))
	r.expectHeld("the adopted stream", adopted.Done)
	g.open()
	r.must(adopted.Close())
	r.must(double(r.stream, b.Addr, b.Addr, gatedSize))
	r.expect("work through both", b.Addr, filled(gatedSize, 12))
}

func testCloseStream(r *rig) {
	b, e, g := r.holding(driver.DeviceMemory, filled(gatedSize, 3)), r.newEvent(), r.newGate()
	s, err := r.device.NewStream()
	r.must(err)
	defer g.hold(s, briefly)()
	r.must(double(s, b.Addr, b.Addr, gatedSize))
	r.must(s.Record(e))
	r.must(s.Close())
	g.open()
	r.must(poll(e.Done))
	r.expect("work queued before Close", b.Addr, filled(gatedSize, 6))
}
