package emu

import (
	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Open returns the emulated device of that index, or an error that wraps
// [accel.ErrNoDevice]. Opening a device again returns the same Device.
func Open(index int) (*accel.Device, error) {
	d, err := offload.Open("emu", index, func() (driver.Device, error) { return open(index) })
	return opaque.Wrap[accel.Device](d), err
}

// Count returns the number of emulated devices. It fails only if one of the package's
// environment variables has a bad value.
func Count() (int, error) {
	t, err := readTopology()
	if err != nil {
		return 0, err
	}
	return t.devices, nil
}
