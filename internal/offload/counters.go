package offload

import (
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// Counters says what a device's engine has queued since the device was opened.
type Counters struct {
	Up, Down    int64 // bytes from the host to the device and back, by copy or by kernel
	Within      int64 // bytes copied from device memory to device memory
	Staged      int64 // bytes that the host copied into or out of pinned slabs
	Staging     int64 // bytes of slabs and scratch buffers that are allocated now
	DeviceFolds int64 // kernels
}

type counters struct {
	up, down, within, staged, staging, deviceFolds atomic.Int64
}

// Counters returns the device's counters. Calibration does not count.
func (d *Device) Counters() Counters {
	c := &d.counters
	return Counters{c.up.Load(), c.down.Load(), c.within.Load(), c.staged.Load(), c.staging.Load(), c.deviceFolds.Load()}
}

func (c *counters) copied(dst, src View) {
	size := int64(src.size)
	switch {
	case src.Kind() == driver.PinnedMemory:
		c.up.Add(size)
	case dst.Kind() == driver.PinnedMemory:
		c.down.Add(size)
	default:
		c.within.Add(size)
	}
}
