package cuda

import (
	"errors"
	"math"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const eventDisableTiming = 0x2

// An event implements driver.Event.
type event struct{ context, handle uintptr }

func (d *device) NewEvent() (driver.Event, error) { return d.newEvent(eventDisableTiming) }

func (d *device) NewTimedEvent() (driver.Event, error) { return d.newEvent(0) }

func (d *device) newEvent(flags uintptr) (driver.Event, error) {
	c := begin(d.context)
	handle := c.create(cuEventCreate, flags)
	if err := c.end(); err != nil {
		return nil, err
	}
	return &event{context: d.context, handle: handle}, nil
}

func (e *event) Done() (bool, error) {
	return beginOnHandle(e.context).endWithQuery(cuEventQuery, e.handle)
}

func (e *event) Since(start driver.Event) (time.Duration, error) {
	first, ok := start.(*event)
	if !ok || first.context != e.context {
		return 0, errors.New("cuda: timing from an event of another device")
	}
	c := begin(e.context)
	milliseconds := math.Float32frombits(uint32(c.create(cuEventElapsedTime, first.handle, e.handle)))
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), c.end()
}

func (e *event) Close() error { return run(e.context, cuEventDestroy, e.handle) }
