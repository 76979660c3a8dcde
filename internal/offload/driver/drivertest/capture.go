package drivertest

import (
	"encoding/binary"
	"errors"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

func testCapture(r *fixture) {
	r.need(driver.Capture)
	const size = 4096
	x, word := r.allocWith(driver.DeviceMemory, filled(2*size, 1)), r.allocWith(driver.PinnedMemory, filled(8, 0))
	out, side, fork, join := r.alloc(driver.PinnedMemory, size), r.newStream(), r.newEvent(), r.newEvent()
	many := make([]driver.Addr, driver.MaxOperands+1)
	for i := range many {
		many[i] = at(x, size)
	}
	captureOf := func(s driver.Stream) uint64 {
		id, err := s.Capture()
		r.must(err)
		return id
	}
	r.must(r.stream.BeginCapture())
	r.must(errors.Join(
		r.stream.Flags([]driver.FlagOp{{Kind: driver.AwaitFlag, Flag: word.Addr, Value: 1}, {Kind: driver.StoreLowHalf, Flag: word.Addr}}),
		double(r.stream, x.Addr, x.Addr, size), r.stream.Record(fork), side.Wait(fork), side.Copy(at(x, size), x.Addr, size),
		side.Fold(r.sumOf(fold.Uint8), fold.Pass{}, many[:1], many, size), side.Record(join), r.stream.Wait(join),
		r.stream.Copy(out.Addr, at(x, size), size)))
	if id := captureOf(r.stream); id == 0 || captureOf(side) != id {
		r.Errorf("the streams are in the captures %d and %d", id, captureOf(side))
	}
	// What happens beside the capture neither is in it nor spoils it.
	other := r.newStream()
	spare, err := r.device.Alloc(driver.DeviceMemory, size)
	r.must(err)
	r.must(errors.Join(other.Fill(spare.Addr, 0, 1, size), poll(other.Done), r.device.Release(spare)))
	g, err := r.stream.EndCapture()
	r.must(err)
	atEnd(r.T, g.Close)
	if captureOf(r.stream)+captureOf(side) != 0 {
		r.Error("a stream is still being captured")
	}
	r.expect("the operand before the first launch", x.Addr, filled(2*size, 1))
	for launch := 1; launch <= 3; launch++ {
		r.must(r.stream.Launch(g))
		r.expectBlocked("a launch that waits for a flag", r.stream.Done)
		hostWord(word, 0).Store(1)
		r.sync()
		r.equal("the result of a launch", hostBytes(out), filled(size, byte(len(many)<<launch)))
		if binary.LittleEndian.Uint64(hostBytes(word)) != 0 {
			r.Fatal("the launch has not cleared its flag")
		}
	}

	r.must(r.stream.BeginCapture())
	_, queryErr := r.stream.Done()
	if _, err := r.stream.EndCapture(); queryErr == nil || err == nil {
		r.Errorf("a query in a capture gives %v, and its end then %v", queryErr, err)
	}
	r.sync()
}

func testTimedEvents(r *fixture) {
	var events [2]driver.Event
	for i := range events {
		e, err := r.device.NewTimedEvent()
		r.must(err)
		atEnd(r.T, e.Close)
		events[i] = e
	}
	g := r.newBlocker()
	r.must(errors.Join(r.stream.Record(events[0]), poll(events[0].Done)))
	defer g.block(r.stream, shortWait)()
	r.must(errors.Join(r.stream.Record(events[1]), poll(events[1].Done)))
	if elapsed, err := events[1].Since(events[0]); err != nil || elapsed < shortWait/2 || elapsed > timeout {
		r.Errorf("a stream that was held for %v has taken %v: %v", shortWait, elapsed, err)
	}
}
