// Package driver is the contract between the offload engine and a device back end.
//
// It deals in raw addresses and bytes. The engine takes care of types, bounds, lifetimes,
// overlap, pageable memory and waiting. Package drivertest checks that a back end does what is
// written here.
//
// Every method may be called from any goroutine, concurrently. A caller owns the
// slices it passes: no method keeps one after it returns.
package driver

import (
	"errors"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
)

// Errors that back ends wrap, so that the engine can tell them apart.
var (
	// ErrNoDevice means that there is no usable driver, or no device of that index.
	ErrNoDevice = errors.New("no such device")
	// ErrOutOfMemory leaves the device usable.
	ErrOutOfMemory = errors.New("out of memory")
	// ErrUnsupported means that this device or this memory cannot do what was asked.
	// It leaves the device usable.
	ErrUnsupported = errors.New("not supported")
)

// Addr is an address as devices see it. The devices of one back end share one
// address space within a process.
type Addr uint64

// Kind says where an allocation lives.
type Kind uint8

// The kinds of memory.
const (
	DeviceMemory  Kind = iota + 1 // the host cannot touch it
	PinnedMemory                  // host memory that every device of the back end can reach
	ManagedMemory                 // migrates between the host and devices
)

// Origin says where an allocation came from, and so how it is given back.
type Origin uint8

// The origins of an allocation.
const (
	Allocated Origin = iota + 1 // Device.Alloc
	Pooled                      // Stream.Alloc; Lookup reports it too
	Pinned                      // Device.Pin
	Imported                    // Device.Import
)

// Allocation describes a range of memory that was allocated, pinned or imported as a whole.
type Allocation struct {
	Addr   Addr
	Host   unsafe.Pointer // the same bytes as the host sees them; nil for DeviceMemory
	Size   int
	Kind   Kind
	Origin Origin
}

// Handle names an allocation to other processes of the same host.
type Handle [64]byte

// UUID tells devices apart across processes, where indexes may differ.
type UUID [16]byte

// Info holds the properties of a device that never change.
type Info struct {
	Backend           string // "cuda" or "emu"
	Index             int
	Name              string
	UUID              UUID
	Driver            string  // the driver's version
	Memory            int64   // bytes
	PeakBandwidth     float64 // bytes per second, from the memory's clock and width; 0 if unknown
	MaxBlockedStreams int     // how many streams may be blocked in Await at once without stopping the others
}

// Advice is a hint about how a range of managed memory will be used.
type Advice uint8

// The hints. Each replaces the one before it on the same range.
const (
	NoAdvice Advice = iota
	ReadMostly
	PreferDevice
	PreferHost
)

