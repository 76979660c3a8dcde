package cuda

import (
	"fmt"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// Values of CUpointer_attribute.
const (
	pointerMemoryType = 2
	pointerHost       = 4
	pointerIsManaged  = 8
	pointerOrdinal    = 9
	pointerRangeStart = 11
	pointerRangeSize  = 12
	pointerPool       = 17
)

// memoryTypeHost is a CUmemorytype. Memory that the driver does not know has type 0.
const memoryTypeHost = 1

// inspect leaves the attributes of addr in c.out, in the order asked for.
func (c *call) inspect(addr driver.Addr, attributes ...uint32) {
	for i, a := range attributes {
		c.in[i], c.out[i], c.refs[i] = a, 0, ref(&c.out[i])
	}
	c.do(cuPointerGetAttributes, uintptr(len(attributes)), ref(&c.in), ref(&c.refs), uintptr(addr))
}

// onHost reports whether addr is pinned memory.
func (c *call) onHost(addr driver.Addr) bool {
	c.inspect(addr, pointerMemoryType)
	return c.out[0] == memoryTypeHost
}

func (d *device) Lookup(addr driver.Addr) (driver.Allocation, error) {
	if b, ok := registered.find(d, addr); ok {
		return b, nil
	}
	c := begin(d.context)
	c.inspect(addr, pointerMemoryType, pointerHost, pointerIsManaged, pointerOrdinal,
		pointerRangeStart, pointerRangeSize, pointerPool)
	memoryType, host, managed, ordinal := c.out[0], c.out[1], c.out[2] != 0, int(int32(c.out[3]))
	start, size, pooled := c.out[4], c.out[5], c.out[6] != 0
	if err := c.end(); err != nil {
		return driver.Allocation{}, fmt.Errorf("cuda: looking up %#x: %w", addr, err)
	}
	b := driver.Allocation{Addr: driver.Addr(start), Size: int(size), Kind: driver.DeviceMemory, Origin: driver.Allocated}
	switch {
	case memoryType == 0 || !holds(b, addr):
		return driver.Allocation{}, fmt.Errorf("cuda: no allocation holds %#x", addr)
	case managed:
		b.Kind, b.Host = driver.ManagedMemory, cPointer(start)
	case memoryType == memoryTypeHost:
		b.Kind, b.Host = driver.PinnedMemory, cPointer(host-(uintptr(addr)-start))
	case ordinal != d.info.Index:
		return driver.Allocation{}, fmt.Errorf("cuda: %#x is memory of device %d, not of device %d", addr, ordinal, d.info.Index)
	}
	if pooled {
		b.Origin = driver.Pooled
	}
	return b, nil
}

func holds(b driver.Allocation, addr driver.Addr) bool { return addr-b.Addr < driver.Addr(b.Size) }

// registered holds the process's pinned and imported memory. The driver cannot tell those from
// memory that it allocated.
var registered registry

type registry struct {
	allocations sync.Map // driver.Addr to registration
}

type registration struct {
	block driver.Allocation
	index int // of the device that pinned or imported it
}

func (r *registry) add(d *device, b driver.Allocation) {
	r.allocations.Store(b.Addr, registration{b, d.info.Index})
}
func (r *registry) remove(b driver.Allocation) { r.allocations.Delete(b.Addr) }

// find returns the allocation that holds addr, unless another device imported it.
func (r *registry) find(d *device, addr driver.Addr) (driver.Allocation, bool) {
	for _, value := range r.allocations.Range {
		if x := value.(registration); holds(x.block, addr) {
			return x.block, x.block.Origin == driver.Pinned || x.index == d.info.Index
		}
	}
	return driver.Allocation{}, false
}
