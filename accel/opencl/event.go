package opencl

import (
	"errors"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// An event implements driver.Event. OpenCL makes an event for each command, so this holds that of the latest Record.
type event struct {
	device *device
	timed  bool

	mu     sync.Mutex
	handle uintptr   // 0 before the first Record, and if the stream was idle then
	behind *progress // of that stream; nil before the first Record
}

func (d *device) NewEvent() (driver.Event, error) { return &event{device: d}, nil }

func (d *device) NewTimedEvent() (driver.Event, error) { return &event{device: d, timed: true}, nil }

// eventOf returns e as an event of the device.
func (d *device) eventOf(e driver.Event) (*event, error) {
	if own, ok := e.(*event); ok && own.device == d {
		return own, nil
	}
	return nil, errors.New("opencl: the event is of another device")
}

func (s *stream) Record(e driver.Event) error {
	own, err := s.device.eventOf(e)
	if err != nil {
		return err
	}
	c := s.begin()
	handle := s.mark(c)
	if own.timed {
		handle = s.stamp(c, handle)
	}
	if c.err == nil {
		own.mu.Lock()
		handle, own.handle = own.handle, handle
		own.behind = &s.progress
		own.mu.Unlock()
	}
	c.release(clReleaseEvent, handle)
	return s.end(c)
}

// stamp trades the result of mark for an event that has the time at which that was reached. Profiling makes every command of a queue
// slower, so a second queue has it. NVIDIA's markers there have no time of their own, so the command is a small copy.
func (s *stream) stamp(c *call, reached uintptr) (stamped uintptr) {
	if s.timer == 0 {
		s.timer = s.device.newQueue(c, profiling)
	}
	bytes := uintptr(s.reserve(c, &s.copies, 2))
	c.do(clFlush, s.queue)
	if reached != 0 {
		c.in[0] = reached
		c.do(clEnqueueBarrier, s.timer, 1, ref(&c.in), 0)
	}
	if c.do(s.device.model.copier(), s.timer, later, bytes, bytes+1, 1, 0, 0, ref(&c.out)) {
		stamped = c.out
	}
	c.do(clFlush, s.timer)
	s.waitFor(c, stamped)
	c.release(clReleaseEvent, reached)
	return stamped
}

func (s *stream) Wait(e driver.Event) error {
	own, err := s.device.eventOf(e)
	if err != nil {
		return err
	}
	c := s.begin()
	own.mu.Lock()
	if own.handle != 0 {
		s.waitFor(c, own.handle)
	}
	own.mu.Unlock()
	return s.end(c)
}

func (e *event) Done() (bool, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := begin()
	done := e.behind == nil || e.behind.hasReached(c, e.handle)
	return done, c.end()
}

func (e *event) Since(start driver.Event) (time.Duration, error) {
	first, err := e.device.eventOf(start)
	if err != nil {
		return 0, err
	}
	c := begin()
	elapsed := e.time(c) - first.time(c)
	return elapsed, c.end()
}

func (e *event) time(c *call) time.Duration {
	const commandEnd = 0x1283
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Duration(c.number(clGetEventProfilingInfo, e.handle, commandEnd))
}

func (e *event) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	c := begin()
	c.release(clReleaseEvent, e.handle)
	e.handle = 0
	return c.end()
}
