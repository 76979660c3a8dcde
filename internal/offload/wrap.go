package offload

import (
	"context"
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// freeStall is how long the Free of a wrap waits for requests before it says so. Tests shorten it.
var freeStall = 10 * time.Second

// Wrap returns a view of size bytes that another library allocated. The driver must know the
// range, unless it is empty.
func (d *Device) Wrap(addr driver.Addr, size int) (View, error) {
	if !d.guard.Acquire() {
		return View{}, ErrClosed
	}
	defer d.guard.Release()
	if size == 0 {
		return d.register(&allocation{mem: driver.Allocation{Addr: addr, Kind: driver.DeviceMemory}, wrapped: true}), nil
	}
	mem, err := d.drv.Lookup(addr, size)
	if err != nil {
		return View{}, fmt.Errorf("address %#x is not memory of %v: %w", addr, d, err)
	}
	offset := int(addr - mem.Addr)
	left := mem.Size - offset
	if buffer, pooled := d.pooledAt(mem, addr); pooled {
		left = buffer.Size - int(addr-buffer.Addr)
	}
	if size > left {
		return View{}, fmt.Errorf("%d bytes at %#x run past their allocation, which has %d left there", size, addr, left)
	}
	return d.register(&allocation{mem: mem, wrapped: true, root: d.rootForWrap(mem)}).Range(offset, size), nil
}

// pooledAt reports whether mem is a chunk of the pool. If so, it returns the buffer that holds addr, or an empty
// one at addr.
func (d *Device) pooledAt(mem driver.Allocation, addr driver.Addr) (buffer driver.Allocation, pooled bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	root := d.roots[mem.Addr]
	if root == nil || !root.isChunk {
		return buffer, false
	}
	for a := range d.live {
		if a.block != nil && addr-a.mem.Addr < driver.Addr(a.mem.Size) {
			return a.mem, true
		}
	}
	return driver.Allocation{Addr: addr}, true
}

// rootForWrap returns the root that all wraps of mem share. For another library's memory the first wrap
// makes it, and it lasts until the last is released. Its owner frees the memory only after that, so
// meanwhile no other allocation can have the same address.
func (d *Device) rootForWrap(mem driver.Allocation) *allocation {
	d.mu.Lock()
	defer d.mu.Unlock()
	root := d.roots[mem.Addr]
	if root == nil {
		root = &allocation{device: d, mem: mem, wrapped: true}
		d.roots[mem.Addr] = root
	}
	root.wraps++
	return root
}

// releaseWrap ends a wrap. After the last of another library's memory, no neighbour uses that again.
func (a *allocation) releaseWrap() {
	d, root := a.device, a.root
	if root == nil {
		return
	}
	if a.holdsRoot {
		root.drop()
	}
	d.mu.Lock()
	root.wraps--
	last := root.wrapped && root.wraps == 0
	d.mu.Unlock()
	if !last {
		return
	}
	if d.removeRoot(root) && root.markFreed() && root.export != nil {
		root.export.recall()
		root.retireExport()
	}
}

// removeRoot keeps later wraps from finding a root, unless it is another library's and has been wrapped again.
func (d *Device) removeRoot(root *allocation) (removed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.roots[root.mem.Addr] != root || root.wrapped && root.wraps > 0 {
		return false
	}
	delete(d.roots, root.mem.Addr)
	return true
}

// awaitOwnerMayFree returns when the owner of a wrap that has been marked as freed may free the memory as far
// as requests are concerned. If that owner is the engine, it only has to hold the memory for them. That does
// not do for the pool, which hands a freed block out again whether or not its chunk is held.
func (a *allocation) awaitOwnerMayFree() {
	a.holdsRoot = a.root != nil && !a.root.wrapped && !a.root.isChunk && a.root.hold() == nil
	if a.holdsRoot || a.holds.Load() == 0 {
		return
	}
	if p, err := ProcessPolicy(); err == nil {
		defer time.AfterFunc(freeStall, func() {
			p.log.Warn("freeing a wrapped buffer waits for a request that uses it: finish or cancel that request first", "device", a.device.String())
		}).Stop()
	}
	_ = poll(context.Background(), condition(func() bool { return a.holds.Load() == 0 })) // cannot fail
}
