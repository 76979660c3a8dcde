package cuda

import (
	"github.com/gompirun/gompi/internal/offload/driver"
)

const eventDisableTiming = 0x2

// An event implements driver.Event.
type event struct{ context, handle uintptr }

func (d *device) NewEvent() (driver.Event, error) {
	c := begin(d.context)
	handle := c.create(cuEventCreate, eventDisableTiming)
	if err := c.end(); err != nil {
		return nil, err
	}
	return &event{context: d.context, handle: handle}, nil
}

func (e *event) Done() (bool, error) { return query(e.context, cuEventQuery, e.handle) }

func (e *event) Close() error { return run(e.context, cuEventDestroy, e.handle) }
