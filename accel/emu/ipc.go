package emu

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// An ipcHandle is the decoded content of a driver.Handle. While an allocation is exported, its
// header page holds a copy of the handle. Releasing the allocation zeroes that page, which is how
// other processes tell that a handle is stale or that an import has lost its owner.
type ipcHandle struct {
	Magic  uint32
	Device uint32
	PID    uint32
	FD     uint32 // the arena's descriptor in that process
	Arena  uint64 // random, and part of the arena's name
	Offset int64  // of the header page in the arena
	Size   int64
	_      [24]byte
}

const handleMagic = 0x756d6567

func (t ipcHandle) encode() (h driver.Handle) {
	if _, err := binary.Encode(h[:], binary.LittleEndian, t); err != nil {
		panic("emu: an ipcHandle does not fit a handle: " + err.Error())
	}
	return h
}

func parseHandle(h driver.Handle) (t ipcHandle, ok bool) {
	_, err := binary.Decode(h[:], binary.LittleEndian, &t)
	return t, err == nil && t.Magic == handleMagic && t.Device < maxDevices
}

// handleTable holds the allocations that this process has exported.
type handleTable struct {
	mu          sync.Mutex
	allocations map[driver.Handle]*allocation
}

var handles = handleTable{allocations: map[driver.Handle]*allocation{}}

func (s *handleTable) remove(b *allocation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.allocations[b.handle] == b {
		delete(s.allocations, b.handle)
	}
}

func (d *device) Export(desc driver.Allocation) (driver.Handle, error) {
	// A release that comes after lookupOwn blocks in handles.remove, so the header stays mapped.
	handles.mu.Lock()
	defer handles.mu.Unlock()
	b, err := d.lookupOwn(desc)
	if err != nil {
		return driver.Handle{}, d.wrap("export", err)
	}
	if b.Origin != driver.Allocated || b.mapping.header == nil {
		return driver.Handle{}, d.wrap("export", fmt.Errorf("the allocation at %#x: %w", b.Addr, driver.ErrUnsupported))
	}
	if b.handle == (driver.Handle{}) {
		t := b.mapping.ipc
		t.Magic, t.Device = handleMagic, uint32(d.index)
		b.handle = t.encode()
		copy(b.mapping.header, b.handle[:])
		handles.allocations[b.handle] = b
	}
	return b.handle, nil
}

// Import also takes this process's own handles, for tests of the layers above that have no second process.
func (d *device) Import(h driver.Handle, size int) (driver.Allocation, error) {
	b, err := d.importAllocation(h, size)
	if err != nil {
		return driver.Allocation{}, d.wrap("import", err)
	}
	return b.Allocation, nil
}

func (d *device) importAllocation(h driver.Handle, size int) (*allocation, error) {
	if err := d.checkSize(size); err != nil {
		return nil, err
	}
	t, ok := parseHandle(h)
	switch {
	case !ok:
		return nil, errStale
	case !d.linked[t.Device]:
		return nil, fmt.Errorf("memory of device %d, which is out of reach: %w", t.Device, driver.ErrUnsupported)
	case int64(size) > t.Size:
		return nil, fmt.Errorf("%d bytes of an allocation of %d: %w", size, t.Size, errInvalid)
	}

	handles.mu.Lock()
	defer handles.mu.Unlock()
	if known := handles.allocations[h]; known != nil {
		b := d.newAllocation(driver.DeviceMemory, driver.Imported, known.bytes[:size])
		b.owner, b.home = known, known.home
		return b, space.add(b)
	}
	m, err := mapExported(t, h)
	if err != nil {
		return nil, err
	}
	b := d.newAllocation(driver.DeviceMemory, driver.Imported, m.bytes[:size])
	b.mapping, b.home = m, int(t.Device)
	if err := space.add(b); err != nil {
		m.release()
		return nil, err
	}
	return b, nil
}

// orphaned reports whether a live allocation is an import that its owner has released. Call
// it inside withAccess.
func (b *allocation) orphaned() bool {
	switch {
	case b.Origin != driver.Imported:
		return false
	case b.owner != nil:
		return b.owner.freed.Load()
	}
	return word(b.mapping.header).Load() == 0
}
