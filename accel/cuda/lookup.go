package cuda

import (
	"fmt"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/dl"
)

// Values of CUpointer_attribute.
const (
	pointerMemoryType   = 2
	pointerHost         = 4
	pointerIsManaged    = 8
	pointerOrdinal      = 9
	pointerCanExport    = 10
	pointerRangeStart   = 11
	pointerRangeSize    = 12
	pointerIsMapped     = 13
	pointerAccess       = 16
	pointerPool         = 17
	pointerMappingSize  = 18
	pointerMappingStart = 19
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

func (d *device) Lookup(addr driver.Addr, size int) (driver.Allocation, error) {
	if b, ok := registered.find(d, addr); ok {
		return b, nil
	}
	c := begin(d.context)
	c.inspect(addr, pointerMemoryType, pointerHost, pointerIsManaged, pointerOrdinal,
		pointerRangeStart, pointerRangeSize, pointerPool, pointerCanExport)
	memoryType, host, managed, ordinal := c.out[0], c.out[1], c.out[2] != 0, int(int32(c.out[3]))
	start, length, pooled, exportable := c.out[4], c.out[5], c.out[6] != 0, c.out[7] != 0
	if err := c.end(); err != nil {
		return driver.Allocation{}, fmt.Errorf("cuda: looking up %#x: %w", addr, err)
	}
	b := driver.Allocation{Addr: driver.Addr(start), Size: int(length), Kind: driver.DeviceMemory, Origin: driver.Allocated}
	switch {
	case memoryType == 0 || !holds(b, addr):
		return driver.Allocation{}, fmt.Errorf("cuda: no allocation holds %#x", addr)
	case managed:
		b.Kind, b.Host = driver.ManagedMemory, dl.Pointer(start)
	case memoryType == memoryTypeHost:
		b.Kind, b.Host = driver.PinnedMemory, dl.Pointer(host-(uintptr(addr)-start))
	case ordinal != d.info.Index:
		return driver.Allocation{}, fmt.Errorf("cuda: %#x is memory of device %d, not of device %d", addr, ordinal, d.info.Index)
	case pooled:
		b.Origin = driver.Unshared
	case !exportable:
		return d.lookupMappings(addr, size)
	}
	return b, nil
}

// lookupMappings is Lookup for memory from cuMemMap. The range that the driver gives for it is the
// reservation, of which only parts may be mapped.
func (d *device) lookupMappings(addr driver.Addr, size int) (driver.Allocation, error) {
	b := driver.Allocation{Addr: addr, Kind: driver.DeviceMemory, Origin: driver.Unshared}
	c := begin(d.context)
	for end := addr; end-addr < driver.Addr(max(size, 1)); {
		c.inspect(end, pointerIsMapped, pointerAccess, pointerOrdinal, pointerMappingStart, pointerMappingSize)
		usable := c.out[0] != 0 && c.out[1] == accessReadWrite && int(int32(c.out[2])) == d.info.Index
		mapping := driver.Allocation{Addr: driver.Addr(c.out[3]), Size: int(c.out[4])}
		if c.err != nil || !usable || !holds(mapping, end) {
			break
		}
		b.Addr, end = min(b.Addr, mapping.Addr), mapping.Addr+driver.Addr(mapping.Size)
		b.Size = int(end - b.Addr)
	}
	if err := c.end(); err != nil {
		return driver.Allocation{}, fmt.Errorf("cuda: looking up %#x: %w", addr, err)
	}
	if b.Size == 0 {
		return driver.Allocation{}, fmt.Errorf("cuda: no memory that device %d may read and write is mapped at %#x", d.info.Index, addr)
	}
	return b, nil
}

func holds(b driver.Allocation, addr driver.Addr) bool { return addr-b.Addr < driver.Addr(b.Size) }

// registered holds the process's pinned and imported memory. The driver cannot tell those from
// memory that it allocated.
var registered registry

type registry struct {
	mu      sync.Mutex
	entries []registration // one for each time that an allocation was pinned or imported
}

type registration struct {
	block driver.Allocation
	index int // of the device that imported it; 0 for pinned memory, which any device may release
}

func registrationOf(d *device, b driver.Allocation) registration {
	if b.Origin == driver.Pinned {
		return registration{block: b}
	}
	return registration{b, d.info.Index}
}

func (r *registry) add(d *device, b driver.Allocation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = append(r.entries, registrationOf(d, b))
}

func (r *registry) remove(d *device, b driver.Allocation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.Index(r.entries, registrationOf(d, b)); i >= 0 {
		r.entries = slices.Delete(r.entries, i, i+1)
	}
}

// find returns the allocation that holds addr, unless only another device imported it.
func (r *registry) find(d *device, addr driver.Addr) (driver.Allocation, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, x := range r.entries {
		if holds(x.block, addr) && x == registrationOf(d, x.block) {
			return x.block, true
		}
	}
	return driver.Allocation{}, false
}
