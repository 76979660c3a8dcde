package acceltest

import (
	"context"
	"fmt"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/reduce"
)

func testIndependence(r *fixture) {
	other := r.newStream(r.device)
	x, got := alloc[int32](r, device, 100), alloc[int32](r, pinned, 100)
	defer r.block(r.stream)()
	r.must(accel.FillAsync(other, x, 4))
	r.must(accel.CopyAsync(other, got, x))
	r.must(other.Sync(r.Context()))
	expect(r, "work beside a blocked stream", got, filled[int32](100, 4))
}

// testFreeOnLaterStream frees memory on a stream that is known to come after its last use. That
// stream must not wait for whatever else the first one has been given since.
func testFreeOnLaterStream(r *fixture) {
	other := r.newStream(r.device)
	for _, follow := range []func(*accel.Event) error{other.WaitEvent, func(e *accel.Event) error { return e.Wait(r.Context()) }} {
		got := alloc[int32](r, pinned, 100)
		x, err := accel.AllocAsync[int32](r.stream, 100)
		r.must(err)
		r.must(accel.FillAsync(r.stream, x, 4))
		r.must(follow(r.record(r.stream)))
		release := r.block(r.stream)
		r.must(accel.CopyAsync(other, got, x))
		r.must(accel.FreeAsync(other, x))
		r.must(other.Sync(r.Context()))
		release()
		expect(r, "the memory that was handed over", got, filled[int32](100, 4))
	}
}

func testDefaultStream(r *fixture) {
	s, err := r.device.DefaultStream()
	r.must(err)
	if again, _ := r.device.DefaultStream(); again != s || s.Device() != r.device || s.Handle() == r.stream.Handle() {
		r.Errorf("the default stream is %p and then %p, of %v, with handle %#x", s, again, s.Device(), s.Handle())
	}
	r.expectError("Close", s.Close(), "default stream")
	x := alloc[int32](r, device, 100)
	r.must(accel.FillAsync(s, x, 3))
	r.must(s.Sync(r.Context()))
	expect(r, "work on the default stream", x, filled[int32](100, 3))
}

// testAdoptStream has the fixture's stream play the caller's own.
func testAdoptStream(r *fixture) {
	adopted, err := r.device.AdoptStream(r.stream.Handle())
	r.must(err)
	r.atEnd(adopted.Close)
	if adopted.Handle() != r.stream.Handle() {
		r.Errorf("adopting %#x gave %#x", r.stream.Handle(), adopted.Handle())
	}
	x, got := allocWith(r, device, make([]int32, 100)), alloc[int32](r, host, 100)
	release := r.block(r.stream)
	r.must(accel.FillAsync(r.stream, x, 5))
	r.must(accel.CopyAsync(adopted, got, x))
	r.must(accel.FillAsync(r.stream, x, 6))
	r.expectWaits("Sync", release, func() error { return adopted.Sync(r.Context()) })
	expect(r, "a copy between the owner's fills", got, filled[int32](100, 5))

	r.must(adopted.Close())
	copyIn(r, queued, got, x)
	expect(r, "the owner's work afterwards", got, filled[int32](100, 6))
}

func testCloseStream(r *fixture) {
	s, e := r.newStream(r.device), r.newEvent(r.device)
	want := noise(pipelinedSize, 3)
	x, got := allocWith(r, device, want), make([]byte, pipelinedSize)
	staying := pin(r, r.device, got)
	release := r.block(s)
	r.must(accel.CopyAsync(s, staying, x))
	r.must(accel.FreeAsync(s, staying))
	r.must(s.Record(e))
	r.expectWaits("Close", release, s.Close)
	expect(r, "a copy queued before Close", accel.Host(got), want)
	r.must(pin(r, r.device, got).Free()) // the free is complete too

	r.expectReached("an event of a closed stream", e, true)
	for call, err := range map[string]error{
		"Close":      s.Close(),
		"Sync":       s.Sync(r.Context()),
		"Record":     s.Record(e),
		"WaitEvent":  s.WaitEvent(e),
		"AllocAsync": errorOf(accel.AllocAsync[byte](s, 1)),
		"FreeAsync":  accel.FreeAsync(s, x),
		"FillAsync":  accel.FillAsync(s, x, 0),
	} {
		r.expectIs(call, err, accel.ErrClosed)
	}
	expect(r, "a buffer that a closed stream refused", x, want)
}

