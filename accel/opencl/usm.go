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
	deviceAlloc, hostAlloc, sharedAlloc, memFree, allocInfo, memcpy, migrateMem *function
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
		memFree: find("clMemFreeINTEL"), allocInfo: find("clGetMemAllocInfoINTEL"),
		memcpy: find("clEnqueueMemcpyINTEL"), migrateMem: find("clEnqueueMigrateMemINTEL"),
	}
}

func (m *usm) alloc(c *call, kind driver.Kind, size int) (addr, buffer uintptr) {
	switch kind {
	case driver.PinnedMemory:
		addr = c.create(m.hostAlloc, m.context, 0, uintptr(size), driver.Alignment)
	case driver.ManagedMemory:
		addr = c.create(m.sharedAlloc, m.context, m.handle, 0, uintptr(size), driver.Alignment)
	default:
		addr = c.create(m.deviceAlloc, m.context, m.handle, 0, uintptr(size), driver.Alignment)
	}
	if isStatus(c.err, outOfResources) {
		c.err = fmt.Errorf("%w: %w", c.err, driver.ErrOutOfMemory)
	}
	return addr, 0
}

func (m *usm) free(c *call, b block) {
	c.check(m.memFree.name, status(c.invoke(m.memFree, m.context, uintptr(b.Addr))))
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
	// A runtime may refuse either direction, and before version 1.2 the extension has no flags for the device's. The memory
	// then moves when it is needed.
	if s := status(c.invoke(m.migrateMem, queue, uintptr(addr), uintptr(size), flags, 0, 0, 0)); s != invalidValue {
		c.check(m.migrateMem.name, s)
	}
}

func (m *usm) copier() *function { return m.memcpy }

func (*usm) pointerList() uintptr { return 0x4203 }

// prepare lets a kernel on a CPU use every allocation, without which Intel's runtime refuses the list. A GPU would then
// migrate all shared allocations for each launch.
func (m *usm) prepare(c *call, kernel uintptr) {
	const indirectHost, indirectShared, yes = 0x4200, 0x4202, 1
	for kind := uintptr(indirectHost); kind <= indirectShared && m.isCPU; kind++ {
		c.in[0] = yes
		c.do(clSetKernelExecInfo, kernel, kind, 4, ref(&c.in))
	}
}
