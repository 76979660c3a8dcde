package offload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// Event marks a point in a stream.
type Event struct {
	_      [0]func() // not comparable, so that any field may be added
	device *Device
	drv    driver.Event
	guard  guard.Guard
	timed  bool

	// Invariant: if at has the same value before and after a driver call on the event, the call's
	// result is about that Record.
	at        atomic.Pointer[eventPoint] // the latest Record; nil before the first, and during one
	recording sync.Mutex
}

// eventPoint is where an event has been recorded.
type eventPoint struct {
	use
	counter streamCounter // to wait for before the event
	capture uint64        // that it was recorded in, or 0
}

// NewEvent returns an event that counts as reached until it is recorded.
func (d *Device) NewEvent() (*Event, error) { return d.newEvent(false, d.drv.NewEvent) }

// NewTimedEvent returns an event that also records when it is reached.
func (d *Device) NewTimedEvent() (*Event, error) { return d.newEvent(true, d.drv.NewTimedEvent) }

func (d *Device) newEvent(timed bool, create func() (driver.Event, error)) (*Event, error) {
	if !d.guard.Acquire() {
		return nil, ErrClosed
	}
	defer d.guard.Release()
	drv, err := create()
	if err != nil {
		return nil, err
	}
	e := &Event{device: d, drv: drv, timed: timed}
	addTo(d, d.events, e)
	return e, nil
}

// Record makes e stand for the work queued on s so far.
func (s *Stream) Record(e *Event) error {
	if e.device != s.device {
		return fmt.Errorf("an event of %v cannot be recorded on a stream of %v", e.device, s.device)
	}
	return s.withEvent(e, func() error {
		e.recording.Lock()
		defer e.recording.Unlock()
		at := &eventPoint{use: use{s, s.queued.Load()}, capture: s.capture}
		e.at.Store(nil)
		err := s.drv.Record(e.drv)
		if err == nil {
			at.counter, err = s.signalIfHeld()
		}
		if err == nil {
			e.at.Store(at)
		}
		return err
	})
}

// WaitEvent makes later work on s wait until the latest Record of e is reached.
func (s *Stream) WaitEvent(e *Event) error {
	if !e.device.sameContext(s.device) {
		return fmt.Errorf("a stream of %v cannot wait for an event of %v, which is of another context: call Event.Wait first: %w",
			s.device, e.device, driver.ErrUnsupported)
	}
	return s.withEvent(e, func() error {
		at := e.at.Load()
		if at != nil && at.capture == 0 && s.capture != 0 {
			return notCapturable("a wait for an event that was recorded outside the capture")
		}
		if at != nil && at.counter.word != 0 && e.device == s.device && at.stream != s {
			s.lastHold = s.queued.Load()
			if err := s.drv.Await(at.counter.word, at.counter.value); err != nil {
				return err
			}
		}
		err := s.drv.Wait(e.drv)
		if err == nil && at != nil && at.capture != 0 {
			s.noteJoined(at.capture)
		}
		if err == nil && at != nil && at == e.at.Load() && at.stream != s && at.capture == 0 {
			at.stream.addDependent(s, at.seq)
		}
		return err
	})
}

func (s *Stream) withEvent(e *Event, queue func() error) error {
	if !e.guard.Acquire() {
		return ErrClosed
	}
	defer e.guard.Release()
	if err := s.begin(); err != nil {
		return err
	}
	defer s.end()
	return queue()
}

// Done reports whether the event has been reached, or why it never will be.
func (e *Event) Done() (bool, error) {
	if !e.guard.Acquire() {
		return false, ErrClosed
	}
	defer e.guard.Release()
	at := e.at.Load()
	if at != nil && at.capture != 0 {
		return false, errors.New("the event was last recorded in a capture, where it only orders the graph's streams")
	}
	done, err := e.drv.Done()
	if at != nil && (done || err != nil) {
		if err = at.stream.waitResult(context.Background(), at.seq, err); err == nil && at == e.at.Load() {
			at.stream.markComplete(at.seq)
		}
	}
	return done && err == nil, err
}

// Wait waits until the event is reached.
func (e *Event) Wait(ctx context.Context) error {
	var g *gate
	if at := e.at.Load(); at != nil {
		g = at.stream.gate.Load()
	}
	return pollBehind(ctx, g, e)
}

// Since returns the time from another timed event to this one. Both have been reached.
func (e *Event) Since(start *Event) (time.Duration, error) {
	for _, end := range [...]*Event{start, e} {
		if !end.guard.Acquire() {
			return 0, ErrClosed
		}
		defer end.guard.Release()
		switch done, err := end.Done(); {
		case err != nil:
			return 0, err
		case !end.timed:
			return 0, errors.New("an event does not record the time: get it from NewTimedEvent")
		case end.device != e.device:
			return 0, fmt.Errorf("the events are of %v and of %v", start.device, e.device)
		case !done || end.at.Load() == nil:
			return 0, errors.New("an event has not been recorded, or not reached: wait for it first")
		}
	}
	return e.drv.Since(start.drv)
}

// Close releases the event.
func (e *Event) Close() error {
	if e.guard.Closed() {
		return ErrClosed
	}
	return e.close()
}

func (e *Event) close() error {
	first := e.guard.Close()
	e.guard.Wait()
	if !first {
		return nil
	}
	defer removeFrom(e.device, e.device.events, e)
	return e.drv.Close()
}

// fence records an event behind all the operations that have been queued completely, and returns
// it with their number. The caller passes the event to releaseEvent.
func (s *Stream) fence(ctx context.Context) (driver.Event, uint64, error) {
	if !s.mu.TryLock() {
		if err := poll(ctx, condition(s.mu.TryLock)); err != nil {
			return nil, 0, err
		}
	}
	defer s.mu.Unlock()
	return s.recordFence()
}

// recordFence is fence for a caller that holds s.mu.
func (s *Stream) recordFence() (driver.Event, uint64, error) {
	if s.isCaptured() {
		return nil, 0, errInCapture
	}
	e, err := s.device.acquireEvent()
	if err != nil {
		return nil, 0, err
	}
	queued := s.queued.Load() // read before Record, since Free takes a number without the lock
	if err := s.drv.Record(e); err != nil {
		return nil, 0, errors.Join(err, e.Close())
	}
	return e, queued, nil
}

// orderAfter makes later work on s wait for the work queued on other so far.
func (s *Stream) orderAfter(other *Stream) error {
	if !other.device.sameContext(s.device) || !other.guard.Acquire() {
		other.waitIdle()
		return nil
	}
	defer other.guard.Release()
	e, _, err := other.fence(context.Background())
	if err != nil {
		return err
	}
	defer other.device.releaseEvent(e)
	return s.drv.Wait(e)
}

func (d *Device) acquireEvent() (driver.Event, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := len(d.spareEvents); n > 0 {
		e := d.spareEvents[n-1]
		d.spareEvents = d.spareEvents[:n-1]
		return e, nil
	}
	return d.drv.NewEvent()
}

func (d *Device) releaseEvent(e driver.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.spareEvents = append(d.spareEvents, e)
}