func testEvents(r *fixture) {
	e := r.newEvent(r.device)
	r.expectReached("never recorded", e, true)
	r.must(e.Wait(r.Context()))
	r.must(r.stream.WaitEvent(e))

	x, got := alloc[int32](r, device, 100), alloc[int32](r, host, 100)
	for round := range int32(2) {
		release := r.block(r.stream)
		r.must(accel.FillAsync(r.stream, x, round+1))
		r.must(accel.CopyAsync(r.stream, got, x))
		r.must(r.stream.Record(e))
		later := r.block(r.stream) // the event does not stand for this
		r.expectReached("behind blocked work", e, false)
		r.expectWaits("Wait", release, func() error { return e.Wait(r.Context()) })
		r.expectReached("after Wait", e, true)
		expect(r, "the work before the event", got, filled(100, round+1))
		later()
	}

	r.must(e.Close())
	r.expectIs("Close", e.Close(), accel.ErrClosed)
	r.expectIs("Test", errorOf(e.Test()), accel.ErrClosed)
	r.expectIs("Record", r.stream.Record(e), accel.ErrClosed)
	r.expectIs("WaitEvent", r.stream.WaitEvent(e), accel.ErrClosed)
	r.sync()
}

func testEventsBetweenStreams(r *fixture) {
	consumer, idle := r.newStream(r.device), r.newStream(r.device)
	for _, p := range r.places() {
		x, got := allocWith(r, p, make([]int32, 100)), alloc[int32](r, host, 100)
		release := r.block(r.stream)
		r.must(accel.FillAsync(r.stream, x, 7))
		e := r.record(r.stream)
		r.must(consumer.WaitEvent(e))
		// Neither of these changes what the consumer waits for.
		r.must(idle.Record(e))
		r.must(e.Close())
		r.must(accel.CopyAsync(consumer, got, x))
		r.expectWaits("Sync", release, func() error { return consumer.Sync(r.Context()) })
		expect(r, fmt.Sprint("a copy of ", p, " memory after the event"), got, filled[int32](100, 7))
	}
}

func testContexts(r *fixture) {
	x := allocWith(r, device, make([]int32, 100))
	release := r.block(r.stream)
	r.must(accel.FillAsync(r.stream, x, 8))
	e := r.record(r.stream)
	for name, wait := range map[string]func(context.Context) error{"Sync": r.stream.Sync, "Wait": e.Wait} {
		ctx, cancel := context.WithTimeout(r.Context(), shortWait)
		r.expectIs(name+" past a deadline", wait(ctx), context.DeadlineExceeded)
		cancel()
		ctx, cancel = context.WithCancel(r.Context())
		time.AfterFunc(shortWait, cancel)
		r.expectIs(name+" cancelled meanwhile", wait(ctx), context.Canceled)
		r.expectIs(name+" cancelled before", wait(ctx), context.Canceled)
	}
	release()
	r.sync()
	expect(r, "work that a wait gave up on", x, filled[int32](100, 8))
}

// testQueuingNeverWaits queues every kind of work on a blocked stream, and makes the stream
// outgrow its slabs meanwhile.
func testQueuingNeverWaits(r *fixture) {
	const size = 5 << 20
	values, got := make([]byte, size), make([]byte, size)
	x, scratch := alloc[byte](r, device, size), alloc[byte](r, device, 1)
	release := r.block(r.stream)
	for _, n := range []int{1, 300 << 10, size} {
		r.must(accel.CopyAsync(r.stream, x.Slice(0, n), accel.Host(values[:n])))
	}
	for _, mode := range []string{settings.Host, settings.Device} {
		r.setPolicy(mode)
		r.must(accel.ReduceAsync(r.stream, reduce.Sum, x, x, accel.Host(values)))
	}
	r.must(accel.CopyAsync(r.stream, x.Slice(1, size), x.Slice(0, size-1)))
	r.must(accel.CopyAsync(r.stream, accel.Host(got), x))
	r.must(accel.FreeAsync(r.stream, scratch))

	// Nothing has been read yet, so nothing was copied defensively.
	copy(values, noise(size, 4))
	release()
	r.sync()
	want := sumOf(r, values, values, values)
	copy(want[1:], want)
	expect(r, "the result", accel.Host(got), want)
}
