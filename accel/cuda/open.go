package cuda

import (
	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Open returns one of the GPUs that this process can see, counting from 0 in the driver's
// order, which follows CUDA_VISIBLE_DEVICES. Opening it again returns the same Device, and
// each Open is undone by one Close.
//
// If there is no such GPU, or it or its driver is too old, the error says so and matches
// [accel.ErrNoDevice]. Work on the host is not affected.
func Open(index int) (*accel.Device, error) {
	d, err := offload.Open(backend, index, func() (driver.Device, error) { return openDevice(index) })
	return opaque.Wrap[accel.Device](d), err
}

// Count returns how many GPUs this process can see, without opening any. If there are none,
// the error says why and matches [accel.ErrNoDevice].
func Count() (int, error) { return countDevices() }
