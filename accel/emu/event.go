package emu

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// Await yields for awaitSpin, and then sleeps for awaitSleep between reads of its word.
const (
	awaitSpin  = 500 * time.Microsecond
	awaitSleep = 100 * time.Microsecond
)

// A mark is a point in a queue.
type mark struct {
	reached chan struct{}
	err     error // the device's failure by then; set before reached is closed
}

func newMark() *mark { return &mark{reached: make(chan struct{})} }

func (m *mark) reach(err error) {
	m.err = err
	close(m.reached)
}

type event struct {
	device *device
	latest atomic.Pointer[mark]
	closed atomic.Bool
}

func (d *device) NewEvent() (driver.Event, error) {
	if d.closed.Load() {
		return nil, d.wrap("new event", errClosed)
	}
	d.objects.Add(1)
	return &event{device: d}, nil
}

func (e *event) Done() (bool, error) {
	if e.closed.Load() {
		return false, e.device.wrap("event done", errClosed)
	}
	m := e.latest.Load()
	if m == nil {
		return true, nil
	}
	select {
	case <-m.reached:
		return m.err == nil, m.err
	default:
		runtime.Gosched() // as in stream.Done
		return false, nil
	}
}

func (e *event) Close() error {
	if e.closed.Swap(true) {
		return e.device.wrap("close event", errClosed)
	}
	e.device.objects.Add(-1)
	return nil
}

func openEvent(e driver.Event) (*event, error) {
	ours, ok := e.(*event)
	switch {
	case !ok:
		return nil, fmt.Errorf("an event of type %T: %w", e, errInvalid)
	case ours.closed.Load():
		return nil, fmt.Errorf("the event is %w", errClosed)
	}
	return ours, nil
}

func (s *stream) Record(e driver.Event) error {
	ours, err := openEvent(e)
	if err == nil && ours.device.index != s.device.index {
		err = fmt.Errorf("an event of device %d: %w", ours.device.index, errInvalid)
	}
	if err != nil {
		return s.device.wrap("record", err)
	}
	m := newMark()
	if err := s.push(task{call: "record", mark: m}); err != nil {
		return err
	}
	ours.latest.Store(m)
	return nil
}

func (s *stream) Wait(e driver.Event) error {
	ours, err := openEvent(e)
	if err != nil {
		return s.device.wrap("wait", err)
	}
	m := ours.latest.Load()
	if m == nil {
		return s.push(task{call: "wait"})
	}
	return s.push(task{call: "wait", run: func() error {
		select {
		case <-m.reached:
			return m.err
		case <-s.queue.device.failed:
			return nil
		}
	}})
}

func (s *stream) Signal(addr driver.Addr, value uint32) error {
	o := locate(addr, 4, 4).ofKind(driver.PinnedMemory).written()
	// This does not use s.access, which checks the operand again afterwards: the host may free
	// the word as soon as it sees the value.
	return s.push(task{call: "signal", run: func() error {
		return withAccess(func() error {
			b, err := o.resolve(s.device)
			if err == nil {
				word(b).Store(value)
			}
			return err
		})
	}})
}

func (s *stream) Await(addr driver.Addr, value uint32) error {
	o := locate(addr, 4, 4).ofKind(driver.PinnedMemory)
	return s.push(task{call: "await", run: func() error { return s.queue.device.await(o, value) }})
}

// await polls, since another process may be the one to write the word.
func (d *device) await(o operand, value uint32) error {
	var now uint32
	load := func() error {
		b, err := o.resolve(d)
		if err == nil {
			now = word(b).Load()
		}
		return err
	}
	for began := time.Now(); ; {
		if err := withAccess(load); err != nil {
			return err
		}
		switch {
		case int32(now-value) >= 0:
			return nil
		case d.err() != nil:
			return d.err()
		case d.closed.Load() && o.allocation.device == d:
			return o.fault(errIllegalAddress, "belongs to the device, which is closing")
		case time.Since(began) < awaitSpin:
			runtime.Gosched()
		default:
			time.Sleep(awaitSleep)
		}
	}
}
