package opencl

import (
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

const backend = "opencl"

// Open returns one of the devices that this process can use, counting from 0 in the loader's order of platforms. Those are the
// GPUs and accelerators, or the CPUs if there are none. Opening it again returns the same Device, and each Open is undone by
// one Close.
//
// If there is no such device, the error says why and matches [accel.ErrNoDevice]. Work on the host is not affected.
func Open(index int) (*accel.Device, error) {
	d, err := offload.Open(backend, index, func() (driver.Device, error) { return openDevice(index) })
	return opaque.Wrap[accel.Device](d), err
}

// Count returns how many devices this process can use, without opening any. If there are none,
// the error says why and matches [accel.ErrNoDevice].
func Count() (int, error) {
	all, err := findDevices()
	return len(all), err
}

func openDevice(index int) (driver.Device, error) {
	all, err := findDevices()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(all) {
		return nil, fmt.Errorf("opencl: device %d was asked for, and this process sees %d: %w", index, len(all), driver.ErrNoDevice)
	}
	return all[index].open()
}
