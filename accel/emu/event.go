package emu

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A mark is a point in a queue.
type mark struct {
	reached chan struct{}
	at      time.Time // set before reached is closed
	err     error     // the device's failure by then; set before reached is closed
}

func newMark() *mark { return &mark{reached: make(chan struct{})} }

func (m *mark) reach(err error) {
	m.at, m.err = time.Now(), err
	close(m.reached)
}

type event struct {
	device   *device
	latest   atomic.Pointer[mark]
	captured atomic.Pointer[capturedMark] // in place of latest
	timed    bool
	closed   atomic.Bool
}

func (d *device) NewEvent() (driver.Event, error) { return d.newEvent(false) }

func (d *device) NewTimedEvent() (driver.Event, error) { return d.newEvent(true) }

func (d *device) newEvent(timed bool) (driver.Event, error) {
	d.enter()
	if d.closed.Load() {
		return nil, d.wrap("new event", errClosed)
	}
	d.objects.Add(1)
	return &event{device: d, timed: timed}, nil
}

func (e *event) Done() (bool, error) {
	if e.closed.Load() {
		return false, e.device.wrap("event done", errClosed)
	}
	e.device.enter()
	if m := e.captured.Load(); m != nil {
		_ = m.capture.origin.spoil() // it is an error also after the capture
		return false, e.device.wrap("event done", errNotCapturable)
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

func (e *event) Since(start driver.Event) (time.Duration, error) {
	var at [2]time.Time
	for i, end := range [...]driver.Event{start, e} {
		ours, err := openEvent(end)
		if err != nil {
			return 0, e.device.wrap("since", err)
		}
		m := ours.latest.Load()
		if done, _ := ours.Done(); !done || m == nil || !ours.timed || ours.device != e.device {
			return 0, e.device.wrap("since", fmt.Errorf("an event is untimed, not reached or of another device: %w", errInvalid))
		}
		at[i] = m.at
	}
	return at[1].Sub(at[0]), nil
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
	captured := s.queue.captured()
	ours.captured.Store(captured)
	if captured != nil {
		return nil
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
	if m := ours.captured.Load(); m != nil {
		return s.device.wrap("wait", s.queue.join(m))
	}
	m := ours.latest.Load()
	if m == nil {
		return s.push(task{call: "wait"})
	}
	if err := s.queue.spoil(); err != nil {
		return s.device.wrap("wait", err)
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
