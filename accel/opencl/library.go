package opencl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/dl"
)

const libraryName = "libOpenCL.so.1"

// findDevices loads the runtimes, and returns the devices that Open counts. It must succeed before any call.
var findDevices = sync.OnceValues(func() ([]*device, error) {
	svmCalls.headroom = reserveHeadroom()
	found, err := load(libraryName)
	if !slices.ContainsFunc(found, func(d *device) bool { return d.isNVIDIAs }) {
		svmCalls.headroom.release()
	}
	return found, err
})

func load(name string) (found []*device, err error) {
	keepingSignalHandlers(func() { err = bind(name) })
	if err == nil {
		found, err = listDevices()
	}
	if err != nil {
		return nil, fmt.Errorf("opencl: %w: %w", err, driver.ErrNoDevice)
	}
	return found, nil
}

func bind(name string) error {
	lookup, err := dl.Open(name)
	if err != nil {
		return fmt.Errorf("cannot load the OpenCL loader, which Debian has in ocl-icd-libopencl1: %w", err)
	}
	for _, f := range functions {
		if f.addr, err = lookup(f.name); err != nil {
			return fmt.Errorf("%s lacks %s, and a loader for OpenCL 2.0 or later is needed", name, f.name)
		}
	}
	return nil
}

// listDevices leaves out the devices that it cannot use, and the platforms that fail. If none is left, it says why.
func listDevices() ([]*device, error) {
	platforms, err := list(clGetPlatformIDs)
	if isStatus(err, platformNotFound) || err == nil && len(platforms) == 0 {
		return nil, errors.New("no OpenCL runtime is installed: the loader finds none in /etc/OpenCL/vendors, or where OCL_ICD_VENDORS says")
	}
	if err != nil {
		return nil, err
	}
	var usable []*hardware
	var reasons []string
	for _, platform := range platforms {
		found, refusals := describePlatform(platform)
		usable, reasons = append(usable, found...), append(reasons, refusals...)
	}
	if len(usable) == 0 {
		return nil, fmt.Errorf("no device can be used (%s)", strings.Join(reasons, "; "))
	}
	return numbered(usable), nil
}

// numbered returns the devices that Open counts. A program that spreads its ranks over them wants no CPU among its GPUs.
func numbered(usable []*hardware) (devices []*device) {
	hasGPU := slices.ContainsFunc(usable, func(h *hardware) bool { return !h.isCPU })
	for _, h := range usable {
		if h.isCPU != hasGPU {
			devices = append(devices, newDevice(h, len(devices)))
		}
	}
	return devices
}

func describePlatform(platform uintptr) (usable []*hardware, refusals []string) {
	const platformName, allDevices = 0x0902, 0xffffffff
	c := begin()
	name := c.text(clGetPlatformInfo, platform, platformName)
	err := c.end()
	var handles []uintptr
	if err == nil {
		handles, err = list(clGetDeviceIDs, platform, allDevices)
	}
	switch {
	case isStatus(err, deviceNotFound) || err == nil && len(handles) == 0:
		return nil, []string{name + " has no device"}
	case err != nil:
		return nil, []string{fmt.Sprintf("%s: %v", name, err)}
	}
	for ordinal, handle := range handles {
		h, err := describe(platform, name, handle, ordinal)
		if err != nil {
			refusals = append(refusals, fmt.Sprintf("%s of %s: %v", h.name, name, err))
		} else {
			usable = append(usable, h)
		}
	}
	return usable, refusals
}

// list returns the handles that clGetPlatformIDs or clGetDeviceIDs gives. The first such call starts a runtime.
func list(f *function, args ...uintptr) (handles []uintptr, err error) {
	c := begin()
	c.out = 0
	keepingSignalHandlers(func() { c.do(f, append(args, 0, 0, ref(&c.out))...) })
	if c.err == nil && c.out > 0 {
		handles = make([]uintptr, c.out)
		c.do(f, append(args, uintptr(len(handles)), pin(c, &handles[0]), 0)...)
	}
	return handles, c.end()
}
