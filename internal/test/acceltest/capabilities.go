package acceltest

import (
	"errors"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

func has(d *accel.Device, c driver.Capability) bool { return opaque.Unwrap(d).Has(c) }

// need skips the test unless its device has a capability.
func (r *fixture) need(c driver.Capability) {
	if err := opaque.Unwrap(r.device).Require(c); err != nil {
		r.Skip(err)
	}
}

// pin returns s as pinned memory, or as it is if the device cannot pin it.
func pin[T any](r *fixture, d *accel.Device, s []T) accel.Buffer[T] {
	r.Helper()
	if !has(d, driver.Pinning) {
		return accel.Host(s)
	}
	b, err := accel.Pin(d, s)
	r.must(err)
	return b
}

// testRefusals checks that what the device lacks is refused with the reason, and that its stream goes on.
func testRefusals(r *fixture) {
	lacks := opaque.Unwrap(r.device).Info().Lacks
	for c, call := range map[driver.Capability]func() error{
		driver.Capture:     func() error { return errorOf(r.stream.Capture(func() error { return nil })) },
		driver.Managed:     func() error { return errorOf(accel.AllocManaged[byte](r.device, 1)) },
		driver.Pinning:     func() error { return errorOf(accel.Pin(r.device, make([]byte, 1))) },
		driver.Wrapping:    func() error { return errorOf(accel.Wrap[byte](r.device, 4096, 1)) },
		driver.MemoryQuery: func() error { return errorOf(r.device.FreeMemory()) },
	} {
		if lacks[c] != "" {
			err := call()
			r.expectIs(c.String(), err, errors.ErrUnsupported)
			r.expectError(c.String(), err, r.device.String(), lacks[c])
		}
	}
	x := alloc[byte](r, device, 10)
	fillIn(r, queued, x, 2)
	expect(r, "work after the refusals", x, filled[byte](10, 2))
}
