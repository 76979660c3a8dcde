package acceltest

import (
	"errors"
	"slices"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/test/exprtest"
	"github.com/gompirun/gompi/reduce"
)

func (r *fixture) capture(queue func() error) *accel.Graph {
	r.Helper()
	g, err := r.stream.Capture(queue)
	r.must(err)
	r.atEnd(g.Close)
	return g
}

func testGraph(r *fixture) {
	r.need(driver.Capture)
	const n = 1000
	r.setPolicy(settings.Host) // a capture uses the device all the same
	x, step, wide := alloc[float32](r, device, n), alloc[float32](r, device, n), alloc[float64](r, device, n)
	out, again := alloc[float32](r, pinned, n), alloc[float32](r, pinned, n)
	r.must(accel.Fill(x, -1))
	g := r.capture(func() error {
		s := r.stream
		return errors.Join(accel.FillAsync(s, step, 0.5), accel.FillAsync(s, wide, 0.1),
			accel.ReduceAsync(s, reduce.Sum, step, slices.Repeat([]accel.Buffer[float32]{step}, 20)...),
			accel.ReduceAsync(s, exprtest.AbsMax, x, x, x), accel.ReduceAsync(s, reduce.Sum, x, x, step),
			accel.CopyAsync(s, out, x), accel.CopyAsync(s, again, out))
	})
	expect(r, "the operand before the first launch", x, slices.Repeat([]float32{-1}, n))
	other := r.newStream(r.device)
	r.must(errors.Join(g.Launch(r.stream), g.Launch(other), g.Launch(r.stream)))
	r.sync()
	expect(r, "the result of three launches", again, slices.Repeat([]float32{31}, n))
	expect(r, "a fill with a wide element", wide, slices.Repeat([]float64{0.1}, n))
}

func testCaptureRefusals(r *fixture) {
	r.need(driver.Capture)
	const n = 1000
	s, x, onHost := r.stream, alloc[int32](r, device, n), accel.Host(make([]int32, n))
	inGo := reduce.Func("first", func(dst, x, _ []int32) { copy(dst, x) })
	before, inside, empty := r.record(s), r.newEvent(r.device), r.capture(func() error { return nil })
	g := r.capture(func() error {
		_, allocErr := accel.AllocAsync[int32](s, n)
		for why, err := range map[string]error{
			"Go memory":           errors.Join(accel.CopyAsync(s, x, onHost), accel.CopyAsync(s, onHost, x), accel.FillAsync(s, onHost, 1)),
			"reduce.Func":         accel.ReduceAsync(s, inGo, x, x, x),
			"AllocAsync":          allocErr,
			"overlapping":         accel.CopyAsync(s, x.Slice(1, n), x.Slice(0, n-1)),
			"a free":              accel.FreeAsync(s, x),
			"outside the capture": s.WaitEvent(before),
			"another graph":       empty.Launch(s),
		} {
			r.expectIs(why, err, accel.ErrNotCapturable)
			r.expectError(why, err, why)
		}
		_, nestedErr := s.Capture(func() error { return nil })
		for what, err := range map[string]error{"Sync": s.Sync(r.Context()), "Close": s.Close(), "Capture": nestedErr} {
			r.expectError(what, err, "is being captured")
		}
		r.must(s.Record(inside))
		r.expectError("a wait for a captured event", inside.Wait(r.Context()), "in a capture")
		return accel.FillAsync(s, x, 7)
	})
	r.must(errors.Join(empty.Launch(s), g.Launch(s)))
	r.sync()
	expect(r, "what was captured beside the refusals", x, slices.Repeat([]int32{7}, n))

	failure := errors.New("the caller's")
	if g, err := s.Capture(func() error { return errors.Join(accel.FillAsync(s, x, 8), failure) }); g != nil || !errors.Is(err, failure) {
		r.Errorf("a capture whose function fails gives %v, %v", g, err)
	}
	r.sync()
	expect(r, "the operand of a capture that has failed", x, slices.Repeat([]int32{7}, n))
}

func testGraphLifetime(r *fixture) {
	r.need(driver.Capture)
	x, err := accel.Alloc[int32](r.device, 10)
	r.must(err)
	g, err := r.stream.Capture(func() error { return accel.FillAsync(r.stream, x, 1) })
	r.must(err)
	release := r.block(r.stream)
	r.must(g.Launch(r.stream))
	r.expectWaits("Free of a buffer in a launched graph", release, x.Free)
	r.expectIs("a launch after that", g.Launch(r.stream), accel.ErrFreed)
	r.must(g.Close())
	r.expectIs("a launch after Close", g.Launch(r.stream), accel.ErrClosed)
	r.expectError("a launch on no stream", g.Launch(nil), "nil")
	r.sync()
}

func testStatus(r *fixture) {
	s, err := r.device.NewStream()
	r.must(err)
	status, err := s.Status()
	r.must(err)
	seen, x := alloc[uint32](r, device, 2), alloc[int32](r, pinned, 1)
	release := r.block(s)
	r.must(errors.Join(accel.CopyAsync(s, seen.Slice(0, 1), status),
		accel.ReduceAsync(s, reduce.Func("panics", func(_, _, _ []int32) { panic("no") }), x, x, x),
		accel.CopyAsync(s, seen.Slice(1, 2), status)))
	release()
	r.expectError("Close", s.Close(), "panicked")
	expect(r, "the status before and after a failure", seen, []uint32{0, 1})
	r.expectError("Free of the status word", status.Free(), "free the whole")
}

func testTimedEvents(r *fixture) {
	const pause = 20 * time.Millisecond
	var events [2]*accel.Event
	for i := range events {
		var err error
		events[i], err = r.device.NewTimedEvent()
		r.must(err)
		r.atEnd(events[i].Close)
	}
	start, end := events[0], events[1]
	r.must(errors.Join(r.stream.Record(start), start.Wait(r.Context())))
	release := r.block(r.stream)
	r.must(r.stream.Record(end))
	_, err := end.Since(start)
	r.expectError("timing an event that is pending", err, "wait for it first")
	time.Sleep(pause)
	release()
	untimed := r.record(r.stream)
	r.sync()
	if elapsed, err := end.Since(start); err != nil || elapsed < pause/2 {
		r.Errorf("a stream that was held for %v has taken %v: %v", pause, elapsed, err)
	}
	_, err = untimed.Since(start)
	r.expectError("timing another event", err, "NewTimedEvent")
}

func testView(r *fixture) {
	x := allocWith(r, device, []uint8{1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0})
	words, err := accel.View[uint32](x.Slice(4, 12))
	r.must(err)
	expect(r, "the view", words, []uint32{2, 3})
	r.must(accel.Fill(words.Slice(1, 2), 0x0504))
	expect(r, "the bytes under it", x.Slice(7, 11), []uint8{0, 4, 5, 0})
	_, err = accel.View[uint32](x.Slice(0, 7))
	r.expectError("a view of too few bytes", err, "7 bytes", "uint32")
	_, err = accel.View[uint32](x.Slice(2, 6))
	r.expectError("a view that is not aligned", err, "multiple of 4")
	_, err = accel.View[*int](x.Slice(0, 8))
	r.expectError("a view as pointers", err, "*int")
}
