package accel

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
)

var (
	errNilDevice = errors.New("the device is nil")
	errNilStream = errors.New("the stream is nil")
	errNilEvent  = errors.New("the event is nil")
)

// Alloc returns n elements of device memory, with undefined values.
func Alloc[T any](d *Device, n int) (Buffer[T], error) { return alloc[T](d, driver.DeviceMemory, n) }

// AllocPinned returns n elements of pinned host memory, with undefined values. Copies
// between it and a device need no staging, and kernels use it in place.
func AllocPinned[T any](d *Device, n int) (Buffer[T], error) {
	return alloc[T](d, driver.PinnedMemory, n)
}

// AllocManaged returns n elements of managed memory, with undefined values. Both the host
// and devices can touch it, and its pages move to whichever does.
func AllocManaged[T any](d *Device, n int) (Buffer[T], error) {
	return alloc[T](d, driver.ManagedMemory, n)
}

func alloc[T any](d *Device, kind driver.Kind, n int) (Buffer[T], error) {
	if d == nil {
		return Buffer[T]{}, describe("alloc", errNilDevice)
	}
	return obtain[T]("alloc", n, func(size int) (offload.View, error) { return d.engine().Alloc(kind, size) })
}

// obtain checks T and n, and makes a buffer of what get returns for their size.
func obtain[T any](call string, n int, get func(size int) (offload.View, error)) (Buffer[T], error) {
	size, err := offload.SizeFor[T](n)
	if err != nil {
		return Buffer[T]{}, describe(call, err)
	}
	v, err := get(size)
	return bufferOf[T](v), describe(call, err)
}

// AllocAsync returns n elements of device memory, with undefined values, for work that is
// ordered after this point of s. They come from the device's pool; see [Device.PoolUsage]. In
// collectives and messages they are as fast as memory from [Alloc].
func AllocAsync[T any](s *Stream, n int) (Buffer[T], error) {
	if s == nil {
		return Buffer[T]{}, describe("alloc", errNilStream)
	}
	return obtain[T]("alloc", n, s.engine().Alloc)
}

// FreeAsync frees b as [Buffer.Free] does, but does not wait. b may not be passed to further
// calls, and its memory is released when the work queued on it so far is done.
func FreeAsync[T any](s *Stream, b Buffer[T]) error {
	if s == nil {
		return describe("free", errNilStream)
	}
	return describe("free", s.engine().Free(b.view()))
}

// Pin returns s as pinned memory, which it is until the result is freed. Pinning is slow:
// it pays for memory that is copied many times. No element may be pinned twice at once.
func Pin[T any](d *Device, s []T) (Buffer[T], error) { return pin(d, s, false) }

// PinReadOnly is like [Pin], but also accepts memory that is mapped read-only. The result can
// only be a source.
func PinReadOnly[T any](d *Device, s []T) (Buffer[T], error) { return pin(d, s, true) }

func pin[T any](d *Device, s []T, readOnly bool) (Buffer[T], error) {
	if d == nil {
		return Buffer[T]{}, describe("pin", errNilDevice)
	}
	return obtain[T]("pin", len(s), func(int) (offload.View, error) { return d.engine().Pin(Host(s).view(), readOnly) })
}

// Wrap returns a buffer of the n elements at a device address that another library allocated. The
// whole range must be mapped, unless n is 0. That library still owns the memory, and freeing the
// buffer does not free it. The owner may free it once [Buffer.Free] has returned for every buffer
// that wraps it, so Free waits for the requests that use such a buffer. No other rank accesses the
// memory after that, but one whose stream waits for a collective unmaps it only later.
//
// All buffers within one allocation share the mappings that other ranks make of it, until the last
// is freed. If tensors of an arena are wrapped for each call, keep one buffer of that arena alive.
func Wrap[T any](d *Device, addr uintptr, n int) (Buffer[T], error) {
	if d == nil {
		return Buffer[T]{}, describe("wrap", errNilDevice)
	}
	return obtain[T]("wrap", n, func(size int) (offload.View, error) {
		var zero T
		if align := unsafe.Alignof(zero); addr%align != 0 {
			return offload.View{}, fmt.Errorf("address %#x is not a multiple of %d, as its elements need", addr, align)
		}
		return d.engine().Wrap(driver.Addr(addr), size)
	})
}

// Advice is a hint about how managed memory will be used.
type Advice uint8

// The hints. Each replaces the one before it.
const (
	NoAdvice     Advice = iota
	ReadMostly          // each side keeps a copy until one writes
	PreferDevice        // pages stay on the buffer's device if they can
	PreferHost          // pages stay on the host if they can
)

// Advise tells the driver how the managed buffer b will be used.
func Advise[T any](b Buffer[T], advice Advice) error {
	if advice > PreferHost {
		return fmt.Errorf("advise: %d is not one of NoAdvice, ReadMostly, PreferDevice and PreferHost", advice)
	}
	return describe("advise", offload.Advise(b.view(), driver.Advice(advice)))
}

// PrefetchAsync queues moving the managed buffer b to [DeviceMemory], which means that of
// the stream's device, or to [HostMemory].
func PrefetchAsync[T any](s *Stream, b Buffer[T], to Kind) error {
	if s == nil {
		return describe("prefetch", errNilStream)
	}
	if to != DeviceMemory && to != HostMemory {
		return fmt.Errorf("prefetch: the target is %v memory: want device or host", to)
	}
	return describe("prefetch", s.engine().Prefetch(b.view(), to == HostMemory))
}

func checkType[T any]() error {
	_, err := fold.TypeOf[T]()
	return err
}
