package emu

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A stream is a handle on a queue, which it either owns or has adopted.
type stream struct {
	kernelQueue
	device  *device
	queue   *queue
	adopted bool
	closed  atomic.Bool
	notice  atomic.Pointer[atomic.Bool] // of the latest move
}

var (
	queues     sync.Map // handle to *queue, while its owner has it open
	lastHandle atomic.Uintptr
)

func (d *device) NewStream() (driver.Stream, error) {
	if d.closed.Load() {
		return nil, d.wrap("new stream", errClosed)
	}
	q := &queue{device: d, handle: lastHandle.Add(0x100)}
	queues.Store(q.handle, q)
	return d.newStream(q, false), nil
}

func (d *device) AdoptStream(handle uintptr) (driver.Stream, error) {
	if d.closed.Load() {
		return nil, d.wrap("adopt stream", errClosed)
	}
	found, _ := queues.Load(handle)
	q, ok := found.(*queue)
	if !ok || q.device.index != d.index {
		return nil, d.wrap("adopt stream", fmt.Errorf("%#x is not a stream of this device: %w", handle, errInvalid))
	}
	return d.newStream(q, true), nil
}

func (d *device) newStream(q *queue, adopted bool) *stream {
	d.enter()
	d.objects.Add(1)
	s := &stream{device: d, queue: q, adopted: adopted}
	s.stream = s
	return s
}

func (s *stream) Handle() uintptr { return s.queue.handle }

func (s *stream) usable() error {
	if s.closed.Load() || s.queue.closed.Load() || s.device.closed.Load() {
		return fmt.Errorf("the stream is %w", errClosed)
	}
	return nil
}

func (s *stream) push(t task) error {
	err := s.usable()
	if err == nil {
		err = s.queue.push(t)
	}
	return s.device.wrap(t.call, err)
}

func (s *stream) Done() (bool, error) {
	s.device.enter()
	if err := cmp.Or(s.usable(), s.queue.spoil()); err != nil {
		return false, s.device.wrap("stream done", err)
	}
	if s.queue.pending.Load() > 0 {
		runtime.Gosched() // unlike a GPU, the work needs a core, and the caller may hold the only one
		return false, nil
	}
	err := s.queue.device.err()
	return err == nil, err
}

func (s *stream) Close() error {
	if s.closed.Swap(true) {
		return s.device.wrap("close stream", errClosed)
	}
	if !s.adopted {
		s.queue.closed.Store(true)
		queues.Delete(s.queue.handle)
	}
	s.device.objects.Add(-1)
	return nil
}
