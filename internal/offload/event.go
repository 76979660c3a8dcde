package offload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// Event marks a point in a stream.
type Event struct {
	_      [0]func() // not comparable, so that any field may be added
	device *Device
	drv    driver.Event
	guard  guard.Guard

	// Invariant: if at has the same value before and after a driver call on the event, the call's
	// result is about that Record.
	at        atomic.Pointer[use] // the latest Record; nil before the first, and during one
	recording sync.Mutex
}

// NewEvent returns an event that counts as reached until it is recorded.
func (d *Device) NewEvent() (*Event, error) {
	if !d.guard.Acquire() {
		return nil, ErrClosed
	}
	defer d.guard.Release()
	drv, err := d.drv.NewEvent()
	if err != nil {
		return nil, err
	}
	e := &Event{device: d, drv: drv}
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
		at := &use{s, s.queued.Load()}
		e.at.Store(nil)
		err := s.drv.Record(e.drv)
		if err == nil {
			e.at.Store(at)
		}
		return err
	})
}

// WaitEvent makes later work on s wait until the latest Record of e is reached.
func (s *Stream) WaitEvent(e *Event) error {
	if !e.device.sameBackend(s.device) {
		return fmt.Errorf("a stream of %v cannot wait for an event of %v", s.device, e.device)
	}
	return s.withEvent(e, func() error {
		at := e.at.Load()
		err := s.drv.Wait(e.drv)
		if err == nil && at != nil && at == e.at.Load() && at.stream != s {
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
	done, err := e.drv.Done()
	if at != nil && (done || err != nil) {
		if err = at.stream.waitResult(context.Background(), err); err == nil && at == e.at.Load() {
			at.stream.markComplete(at.seq)
		}
	}
	return done && err == nil, err
}

// Wait waits until the event is reached.
func (e *Event) Wait(ctx context.Context) error { return poll(ctx, e) }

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
	if !other.device.sameBackend(s.device) || !other.guard.Acquire() {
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
