package opencl

import (
	"slices"
	"sync"
)

// exposedStreams holds the streams of a device on which others can queue work. The engine does not know what memory that
// work uses, and OpenCL frees memory without waiting for it.
type exposedStreams struct {
	mu  sync.Mutex
	all []*stream
}

func (s *stream) expose() {
	e := &s.device.exposed
	e.mu.Lock()
	defer e.mu.Unlock()
	if !s.exposed.Swap(true) {
		e.all = append(e.all, s)
	}
}

func (e *exposedStreams) remove(s *stream) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.all = slices.DeleteFunc(e.all, func(other *stream) bool { return other == s })
}

// finish waits for the work that is queued on them.
func (e *exposedStreams) finish(c *call) {
	var queues []uintptr
	e.mu.Lock()
	for _, s := range e.all {
		if c.do(clRetainQueue, s.queue) {
			queues = append(queues, s.queue)
		}
	}
	e.mu.Unlock()
	for _, queue := range queues {
		c.invoke(clFinish, queue) // the stream reports a failure of its work
		c.release(clReleaseQueue, queue)
	}
}
