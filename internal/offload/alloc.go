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
	list     *List        // if it is that of a list
	freed    atomic.Bool
	released atomic.Bool

	// A root is what the driver has allocated, and what is exported. A block of the pool and a wrap are parts
	// of one, and other memory from the driver is its own.
	root      *allocation
	aliasOf   *allocation // the root of another rank of this process, if it stands for a mapping of that
	block     *block      // if it is from the pool
	isChunk   bool        // a root of the pool
	wraps     int         // of a root; under the device's mu
	holdsRoot bool        // a wrap that has been freed holds its root until it is released

	holds       atomic.Int32 // requests that own some of it
	releaseOwed atomic.Bool  // it was freed while it was held

	mu    sync.Mutex
	uses  []use
	plans []BoundPlan    // whose operands are in it
	lists map[*List]bool // that are tracked, and have a part in it
	// isGuardState says that neighbours' kernels may access it for as long as they have it mapped.
	isGuardState bool
	export       *export // of a root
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

// AllocUnshared returns device memory that cannot be exported, as frameworks may have it.
func (d *Device) AllocUnshared(size int) (View, error) {
	if !d.guard.Acquire() {
		return View{}, ErrClosed
	}
	defer d.guard.Release()
	return d.allocBy(driver.DeviceMemory, size, d.drv.AllocUnshared)
}

func (d *Device) alloc(kind driver.Kind, size int) (View, error) {
	return d.allocBy(kind, size, func(size int) (driver.Allocation, error) { return d.drv.Alloc(kind, size) })
}

func (d *Device) allocBy(kind driver.Kind, size int, alloc func(size int) (driver.Allocation, error)) (View, error) {
	if size == 0 {
		return d.register(&allocation{mem: driver.Allocation{Kind: kind}}), nil
	}
	try := func() (View, error) {
		mem, err := alloc(size)
		if err != nil {
			return View{}, d.allocError(kind, size, err)
		}
		return d.registerRoot(&allocation{mem: mem}), nil
	}
	if kind == driver.PinnedMemory {
		return try()
	}
	return d.withRoom(size, try)
}

func (d *Device) registerRoot(a *allocation) View {
	a.root = a
	v := d.register(a)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.roots[a.mem.Addr] = a
	return v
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

// recordUse records that the operation being queued uses the views, so that Free waits for it. A graph
// does that when it is launched.
func (s *Stream) recordUse(views ...View) error {
	for _, v := range views {
		if v.owner == nil {
			continue
		}
		if s.capture != 0 {
			s.device.noteCaptured(s.capture, v.owner)
		} else if err := v.owner.usedBy(s); err != nil {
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
