package opencl

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// Values of cl_command_queue_info, and the bits of a queue's properties.
const (
	queueContext    = 0x1090
	queueProperties = 0x1093
	outOfOrder      = 1 << 0
	profiling       = 1 << 1
)

// A stream implements driver.Stream on a queue that is in order.
type stream struct {
	device   *device
	queue    uintptr
	exposed  atomic.Bool // others may queue work
	progress progress

	mu     sync.Mutex // held while work is queued; guards the rest
	latest uintptr    // the event of the latest command, until that is seen to be complete
	timer  uintptr    // a queue with profiling, or 0 until a timed event needs it

	temporaries, copies scratch
	launcher
}

func (d *device) newQueue(c *call, properties uintptr) uintptr {
	c.in = [...]uintptr{queueProperties, properties, 0, 0}
	return c.create(clCreateQueue, d.context, d.handle, ref(&c.in))
}

func (d *device) NewStream() (driver.Stream, error) {
	c := begin()
	queue := d.newQueue(c, 0)
	if err := c.end(); err != nil {
		return nil, err
	}
	return &stream{device: d, queue: queue}, nil
}

func (d *device) AdoptStream(handle uintptr) (driver.Stream, error) {
	c := begin()
	switch {
	case handle == 0:
		c.fail(errors.New("OpenCL has no default queue"))
	case c.number(clGetQueueInfo, handle, queueContext) != d.context:
		c.fail(fmt.Errorf("it is not of the context of device %d, which a stream's Handle has", d.info.Index))
	case c.number(clGetQueueInfo, handle, queueProperties)&outOfOrder != 0:
		c.fail(errors.New("it is out of order"))
	}
	c.do(clRetainQueue, handle)
	if err := c.end(); err != nil {
		return nil, fmt.Errorf("opencl: adopting queue %#x: %w", handle, err)
	}
	s := &stream{device: d, queue: handle}
	s.expose()
	return s, nil
}

func (s *stream) Handle() uintptr {
	s.expose()
	return s.queue
}

// begin starts a call that queues work, and end finishes it.
func (s *stream) begin() *call {
	s.mu.Lock()
	return begin()
}

func (s *stream) end(c *call) error {
	c.check(clFlush.name, status(c.invoke(clFlush, s.queue)))
	s.mu.Unlock()
	return c.end()
}

// enqueue runs a function that queues a command, and whose last argument, which it adds, receives an event. Markers could
// stand in for those events, but make NVIDIA's GPUs switch to the process, which a copy alone does not.
func (s *stream) enqueue(c *call, f *function, args ...uintptr) {
	var all [len(c.args)]uintptr
	n := copy(all[:], args)
	all[n] = ref(&c.out)
	if !c.do(f, all[:n+1]...) {
		return
	}
	if s.latest != 0 {
		s.progress.add(s.latest)
	}
	s.latest = c.out
}

func (s *stream) queueMarker(c *call) { s.enqueue(c, clEnqueueMarker, s.queue, 0, 0) }

// mark returns a new reference to an event that follows all the queue's work. That is 0 if there is none, or if the call fails.
func (s *stream) mark(c *call) uintptr {
	if s.exposed.Load() {
		s.queueMarker(c)
	}
	if s.latest == 0 || !c.do(clRetainEvent, s.latest) {
		return 0
	}
	return s.latest
}

// waitFor holds the queue until an event is complete.
func (s *stream) waitFor(c *call, event uintptr) {
	c.in[0] = event
	s.enqueue(c, clEnqueueBarrier, s.queue, 1, ref(&c.in))
}

func (s *stream) Done() (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := begin()
	done := s.progress.hasReached(c, s.latest)
	if done {
		c.release(clReleaseEvent, s.latest)
		s.latest = 0
	}
	return done, c.end()
}

func (s *stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := begin()
	s.device.exposed.remove(s)
	s.progress.release(c)
	s.retire(c, &s.temporaries)
	s.retire(c, &s.copies)
	c.release(clReleaseEvent, s.latest)
	c.release(clReleaseQueue, s.timer)
	c.release(clReleaseQueue, s.queue)
	return c.end()
}
