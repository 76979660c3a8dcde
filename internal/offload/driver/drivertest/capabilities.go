package drivertest

import (
	"errors"
	"slices"
	"strings"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/seed"
)

func (r *fixture) has(c driver.Capability) bool {
	info := r.device.Info()
	return info.Has(c)
}

// need skips the test unless the device has the capabilities.
func (r *fixture) need(all ...driver.Capability) {
	info := r.device.Info()
	if err := info.Require(all...); err != nil {
		r.Skip(err)
	}
}

// computes reports whether the device claims to compute an operator. If not, it checks that the device refuses it.
func (r *fixture) computes(k *fold.Kernel) bool {
	info := r.device.Info()
	if info.Computes(k) == nil {
		return true
	}
	anywhere := []driver.Addr{256}
	if err := r.stream.Fold(k, fold.Pass{Ranks: 1}, anywhere, anywhere, 0); !errors.Is(err, driver.ErrUnsupported) {
		r.Errorf("%s, which the device cannot compute, gives %v", nameOf(k), err)
	}
	return false
}

// some returns those of the kernels that the device computes. For a sample it takes one, which depends on the seed.
func (r *fixture) some(all []*fold.Kernel) []*fold.Kernel {
	all = slices.DeleteFunc(slices.Clone(all), func(k *fold.Kernel) bool { return !r.computes(k) })
	if r.sample && len(all) > 0 {
		return all[seed.Fresh(r)%uint64(len(all)):][:1]
	}
	return all
}

// testRefusals checks that whatever a device lacks is refused with the reason, and leaves it usable.
func testRefusals(r *fixture) {
	b, host := r.allocWith(driver.DeviceMemory, filled(8, 1)), make([]byte, 8)
	calls := map[driver.Capability][]func() error{
		driver.Sharing: {
			func() error { return errorOf(r.device.Export(b)) },
			func() error { return errorOf(r.device.Import(driver.Handle{}, 8)) },
		},
		driver.Capture: {r.stream.BeginCapture},
		driver.Managed: {
			func() error { return errorOf(r.device.Alloc(driver.ManagedMemory, 8)) },
			func() error { return r.device.Advise(b.Addr, 8, driver.ReadMostly) },
			func() error { return r.stream.Prefetch(b.Addr, 8, true) },
		},
		driver.Pinning:     {func() error { return errorOf(r.device.Pin(pointer(host), len(host), false)) }},
		driver.Wrapping:    {func() error { return errorOf(r.device.Lookup(4096, 1)) }},
		driver.MemoryQuery: {func() error { return errorOf(r.device.FreeMemory()) }},
		driver.Flags:       {func() error { return r.stream.Flags(nil) }},
		driver.Guards:      {func() error { return double(r.stream.Guarded(driver.Guard{}, 1), b.Addr, b.Addr, 8) }},
		driver.Precompiled: {r.device.LoadBuiltIn},
	}
	for c, reason := range r.device.Info().Lacks {
		for i, call := range calls[driver.Capability(c)] {
			if reason == "" {
				break
			}
			if err := call(); !errors.Is(err, driver.ErrUnsupported) || !strings.Contains(err.Error(), reason) {
				r.Errorf("call %d that needs %v gives %v, want ErrUnsupported and the reason", i, driver.Capability(c), err)
			}
		}
	}
	r.must(double(r.stream, b.Addr, b.Addr, 8))
	r.expect("a fold after the refusals", b.Addr, filled(8, 2))
}

func errorOf[T any](_ T, err error) error { return err }
