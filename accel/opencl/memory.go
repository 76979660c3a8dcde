package opencl

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/dl"
)

// A memoryModel is one of OpenCL's two ways to have memory with addresses.
type memoryModel interface {
	// alloc returns the address of size bytes and the buffer of their block, or fails the call.
	alloc(c *call, kind driver.Kind, size int) (addr, buffer uintptr)
	free(c *call, b block)
	// lookUp finds another library's allocation, or fails the call.
	lookUp(c *call, addr driver.Addr) driver.Allocation
	// migrate queues moving managed memory.
	migrate(c *call, queue uintptr, addr driver.Addr, size int, toHost bool)
	// copier returns the function that takes the arguments of clEnqueueSVMMemcpy.
	copier() *function
	// pointerList returns the cl_kernel_exec_info under which a kernel is told of the addresses in its argument.
	pointerList() uintptr
	// prepare sets what else a new kernel needs to use those addresses.
	prepare(c *call, kernel uintptr)
}

// A block is an allocation as the runtime has made it.
type block struct {
	driver.Allocation
	buffer uintptr // the cl_mem that is mapped there, or 0
}

// blocks holds a device's allocations, in the order of their addresses.
type blocks struct {
	mu  sync.RWMutex
	all []block
}

// search returns the place of the block that holds addr, or else that for one which starts there. The caller holds the lock.
func (b *blocks) search(addr driver.Addr) (int, bool) {
	return slices.BinarySearchFunc(b.all, addr, func(b block, addr driver.Addr) int {
		if addr-b.Addr < driver.Addr(b.Size) {
			return 0
		}
		return cmp.Compare(b.Addr, addr)
	})
}

func (b *blocks) add(added block) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i, _ := b.search(added.Addr)
	b.all = slices.Insert(b.all, i, added)
}

func (b *blocks) find(addr driver.Addr) (block, bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if i, found := b.search(addr); found {
		return b.all[i], true
	}
	return block{}, false
}

func (b *blocks) remove(addr driver.Addr) (block, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i, found := b.search(addr)
	if !found || b.all[i].Addr != addr {
		return block{}, false
	}
	removed := b.all[i]
	b.all = slices.Delete(b.all, i, i+1)
	return removed, true
}

func (d *device) Alloc(kind driver.Kind, size int) (driver.Allocation, error) {
	return d.alloc(kind, driver.Allocated, size)
}

func (d *device) AllocUnshared(size int) (driver.Allocation, error) {
	return d.alloc(driver.DeviceMemory, driver.Unshared, size)
}

func (d *device) alloc(kind driver.Kind, origin driver.Origin, size int) (driver.Allocation, error) {
	c := begin()
	switch {
	case size <= 0 || kind < driver.DeviceMemory || kind > driver.ManagedMemory:
		c.fail(fmt.Errorf("opencl: an allocation of %d bytes of kind %d", size, kind))
	case int64(size) > d.maxAllocation:
		c.fail(fmt.Errorf("opencl: one allocation can have at most %d bytes: %w", d.maxAllocation, driver.ErrOutOfMemory))
	case kind == driver.ManagedMemory:
		c.fail(d.info.Require(driver.Managed))
	}
	addr, buffer := d.model.alloc(c, kind, size)
	if err := c.end(); err != nil {
		return driver.Allocation{}, err
	}
	a := driver.Allocation{Addr: driver.Addr(addr), Size: size, Kind: kind, Origin: origin}
	if kind != driver.DeviceMemory {
		a.Host = dl.Pointer(addr)
	}
	d.blocks.add(block{a, buffer})
	return a, nil
}

func (d *device) Release(a driver.Allocation) error {
	b, found := d.blocks.remove(a.Addr)
	if !found {
		return fmt.Errorf("opencl: the allocation at %#x is not one of this device", a.Addr)
	}
	c := begin()
	d.exposed.finish(c)
	if b.Kind == driver.PinnedMemory {
		d.words.forget(c, b.Allocation)
	}
	d.model.free(c, b)
	return c.end()
}

func (d *device) Lookup(addr driver.Addr, _ int) (driver.Allocation, error) {
	if b, found := d.blocks.find(addr); found {
		return b.Allocation, nil
	}
	c := begin()
	a := d.model.lookUp(c, addr)
	return a, c.end()
}

// kernelsReach reports whether a kernel can access some memory. Under SVM, only copies can access pinned memory.
func (d *device) kernelsReach(addr driver.Addr) bool {
	if d.hasUSM {
		return true
	}
	b, _ := d.blocks.find(addr)
	return b.Kind != driver.PinnedMemory
}

// Advise moves the memory to where it is preferred. Intel's extension has a function for advice, but defines none to pass to it.
func (d *device) Advise(addr driver.Addr, size int, advice driver.Advice) error {
	if err := d.info.Require(driver.Managed); err != nil || size == 0 || advice != driver.PreferDevice && advice != driver.PreferHost {
		return err
	}
	c := begin()
	d.model.migrate(c, d.service, addr, size, advice == driver.PreferHost)
	c.do(clFinish, d.service)
	return c.end()
}
