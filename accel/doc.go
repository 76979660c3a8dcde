// Package accel holds the operands of collectives: buffers in host or device memory,
// and the devices and streams that work on them.
//
// A [Device] comes from a back end: cuda.Open for an NVIDIA GPU, opencl.Open for other GPUs, or emu.Open for a
// software device that behaves as CUDA does. A call that needs what a back end lacks fails with the reason, and
// matches [errors.ErrUnsupported]: docs/gpu.md has a table. A [Buffer] is a small value,
// like a slice header. [Host] makes one of a Go slice, which stays the caller's; memory
// from the Alloc functions, and memory that was pinned or wrapped, is held until
// [Buffer.Free] or until its device closes. Element types hold no pointers.
//
// Functions whose names end in Async queue work on a [Stream] and return. The others need their
// operands to be ready, so first synchronise the streams that write them; the result is complete
// when they return. A source is only ever read.
//
// Ordinary host memory is copied to and from a device through pinned staging buffers, called
// slabs. A stream keeps its slabs until it closes. For blocking calls a device keeps as many sets
// of slabs as there have been concurrent calls. A set takes under 20 MiB, however long the
// buffers are. Device memory that other ranks cannot map, such as managed memory, is copied through
// device memory that they can. That takes up to 64 MiB at a time, and is kept with such a set.
//
// Everything may be called from any goroutine. As with slices, work that writes a
// buffer must be ordered with other work on the same elements.
package accel

import (
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// Errors to test for with errors.Is.
var (
	// ErrNoDevice means that there is no usable driver, or no device of that index.
	ErrNoDevice = errNoDevice()
	// ErrOutOfMemory means that an allocation failed. The device stays usable.
	ErrOutOfMemory = errOutOfMemory()
	// ErrFreed means that a buffer was used, or freed, after it had been freed.
	ErrFreed = errFreed()
	// ErrClosed means that a device, stream, event or graph was used after it had been closed.
	ErrClosed = errClosed()
)

// These functions keep the names of internal packages out of the documentation.

func errNoDevice() error    { return driver.ErrNoDevice }
func errOutOfMemory() error { return driver.ErrOutOfMemory }
func errFreed() error       { return offload.ErrFreed }
func errClosed() error      { return offload.ErrClosed }
