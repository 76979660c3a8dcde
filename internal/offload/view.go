// Package offload is the offload engine under package accel. It manages devices, streams and
// every kind of memory, and it copies and folds operands wherever they are, on the host side or
// on the device side.
//
// The package works on bytes and does not communicate between ranks. Callers own the memory
// behind views, and a source is only ever read. Devices, events and a Stream are safe for
// concurrent use. A SyncStream is used by one goroutine at a time.
package offload

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// Errors that callers can tell apart.
var (
	ErrFreed  = errors.New("buffer was freed")
	ErrClosed = errors.New("device, stream or event is closed")

	errReadOnly = errors.New("buffer is pinned read-only")
)

// View is a range of bytes in host or device memory, or of a List. The zero View is empty.
//
// Invariant: host is nil, or points at size bytes; it never points past an allocation.
type View struct {
	host   unsafe.Pointer
	size   int
	owner  *allocation // nil for memory that the engine did not hand out
	offset int         // within owner
}

// HostView returns a view of size bytes of ordinary host memory.
func HostView(p unsafe.Pointer, size int) View { return View{host: p, size: size} }

// BytesView returns a view of b.
func BytesView(b []byte) View { return HostView(unsafe.Pointer(unsafe.SliceData(b)), len(b)) }

// Size returns the length in bytes.
func (v View) Size() int { return v.size }

// Pointer returns the host's address of v, or nil if it has none.
func (v View) Pointer() unsafe.Pointer { return v.host }

// Bytes returns the bytes of a view that the host can address.
func (v View) Bytes() []byte { return unsafe.Slice((*byte)(v.host), v.size) }

// Range returns size bytes of v from offset on, which the caller has checked.
func (v View) Range(offset, size int) View {
	if v.host != nil && offset < v.size {
		v.host = unsafe.Add(v.host, offset)
	}
	v.offset += offset
	v.size = size
	return v
}

// Device returns the device that allocated or pinned v, or nil.
func (v View) Device() *Device {
	if v.owner == nil {
		return nil
	}
	return v.owner.device
}

// Kind returns the kind of a view that has a Device, and otherwise zero.
func (v View) Kind() driver.Kind {
	if v.owner == nil {
		return 0
	}
	return v.owner.mem.Kind
}

// Addr returns the address at which devices see a view that has a Device, and is no list.
func (v View) Addr() driver.Addr { return v.owner.mem.Addr + driver.Addr(v.offset) }

// OnDevice reports whether v is device or managed memory, which the engine reaches
// through the device even where the host could address it.
func (v View) OnDevice() bool {
	kind := v.Kind()
	return kind == driver.DeviceMemory || kind == driver.ManagedMemory
}

// Readable returns an error if v may not be a source.
func (v View) Readable() error {
	if v.owner != nil && v.owner.freed.Load() {
		return ErrFreed
	}
	return nil
}

// Writable returns an error if v may not be a destination.
func (v View) Writable() error {
	if v.owner != nil && v.owner.readOnly {
		return errReadOnly
	}
	return v.Readable()
}

// distance returns how far b starts after a, if they are in one address space.
func distance(a, b View) (int, bool) {
	if a.host != nil && b.host != nil {
		return int(uintptr(b.host) - uintptr(a.host)), true
	}
	if a.IsList() || b.IsList() {
		return b.offset - a.offset, a.owner == b.owner
	}
	if a.host == nil && b.host == nil && a.Device().sameContext(b.Device()) {
		return int(b.Addr() - a.Addr()), true
	}
	return 0, false
}

// Overlap reports whether a and b share any bytes, and whether they are the same bytes. It does not look into
// the parts of different lists.
func Overlap(a, b View) (some, all bool) {
	d, ok := distance(a, b)
	if !ok || a.size == 0 || b.size == 0 {
		return false, false
	}
	return d < a.size && -d < b.size, d == 0 && a.size == b.size
}

// SizeFor returns the size in bytes of n elements of T. It fails if T is not a valid element type
// or if n is negative or too large.
func SizeFor[T any](n int) (int, error) {
	t, err := fold.TypeOf[T]()
	if err != nil {
		return 0, err
	}
	const maxSize = 1 << 56 // beyond any address space, with room to round up
	if n < 0 || n > maxSize/t.Size {
		return 0, fmt.Errorf("a buffer cannot have %d elements of %s", n, t.Name)
	}
	return n * t.Size, nil
}
