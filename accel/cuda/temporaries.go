package cuda

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// temporaries holds the scratch memory of compositions. It is kept until the device closes, since freeing
// it would wait for all streams.
type temporaries struct {
	mu       sync.Mutex
	spare    []temporary
	captured map[uint64][]temporary // by the capture whose graph uses them
}

type temporary struct {
	addr   uintptr
	size   int
	stream *stream // that used it last
	event  uintptr // follows that use
}

// with calls use with size bytes of device memory for the work that it queues, unless the call fails first.
func (t *temporaries) with(q streamCall, size int, use func(driver.Addr)) {
	if size == 0 {
		use(0)
		return
	}
	c := q.call
	capture := q.stream.capture(c)
	x, found := t.take(q, size, capture != 0)
	if !found {
		x.size = 1 << bits.Len(uint(size-1))
		x.addr = c.create(cuMemAlloc, uintptr(x.size))
		x.event = c.create(cuEventCreate, eventDisableTiming)
	}
	if c.err == nil {
		use(driver.Addr(x.addr))
	}
	if x.event != 0 && capture == 0 {
		c.cleanup(cuEventRecord, x.event, q.stream.handle)
	}
	if x.event == 0 {
		if x.addr != 0 {
			c.cleanup(cuMemFree, x.addr)
		}
		return
	}
	x.stream = q.stream
	t.mu.Lock()
	defer t.mu.Unlock()
	if capture == 0 {
		t.spare = append(t.spare, x)
		return
	}
	if t.captured == nil {
		t.captured = map[uint64][]temporary{}
	}
	x.stream = nil
	t.captured[capture] = append(t.captured[capture], x)
}

// endGraph makes the temporaries of a capture spare, since no launch of its graph is pending or to come.
func (t *temporaries) endGraph(capture uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spare = append(t.spare, t.captured[capture]...)
	delete(t.captured, capture)
}

// take removes a temporary that the stream can use without waiting for another. A graph may be launched on any.
func (t *temporaries) take(q streamCall, size int, forGraph bool) (_ temporary, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, x := range t.spare {
		if x.size >= size && (x.stream == q.stream && !forGraph || q.call.try(cuEventQuery, x.event) == success) {
			t.spare = slices.Delete(t.spare, i, i+1)
			return x, true
		}
	}
	return temporary{}, false
}

func (t *temporaries) free(c *call) {
	for capture := range t.captured {
		t.endGraph(capture)
	}
	for _, x := range t.spare {
		c.cleanup(cuEventDestroy, x.event)
		c.cleanup(cuMemFree, x.addr)
	}
	t.spare = nil
}
