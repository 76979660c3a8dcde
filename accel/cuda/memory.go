package cuda

import (
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/dl"
	"github.com/gompirun/gompi/internal/sys/numa"
)

// Flags for host and managed memory. cuMemHostAlloc and cuMemHostRegister share the first two.
const (
	hostPortable  = 0x1
	hostDeviceMap = 0x2
	hostReadOnly  = 0x8
	attachGlobal  = 0x1
)

// Values of CUmem_advise.
const (
	setReadMostly          = 1
	unsetReadMostly        = 2
	setPreferredLocation   = 3
	unsetPreferredLocation = 4
)

// hostDevice is CU_DEVICE_CPU: -1 as a C int.
const hostDevice = 1<<32 - 1

func checkSize(size int) error {
	if size <= 0 {
		return fmt.Errorf("cuda: an allocation of %d bytes: the size must be positive", size)
	}
	return nil
}

func (d *device) Alloc(kind driver.Kind, size int) (driver.Allocation, error) {
	if err := checkSize(size); err != nil {
		return driver.Allocation{}, err
	}
	b := driver.Allocation{Size: size, Kind: kind, Origin: driver.Allocated}
	c := begin(d.context)
	switch kind {
	case driver.DeviceMemory:
		b.Addr = driver.Addr(c.create(cuMemAlloc, uintptr(size)))
	case driver.PinnedMemory:
		numa.AllocatingNear(d.node, func() { b.Addr = driver.Addr(c.create(cuMemHostAlloc, uintptr(size), hostPortable|hostDeviceMap)) })
		b.Host = dl.Pointer(uintptr(b.Addr))
	case driver.ManagedMemory:
		b.Addr = driver.Addr(c.create(cuMemAllocManaged, uintptr(size), attachGlobal))
		b.Host = dl.Pointer(uintptr(b.Addr))
	default:
		c.fail(fmt.Errorf("memory of kind %d: %w", kind, driver.ErrUnsupported))
	}
	if err := c.end(); err != nil {
		return driver.Allocation{}, fmt.Errorf("cuda: allocating %d bytes: %w", size, err)
	}
	return b, nil
}

func (d *device) Pin(p unsafe.Pointer, size int, readOnly bool) (driver.Allocation, error) {
	if err := checkSize(size); err != nil {
		return driver.Allocation{}, err
	}
	flags := uintptr(hostPortable | hostDeviceMap)
	if readOnly && d.readOnlyPinning {
		flags |= hostReadOnly
	}
	b := driver.Allocation{Host: p, Size: size, Kind: driver.PinnedMemory, Origin: driver.Pinned}
	c := begin(d.context)
	if c.do(cuMemHostRegister, uintptr(p), uintptr(size), flags) {
		b.Addr = driver.Addr(c.create(cuMemHostGetDevicePointer, uintptr(p), 0))
		if c.err != nil {
			c.cleanup(cuMemHostUnregister, uintptr(p))
		}
	}
	if err := c.end(); err != nil {
		return driver.Allocation{}, fmt.Errorf("cuda: pinning %d bytes: %w", size, err)
	}
	registered.add(d, b)
	return b, nil
}

func (d *device) Release(b driver.Allocation) error {
	release, addr := cuMemFree, uintptr(b.Addr)
	switch {
	case b.Origin == driver.Allocated && b.Kind == driver.PinnedMemory:
		release, addr = cuMemFreeHost, uintptr(b.Host)
	case b.Origin == driver.Allocated || b.Origin == driver.Unshared:
	case b.Origin == driver.Pinned:
		registered.remove(d, b)
		release, addr = cuMemHostUnregister, uintptr(b.Host)
	case b.Origin == driver.Imported:
		registered.remove(d, b)
		release = cuIpcCloseMemHandle
	default:
		return fmt.Errorf("cuda: the allocation at %#x was not allocated, pinned or imported by a device", b.Addr)
	}
	c := begin(d.context)
	if b.Origin == driver.Unshared {
		d.unmap(c, b)
	} else {
		c.do(release, addr)
	}
	return c.end()
}

func (d *device) Advise(addr driver.Addr, size int, advice driver.Advice) error {
	// Each hint sets both of the driver's properties, and so replaces the one before it.
	reading, placing, place := uintptr(unsetReadMostly), uintptr(unsetPreferredLocation), d.handle
	switch advice {
	case driver.NoAdvice:
	case driver.ReadMostly:
		reading = setReadMostly
	case driver.PreferDevice:
		placing = setPreferredLocation
	case driver.PreferHost:
		placing, place = setPreferredLocation, hostDevice
	default:
		return fmt.Errorf("cuda: advice %d: %w", advice, driver.ErrUnsupported)
	}
	if size == 0 {
		return nil
	}
	c := begin(d.context)
	d.needConcurrentAccess(c)
	c.do(cuMemAdvise, uintptr(addr), uintptr(size), reading, d.handle)
	c.do(cuMemAdvise, uintptr(addr), uintptr(size), placing, place)
	return c.end()
}

// needConcurrentAccess fails the call on a GPU whose managed memory cannot be moved or advised.
func (d *device) needConcurrentAccess(c *call) {
	if !d.concurrentAccess {
		c.fail(fmt.Errorf("cuda: %s has no concurrent managed access, as under WSL and on Jetson, so its managed memory takes "+
			"no advice and no prefetch: leave those out, or use device memory: %w", d.info.Name, driver.ErrUnsupported))
	}
}
