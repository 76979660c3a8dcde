package cuda

import (
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const eventDisableTiming = 0x2

// An event implements driver.Event.
type event struct {
	context, handle uintptr

	mu        sync.Mutex // keeps a new record from coming between a query and a wait
	afterFree bool       // see stream.frees
}

func (d *device) NewEvent() (driver.Event, error) {
	c := begin(d.context)
	handle := c.create(cuEventCreate, eventDisableTiming)
	if err := c.end(); err != nil {
		return nil, err
	}
	return &event{context: d.context, handle: handle}, nil
}

func (e *event) record(s *stream) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.afterFree = s.frees.Load()
	return run(e.context, cuEventRecord, e.handle, s.handle)
}

func (e *event) Done() (bool, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	done, err := query(e.context, cuEventQuery, e.handle)
	if done && err == nil && e.afterFree {
		e.afterFree, err = false, run(e.context, cuEventSynchronize, e.handle)
	}
	return done, err
}

func (e *event) Close() error { return run(e.context, cuEventDestroy, e.handle) }
