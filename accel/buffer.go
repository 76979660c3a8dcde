package accel

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Buffer is a vector of T in host or device memory. Copies of a Buffer, and its slices,
// share its elements. The zero Buffer is empty.
type Buffer[T any] struct {
	_ [0]*T // keeps buffers of different element types from being converted to each other
	viewBox
}

type viewBox = opaque.Box[offload.View]

func bufferOf[T any](v offload.View) Buffer[T] { return opaque.WrapValue[Buffer[T]](v) }

func (b Buffer[T]) view() offload.View { return *opaque.Unwrap(&b) }

func sizeOf[T any]() int {
	var zero T
	return int(unsafe.Sizeof(zero))
}

// Host returns a buffer whose elements are those of s.
func Host[T any](s []T) Buffer[T] {
	return bufferOf[T](offload.HostView(unsafe.Pointer(unsafe.SliceData(s)), len(s)*sizeOf[T]()))
}

// Len returns the number of elements.
func (b Buffer[T]) Len() int { return b.view().Size() / max(sizeOf[T](), 1) }

// Slice returns elements lo to hi-1. Like slicing, it panics unless 0 <= lo <= hi <= Len.
func (b Buffer[T]) Slice(lo, hi int) Buffer[T] {
	if lo < 0 || hi < lo || hi > b.Len() {
		panic(fmt.Sprintf("accel: slice bounds [%d:%d] are out of range for a buffer of %d elements", lo, hi, b.Len()))
	}
	return bufferOf[T](b.view().Range(lo*sizeOf[T](), (hi-lo)*sizeOf[T]()))
}

// View returns the bytes of b as elements of another type. They must make whole elements, and be
// aligned as To is. Freeing either buffer frees both.
func View[To, From any](b Buffer[From]) (Buffer[To], error) {
	if err := errors.Join(checkType[To](), checkType[From](), b.view().Readable()); err != nil {
		return Buffer[To]{}, describe("view", err)
	}
	var element To
	v, start := b.view(), uintptr(b.view().Pointer())
	if v.Device() != nil {
		start = uintptr(v.Addr())
	}
	switch align := unsafe.Alignof(element); {
	case v.Size()%sizeOf[To]() != 0:
		return Buffer[To]{}, fmt.Errorf("view: %d bytes are no whole number of %T, which has %d", v.Size(), element, sizeOf[To]())
	case v.Size() > 0 && start%align != 0:
		return Buffer[To]{}, fmt.Errorf("view: the buffer does not start at a multiple of %d bytes, as %T must", align, element)
	}
	return bufferOf[To](v), nil
}

// Elems returns the elements, or nil if they are in device memory or have been freed.
// The slice must not be used once the buffer is freed.
func (b Buffer[T]) Elems() []T {
	v := b.view()
	if v.Pointer() == nil || v.Readable() != nil {
		return nil
	}
	return unsafe.Slice((*T)(v.Pointer()), b.Len())
}

// Free releases what an Alloc function, [Pin] or [Wrap] returned, first waiting for the
// streams that have work queued on it. It needs the whole buffer, not a slice. Freeing
// a buffer from [Host], or the zero Buffer, does nothing.
//
// Memory that a request still uses is released when that request ends. For a buffer from Wrap, Free
// waits until then, so finish or cancel the request first.
func (b Buffer[T]) Free() error { return describe("free", offload.Free(b.view())) }

// Kind is a kind of memory.
type Kind uint8

// The kinds of memory.
const (
	HostMemory    Kind = iota // only the host can access it
	DeviceMemory              // only devices can
	PinnedMemory              // host memory that devices access directly
	ManagedMemory             // moves to whichever side accesses it
)

func (k Kind) String() string {
	if names := [...]string{"host", "device", "pinned", "managed"}; int(k) < len(names) {
		return names[k]
	}
	return fmt.Sprintf("Kind(%d)", k)
}

// Kind returns the kind of memory that holds the buffer.
func (b Buffer[T]) Kind() Kind { return Kind(b.view().Kind()) }

// Device returns the device that allocated, pinned or wrapped the buffer, or nil for
// [HostMemory].
func (b Buffer[T]) Device() *Device { return opaque.Wrap[Device](b.view().Device()) }

// Addr returns the address at which the device's kernels see the first element: with
// CUDA a CUdeviceptr, and with OpenCL a USM or SVM pointer. It is 0 for [HostMemory] and for a buffer that has been freed.
func (b Buffer[T]) Addr() uintptr {
	v := b.view()
	if v.Device() == nil || v.Readable() != nil {
		return 0
	}
	return uintptr(v.Addr())
}

// describe says which call an error comes from.
func describe(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", call, err)
}
