package offload

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// allocation is the memory that one or more views refer to, with the state needed to free it.
type allocation struct {
	device   *Device // nil for shared and owned host memory
	mem      driver.Allocation
	readOnly bool
	wrapped  bool            // another library owns and frees it
	pinner   *runtime.Pinner // for pinned Go memory
	shared   *Shared
	free     func() error // for owned host memory
	freed    atomic.Bool

	holds       atomic.Int32 // requests that own some of it
	releaseOwed atomic.Bool  // it was freed while it was held

	mu     sync.Mutex
	uses   []use
	export *export
}

// use records that operation number seq of a stream reads or writes an allocation.
type use struct {
	stream *Stream
	seq    uint64
}

// Shared describes host memory that neighbours can map.
type Shared struct {
	Segment      uint64 // tells segments apart within the process; 0 for none
	Offset, Size int64
	Release      func() error
}

// SharedView returns a view of the first size bytes of b. Freeing it calls s.Release.
func SharedView(b []byte, size int, s Shared) View {
	p := unsafe.Pointer(unsafe.SliceData(b))
	return View{host: p, size: size, owner: &allocation{mem: driver.Allocation{Host: p, Size: size}, shared: &s}}
}

// OwnedView returns a view of host memory that only this process maps. Freeing it calls free.
func OwnedView(b []byte, free func() error) View {
	v := BytesView(b)
	v.owner = &allocation{mem: driver.Allocation{Host: v.host, Size: v.size}, free: free}
	return v
}

// Shared returns the shared memory that v is part of and v's offset in it, or nil.
func (v View) Shared() (*Shared, int) {
	if v.owner == nil {
		return nil, 0
	}
	return v.owner.shared, v.offset
}

func (d *Device) register(a *allocation) View {
	a.device = d
	addTo(d, d.live, a)
	return View{host: a.mem.Host, size: a.mem.Size, owner: a}
}

// Alloc returns size bytes of undefined content.
func (d *Device) Alloc(kind driver.Kind, size int) (View, error) {
	if !d.guard.Acquire() {
		return View{}, ErrClosed
	}
	defer d.guard.Release()
	return d.alloc(kind, size)
}

func (d *Device) alloc(kind driver.Kind, size int) (View, error) {
	if size == 0 {
		return d.register(&allocation{mem: driver.Allocation{Kind: kind}}), nil
	}
	mem, err := d.drv.Alloc(kind, size)
	if errors.Is(err, driver.ErrOutOfMemory) {
		d.awaitRecalls()
		_ = d.drv.TrimPool(0) // a device may have no pool
		mem, err = d.drv.Alloc(kind, size)
	}
	if err != nil {
		return View{}, d.allocError(kind, size, err)
	}
	return d.register(&allocation{mem: mem}), nil
}

func (d *Device) allocError(kind driver.Kind, size int, err error) error {
	if kind != driver.PinnedMemory && errors.Is(err, driver.ErrOutOfMemory) {
		if free, ferr := d.drv.FreeMemory(); ferr == nil {
			return fmt.Errorf("allocating %d bytes on %v, which has %d of %d free: %w", size, d, free, d.info.Memory, err)
		}
	}
	return fmt.Errorf("allocating %d bytes on %v: %w", size, d, err)
}

// Pin makes host memory reachable by devices until the result is freed.
func (d *Device) Pin(v View, readOnly bool) (View, error) {
	if !d.guard.Acquire() {
		return View{}, ErrClosed
	}
	defer d.guard.Release()
	a := &allocation{mem: driver.Allocation{Kind: driver.PinnedMemory}, readOnly: readOnly}
	if v.size > 0 {
		var err error
		a.pinner = new(runtime.Pinner)
		a.pinner.Pin(v.host)
		if a.mem, err = d.drv.Pin(v.host, v.size, readOnly); err != nil {
			a.pinner.Unpin()
			return View{}, fmt.Errorf("pinning %d bytes for %v: %w", v.size, d, err)
		}
	}
	return d.register(a), nil
}

// Wrap returns a view of size bytes that another library allocated. The driver must know the
// range.
func (d *Device) Wrap(addr driver.Addr, size int) (View, error) {
	if !d.guard.Acquire() {
		return View{}, ErrClosed
	}
	defer d.guard.Release()
	mem, err := d.drv.Lookup(addr)
	if err != nil {
		return View{}, fmt.Errorf("address %#x is not memory of %v: %w", addr, d, err)
	}
	offset := int(addr - mem.Addr)
	if size > mem.Size-offset {
		return View{}, fmt.Errorf("%d bytes at %#x run past their allocation, which has %d left there", size, addr, mem.Size-offset)
	}
	return d.register(&allocation{mem: mem, wrapped: true}).Range(offset, size), nil
}

// Alloc returns device memory for work that is ordered after this point of the stream.
func (s *Stream) Alloc(size int) (View, error) {
	if err := s.begin(); err != nil {
		return View{}, err
	}
	defer s.end()
	v, err := s.alloc(size)
	if err == nil {
		err = s.recordUse(v)
	}
	return v, err
}

func (s *streamCore) alloc(size int) (View, error) {
	mem := driver.Allocation{Kind: driver.DeviceMemory}
	if size > 0 {
		var err error
		if mem, err = s.drv.Alloc(size); err != nil {
			return View{}, s.device.allocError(driver.DeviceMemory, size, err)
		}
	}
	return s.device.register(&allocation{mem: mem}), nil
}

// recordUse records that the operation being queued uses the views, so that Free waits for it.
func (s *Stream) recordUse(views ...View) error {
	for _, v := range views {
		if v.owner == nil {
			continue
		}
		if err := v.owner.usedBy(s); err != nil {
			return err
		}
	}
	return nil
}

func (a *allocation) usedBy(s *Stream) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.freed.Load() {
		return ErrFreed
	}
	pending := a.uses[:0]
	for _, u := range a.uses {
		if u.stream != s && !u.complete() {
			pending = append(pending, u)
		}
	}
	pending = append(pending, use{s, s.queued.Load()})
	a.uses = pending
	return nil
}

func (u use) complete() bool { return u.stream.synced.Load() >= u.seq }