// Device is one opened device.
type Device interface {
	Info() Info
	// FreeMemory reports how many bytes of device memory nobody has allocated.
	FreeMemory() (int64, error)

	// Alloc returns size > 0 bytes of undefined content, aligned to 256.
	Alloc(kind Kind, size int) (Allocation, error)
	// Pin makes existing host memory reachable by devices, without writing to it.
	// The range need not be aligned. With readOnly set, it may be mapped read-only.
	// The caller keeps it alive and in place until Release.
	Pin(p unsafe.Pointer, size int, readOnly bool) (Allocation, error)
	// Release undoes Alloc, Pin or Import. No queued work may still use the allocation.
	// It may wait for all the device's streams.
	Release(a Allocation) error
	// Lookup finds the allocation that holds addr, whoever made it. It fails if
	// there is none, or if it is the device memory of another device.
	Lookup(addr Addr) (Allocation, error)
	// Advise applies a hint to managed memory.
	Advise(addr Addr, size int, advice Advice) error

	// Reach lets this device's copies and folds use the device memory of peer, pooled
	// memory included, and reports whether they can. It may be called repeatedly.
	Reach(peer Device) bool
	// Export names an allocation to other processes. Only Allocated DeviceMemory is sure to
	// be exportable; what is not gives ErrUnsupported. Importers must release the
	// allocation before its owner does.
	Export(a Allocation) (Handle, error)
	// Import maps the size bytes that another process exported, from this device or
	// from one that it can reach (ErrUnsupported otherwise). A process imports a
	// handle once at a time.
	Import(h Handle, size int) (Allocation, error)

	// SetPoolLimit sets how many bytes the pool behind Stream.Alloc keeps reserved
	// when they are not in use. The pool is private to this Device.
	SetPoolLimit(bytes int64) error
	// TrimPool gives unused pool memory back until at most keep bytes are reserved.
	// Frees that their stream has not yet reached count as in use.
	TrimPool(keep int64) error
	// PoolUsage reports the bytes handed out, and the bytes held from the device.
	PoolUsage() (used, reserved int64, err error)

	// Load loads a kernel that has a Program, until the device closes, and reports whether it
	// could. It may wait for the device's work, but never for a stream that is blocked in Await:
	// it reports false instead.
	//
	// It is sure to succeed if the operator was resolved before any of the pending Awaits was
	// queued, and the first of those was queued while no other was pending.
	Load(k *fold.Kernel) (bool, error)

	// NewStream returns a stream that is ordered with no other.
	NewStream() (Stream, error)
	// AdoptStream wraps the Handle of a stream that somebody else owns. Closing the
	// result leaves that stream alone.
	AdoptStream(handle uintptr) (Stream, error)
	NewEvent() (Event, error)

	// Close releases the pool, the kernels and the device. The caller has released
	// its allocations and closed its streams and events.
	Close() error
}

// Stream is a queue of work that runs in order, some time after the calls that queue
// it return. Addresses must be ones that its device can reach. A failure of queued
// work is reported by Done and by Event.Done. In steady state Copy, Fold, Record,
// Signal, Await and Done do not allocate on real hardware.
type Stream interface {
	// Handle is what the back end's own API calls this stream.
	Handle() uintptr

	// Alloc returns size > 0 bytes of DeviceMemory, aligned to 256, for work that is
	// ordered after this point.
	Alloc(size int) (Allocation, error)
	// Free returns a Pooled allocation once the work before this point is done.
	Free(a Allocation) error

	// Copy moves size bytes between ranges that do not overlap.
	Copy(dst, src Addr, size int) error
	// Fill writes count copies of the low width (1, 2 or 4) bytes of value to dst,
	// which is aligned to width.
	Fill(dst Addr, value uint32, width, count int) error
	// Fold does what fold.Kernel.Fold does, on the device, with the same bits and for any number
	// of operands. Kernels whose Code is fold.User give ErrUnsupported. If a kernel has a Program
	// and has not been loaded with Load, the whole device may stop until no stream is blocked in
	// Await.
	Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []Addr, count int) error
	// Prefetch migrates managed memory to the stream's device, or to the host.
	Prefetch(addr Addr, size int, toHost bool) error

	// Record makes e stand for the work before this point. e is of the same device.
	Record(e Event) error
	// Wait blocks later work until the latest Record of e before this call is
	// reached. e may be of any device of the back end.
	Wait(e Event) error
	// Signal stores value to a word of PinnedMemory. A host that sees the value also
	// sees the results of the work before it.
	Signal(word Addr, value uint32) error
	// Await blocks later work until int32(*word - value) >= 0, for a word of
	// PinnedMemory. No kernel spins meanwhile.
	Await(word Addr, value uint32) error

	// Upload and Download are the back end's own copies from and to pageable memory.
	// They follow the stream's earlier work, and return when the copy is complete.
	Upload(dst Addr, src []byte) error
	Download(dst []byte, src Addr) error

	// Done reports, without waiting, whether all queued work has finished.
	Done() (bool, error)
	// Close releases the stream. Work already queued still runs.
	Close() error
}

// Event marks a point in a stream.
type Event interface {
	// Done reports, without waiting, whether the latest Record has been reached.
	// An event that was never recorded is done.
	Done() (bool, error)
	Close() error
}
