// Package driver is the contract between the offload engine and a device back end.
//
// It deals in raw addresses and bytes. The engine takes care of types, bounds, lifetimes,
// overlap, pageable memory and waiting. Package drivertest checks that a back end does what is
// written here. Some of that is optional: see Capability.
//
// A stream is held from when a wait for a word is queued on it until that wait is over. A call that
// "waits for held streams" may last until none is, and may keep all other calls on the device from returning
// meanwhile. Streams may share a hardware queue, so work may also wait for any that was queued before it on
// another stream. Concurrent calls do not make streams share one while others are idle. No call disturbs the capture of a stream that it does not name.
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
	ErrUnsupported = errors.ErrUnsupported
)

// Addr is an address as devices see it. The devices of one context share one
// address space.
type Addr uint64

// Alignment is that of every allocation.
const Alignment = 128

// Kind says where an allocation lives.
type Kind uint8

// The kinds of memory.
const (
	DeviceMemory  Kind = iota + 1 // the host cannot touch it
	PinnedMemory                  // host memory that every device of the context can reach
	ManagedMemory                 // migrates between the host and devices
)

// Origin says where an allocation came from, and so how it is given back.
type Origin uint8

// The origins of an allocation.
const (
	Allocated Origin = iota + 1 // Device.Alloc
	Unshared                    // Device.AllocUnshared, or another library's pool or virtual memory mapping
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
	Backend       string // the name of its package
	Index         int
	Name          string
	UUID          UUID
	Driver        string  // the driver's version
	Memory        int64   // bytes
	PeakBandwidth float64 // bytes per second, from the memory's clock and width; 0 if unknown
	TimeSliced    bool    // it runs the work of one process at a time, as a GPU does without MPS
	// Context tells apart the devices of a back end that can use nothing of each other's: no memory, and no events.
	Context int
	// Lacks says why the device lacks each capability, to follow the word "since". It is empty for those that it has.
	Lacks [Capabilities]string
	Tuning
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

	// Alloc returns size > 0 bytes of undefined content, at a multiple of Alignment.
	Alloc(kind Kind, size int) (Allocation, error)
	// AllocUnshared is Alloc for DeviceMemory that no other device or process can map. Frameworks
	// pass such memory, and tests and benchmarks get theirs here.
	AllocUnshared(size int) (Allocation, error)
	// Pin makes existing host memory reachable by devices, without writing to it.
	// The range need not be aligned. With readOnly set, it may be mapped read-only.
	// The caller keeps it alive and in place until Release.
	Pin(p unsafe.Pointer, size int, readOnly bool) (Allocation, error)
	// Release undoes Alloc, AllocUnshared, Pin or Import. No queued work may still use the allocation.
	// It may wait for all the device's work, and waits for held streams.
	Release(a Allocation) error
	// Lookup finds the allocation that holds addr, whoever made it. It fails if
	// there is none, or if it is the device memory of another device. Where memory is
	// mapped piece by piece, the result is the consecutive pieces that hold up to size bytes from addr.
	Lookup(addr Addr, size int) (Allocation, error)
	// Advise applies a hint to managed memory.
	Advise(addr Addr, size int, advice Advice) error

	// Reach lets this device's copies and folds use the device memory of peer, unless that
	// is Unshared, and reports whether they can. It may be called repeatedly.
	Reach(peer Device) bool
	// Export names an allocation to other processes. Only Allocated DeviceMemory is sure to
	// be exportable; what is not gives ErrUnsupported. Importers must release the
	// allocation before its owner does.
	Export(a Allocation) (Handle, error)
	// Import maps the size bytes that another process exported, from this device or
	// from one that it can reach. ErrUnsupported means that it will never map memory of that
	// device and process. A handle may be imported several times, and on several devices.
	Import(h Handle, size int) (Allocation, error)

	// Load loads a kernel that is built in or has a Program, until the device closes. The first use of a kernel
	// does that too. On a device that is Precompiled it waits for held streams, unless the kernel is loaded already.
	Load(k *fold.Kernel) error
	// LoadBuiltIn is Load for all kernels that have no Program.
	LoadBuiltIn() error

	// Poll does for one word what a device with DeviceWaits does by itself. It stores the values of the Signals to it that have
	// been reached, and ends the Awaits that it satisfies. Without that capability the caller polls before it reads a word, and
	// after it has stored one, and queues the Awaits of a word in the order of their values. Poll never waits for a held stream.
	Poll(word Addr)

	// NewStream returns a stream that is ordered with no other.
	NewStream() (Stream, error)
	// AdoptStream wraps the Handle of a stream that somebody else owns. Closing the
	// result leaves that stream alone.
	AdoptStream(handle uintptr) (Stream, error)
	NewEvent() (Event, error)
	// NewTimedEvent returns an event that also records when it was reached.
	NewTimedEvent() (Event, error)

	// Close releases the kernels and the device. The caller has released
	// its allocations and closed its streams and events.
	Close() error
}
