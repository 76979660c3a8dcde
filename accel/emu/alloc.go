package emu

import (
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func (d *device) Alloc(kind driver.Kind, size int) (driver.Allocation, error) {
	switch kind {
	case driver.DeviceMemory:
		return d.alloc(kind, driver.Allocated, size, deviceBudgets[d.index], mapShareable)
	case driver.PinnedMemory, driver.ManagedMemory:
		return d.alloc(kind, driver.Allocated, size, &hostBudget, mapPrivate)
	}
	return driver.Allocation{}, d.wrap("alloc", fmt.Errorf("memory kind %d: %w", kind, errInvalid))
}

func (d *device) AllocUnshared(size int) (driver.Allocation, error) {
	return d.alloc(driver.DeviceMemory, driver.Unshared, size, deviceBudgets[d.index], mapPrivate)
}

func (d *device) alloc(kind driver.Kind, origin driver.Origin, size int, from *budget, mapper func(int) (*mapping, error)) (driver.Allocation, error) {
	if err := d.checkSize(size); err != nil {
		return driver.Allocation{}, d.wrap("alloc", err)
	}
	m, err := mapFrom(from, size, mapper)
	if err != nil {
		return driver.Allocation{}, d.wrap("alloc", err)
	}
	poison(m.bytes)
	b := d.newAllocation(kind, origin, m.bytes)
	b.mapping = m
	if err := space.add(b); err != nil {
		m.release()
		return driver.Allocation{}, d.wrap("alloc", err)
	}
	return b.Allocation, nil
}

// checkSize checks what every call that makes an allocation needs.
func (d *device) checkSize(size int) error {
	d.enter()
	switch {
	case d.closed.Load():
		return errClosed
	case size <= 0:
		return fmt.Errorf("%d bytes: %w", size, errInvalid)
	case size > slotSize/2:
		return fmt.Errorf("%d bytes: %w", size, driver.ErrOutOfMemory)
	}
	return nil
}

func (d *device) newAllocation(kind driver.Kind, origin driver.Origin, bytes []byte) *allocation {
	b := &allocation{Allocation: driver.Allocation{Size: len(bytes), Kind: kind, Origin: origin}, device: d, home: d.index, bytes: bytes}
	if kind != driver.DeviceMemory {
		b.Host = pointer(bytes)
	}
	return b
}

func (d *device) Pin(p unsafe.Pointer, size int, readOnly bool) (driver.Allocation, error) {
	if err := d.checkSize(size); err != nil {
		return driver.Allocation{}, d.wrap("pin", err)
	}
	if p == nil {
		return driver.Allocation{}, d.wrap("pin", fmt.Errorf("nil pointer: %w", errInvalid))
	}
	b := d.newAllocation(driver.PinnedMemory, driver.Pinned, unsafe.Slice((*byte)(p), size))
	b.readOnly = readOnly
	if err := space.add(b); err != nil {
		return driver.Allocation{}, d.wrap("pin", err)
	}
	return b.Allocation, nil
}

// Release waits only for held streams, so other work that still needs the allocation fails.
func (d *device) Release(desc driver.Allocation) error {
	b, err := d.lookupOwn(desc)
	if err != nil {
		return d.wrap("release", err)
	}
	d.afterHeldStreams(nil, b.release)
	return nil
}

// lookupOwn returns the live allocation that desc describes, unless it is on another device.
func (d *device) lookupOwn(desc driver.Allocation) (*allocation, error) {
	b, err := space.find(desc)
	if err == nil && d.foreign(b) {
		return nil, fmt.Errorf("%#x is memory of device %d: %w", b.Addr, b.device.index, errInvalid)
	}
	return b, err
}

// foreign reports whether b is the device memory of another device.
func (d *device) foreign(b *allocation) bool {
	return b.Kind == driver.DeviceMemory && b.device.index != d.index
}

func (b *allocation) release() {
	if !space.remove(b) {
		return
	}
	handles.remove(b)
	if b.mapping != nil {
		b.mapping.release()
	} else {
		quiesce()
	}
}

func (d *device) Lookup(addr driver.Addr, _ int) (driver.Allocation, error) {
	b := space.inSlot(addr)
	if b == nil || b.freed.Load() || !b.holds(addr, 1) {
		return driver.Allocation{}, d.wrap("lookup", fmt.Errorf("nothing is allocated at %#x: %w", addr, errInvalid))
	}
	if _, err := d.lookupOwn(b.Allocation); err != nil {
		return driver.Allocation{}, d.wrap("lookup", err)
	}
	return b.Allocation, nil
}

// Advise only checks its arguments: managed memory has nowhere to move to.
func (d *device) Advise(addr driver.Addr, size int, advice driver.Advice) error {
	if advice > driver.PreferHost || size <= 0 {
		return d.wrap("advise", fmt.Errorf("advice %d for %d bytes: %w", advice, size, errInvalid))
	}
	return d.wrap("advise", withAccess(func() error {
		_, err := locate(addr, size, 1).ofKind(driver.ManagedMemory).resolve(d)
		return err
	}))
}
