package bench

import (
	"context"
	"strconv"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// traffic is the part of a row that says what left the devices.
type traffic struct {
	// ToHost is the bytes that went to host memory in an average call, summed over the ranks
	// and rounded up. It is nil in a run without a device.
	ToHost *int64 `json:"to_host_bytes,omitempty"`
}

// appendCell adds a column to the rows of a run that has a device.
func (t traffic) appendCell(cells []cell) []cell {
	if t.ToHost == nil {
		return cells
	}
	return append(cells, cell{"B to host", 10, strconv.FormatInt(*t.ToHost, 10)})
}

// measureWithTraffic returns the seconds per call of a loop, and its traffic if d is not nil.
// All of c's ranks call it together.
func measureWithTraffic(ctx context.Context, c *comm.Comm, d *accel.Device, l loop, batch time.Duration) (float64, traffic, error) {
	if d == nil {
		seconds, err := measure(timeTogether(ctx, c), l, batch)
		return seconds, traffic{}, err
	}
	// The counter is read around each batch, because the timer's own collectives may use the device.
	var bytes, made int64
	seconds, err := measure(timeTogether(ctx, c), func(calls int) error {
		before := d.Stats().ToHost
		err := l(calls)
		bytes += d.Stats().ToHost - before
		made += int64(calls)
		return err
	}, batch)
	if err != nil {
		return 0, traffic{}, err
	}
	sum := accel.Host([]int64{bytes})
	err = collective.Allreduce(ctx, c, sum, sum, reduce.Sum)
	perCall := (sum.Elems()[0] + made - 1) / made
	return seconds, traffic{&perCall}, err
}
