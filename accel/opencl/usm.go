package opencl

import (
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/dl"
)

// usm is the memory model of the extension cl_intel_unified_shared_memory. Its device, host and shared allocations
// are the contract's three kinds.
type usm struct {
	*device
	deviceAlloc, hostAlloc, sharedAlloc, blockingFree, allocInfo, memcpy, fill, migrateMem *function
}

func newUSM(c *call, d *device) *usm {
	find := func(name string) *function {
		f := &function{name: name, addr: c.invoke(clGetExtensionAddress, d.platform, c.cString(name))}
		if f.addr == 0 {
			c.fail(fmt.Errorf("its runtime lacks %s", name))
		}
		return f
	}
	return &usm{
		device: d, deviceAlloc: find("clDeviceMemAllocINTEL"), hostAlloc: find("clHostMemAllocINTEL"), sharedAlloc: find("clSharedMemAllocINTEL"),
		blockingFree: find("clMemBlockingFreeINTEL"), allocInfo: find("clGetMemAllocInfoINTEL"),
		memcpy: find("clEnqueueMemcpyINTEL"), fill: find("clEnqueueMemFillINTEL"), migrateMem: find("clEnqueueMigrateMemINTEL"),
	}
}

func (m *usm) alloc(c *call, kind driver.Kind, size int) (r reservation) {
	switch kind {
	case driver.PinnedMemory:
		r.base = c.create(m.hostAlloc, m.context, 0, uintptr(size), 0)
	case driver.ManagedMemory:
		r.base = c.create(m.sharedAlloc, m.context, m.handle, 0, uintptr(size), 0)
	default:
		r.base = c.create(m.deviceAlloc, m.context, m.handle, 0, uintptr(size), 0)
	}
	if isStatus(c.err, outOfResources) {
		c.err = fmt.Errorf("%w: %w", c.err, driver.ErrOutOfMemory)
	}
	return r
}

func (m *usm) free(c *call, r reservation) {
	c.check(m.blockingFree.name, status(c.invoke(m.blockingFree, m.context, r.base)))
}

var errForeignPointer = errors.New("it is no unified shared memory of this device's context: " +
	"allocate it in the context of a stream's Handle, of which SYCL's make_queue makes a queue")

func (m *usm) lookUp(c *call, addr driver.Addr) driver.Allocation {
	const allocType, allocBase, allocSize = 0x419a, 0x419b, 0x419c
	kinds := map[uintptr]driver.Kind{0x4197: driver.PinnedMemory, 0x4198: driver.DeviceMemory, 0x4199: driver.ManagedMemory}
	query := func(which uintptr) uintptr { return c.number(m.allocInfo, m.context, uintptr(addr), which) }
	kind, known := kinds[query(allocType)]
	if !known {
		c.err = errForeignPointer
		return driver.Allocation{}
	}
	a := driver.Allocation{Addr: driver.Addr(query(allocBase)), Size: int(query(allocSize)), Kind: kind, Origin: driver.Allocated}
	if kind != driver.DeviceMemory {
		a.Host = dl.Pointer(uintptr(a.Addr))
	}
	return a
}

func (m *usm) migrate(c *call, queue uintptr, addr driver.Addr, size int, toHost bool) {
	const migrateToHost = 1 << 0
	var flags uintptr
	if toHost {
		flags = migrateToHost
	}
	// Before version 1.2 the extension has no flags that mean the device. It moves the memory there when a kernel needs it.
	if s := status(c.invoke(m.migrateMem, queue, uintptr(addr), uintptr(size), flags, 0, 0, 0)); toHost || s != invalidValue {
		c.check(m.migrateMem.name, s)
	}
}

func (m *usm) transfers() (copy, fill *function) { return m.memcpy, m.fill }

func (*usm) pointerList() uintptr { return 0x4203 }
