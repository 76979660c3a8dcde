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
	"fmt"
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
	Backend           string // "cuda" or "emu"
	Index             int
	Name              string
	UUID              UUID
	Driver            string  // the driver's version
	Memory            int64   // bytes
	PeakBandwidth     float64 // bytes per second, from the memory's clock and width; 0 if unknown
	MaxBlockedStreams int     // how many streams may be blocked in Await at once without stopping the others
	TimeSliced        bool    // it runs the work of one process at a time, as a GPU does without MPS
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
	// AllocUnshared is Alloc for DeviceMemory that no other device or process can map. Frameworks
	// pass such memory, and tests and benchmarks get theirs here.
	AllocUnshared(size int) (Allocation, error)
	// Pin makes existing host memory reachable by devices, without writing to it.
	// The range need not be aligned. With readOnly set, it may be mapped read-only.
	// The caller keeps it alive and in place until Release.
	Pin(p unsafe.Pointer, size int, readOnly bool) (Allocation, error)
	// Release undoes Alloc, AllocUnshared, Pin or Import. No queued work may still use the allocation.
	// It may wait for all the device's streams.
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

	// Load loads a kernel that is built in or has a Program, until the device closes, and reports
	// whether it could. It may wait for the device's work, but never for a stream that is blocked
	// in Await: it reports false instead.
	//
	// That never happens to a built-in kernel. Nor does it if the operator was resolved before any of
	// the pending Awaits was queued, and the first of those was queued while no other was pending.
	Load(k *fold.Kernel) (bool, error)

	// NewStream returns a stream that is ordered with no other.
	NewStream() (Stream, error)
	// AdoptStream wraps the Handle of a stream that somebody else owns. Closing the
	// result leaves that stream alone.
	AdoptStream(handle uintptr) (Stream, error)
	NewEvent() (Event, error)

	// Close releases the kernels and the device. The caller has released
	// its allocations and closed its streams and events.
	Close() error
}

// The limits of one kernel.
const (
	MaxOperands     = 16
	MaxMoves        = 100
	MaxMoveOperands = 3 * MaxMoves
	MaxMoveDsts     = 255
)

// Move is a copy of Size > 0 bytes from one source to all its destinations, or else from each of two
// sources to a destination of its own. Both are read first, so that it can swap two ranges.
type Move struct{ Size, Srcs, Dsts int }

// CheckMoves returns an error unless Stream.Move takes these moves with this many operands.
func CheckMoves(moves []Move, operands int) error {
	needed := 0
	for _, m := range moves {
		if m.Size <= 0 || m.Dsts < 1 || m.Dsts > MaxMoveDsts || m.Srcs != 1 && (m.Srcs != 2 || m.Dsts != 2) {
			return fmt.Errorf("a move of %d bytes from %d sources to %d destinations", m.Size, m.Srcs, m.Dsts)
		}
		needed += m.Srcs + m.Dsts
	}
	if len(moves) > MaxMoves || operands > MaxMoveOperands || operands != needed {
		return fmt.Errorf("%d moves with %d operands, of which they need %d", len(moves), operands, needed)
	}
	return nil
}

// Part is Count > 0 elements of a fold's sources.
type Part struct{ First, Count int }

// Stream is a queue of work that runs in order, some time after the calls that queue
// it return. Addresses must be ones that its device can reach. A failure of queued
// work is reported by Done and by Event.Done. In steady state Copy, Move, the folds, Record,
// Signal, Await, Notice and Done do not allocate on real hardware.
type Stream interface {
	// Handle is what the back end's own API calls this stream.
	Handle() uintptr

	// Copy moves size bytes between ranges that do not overlap.
	Copy(dst, src Addr, size int) error
	// Move carries out up to MaxMoves moves in one kernel, and begins them in their order. operands
	// holds the sources and then the destinations of each in turn, at most MaxMoveOperands in all.
	// A destination either is a source of its own move or overlaps no other operand.
	Move(moves []Move, operands []Addr) error
	// Notice reports whether the latest Move that was queued will itself tell the host that it has
	// finished, and whether it has done so. The results of all work up to that Move are then complete,
	// although Done may not say so yet. If the work fails, no notice arrives.
	Notice() (expected, arrived bool)
	// Fill writes count copies of the low width (1, 2 or 4) bytes of value to dst,
	// which is aligned to width.
	Fill(dst Addr, value uint32, width, count int) error
	// Fold does what fold.Kernel.Fold does, on the device, with the same bits and for any number
	// of operands. Kernels whose Code is fold.User give ErrUnsupported. If a kernel has a Program
	// and has not been loaded with Load, the whole device may stop until no stream is blocked in
	// Await.
	Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []Addr, count int) error
	// FoldParts gives each destination the fold of one part of all sources, in one kernel. k is
	// built in, and there are at most MaxOperands sources and parts. A destination either is its
	// own part of a source or overlaps no part.
	FoldParts(k *fold.Kernel, dsts, srcs []Addr, parts []Part) error
	// Scan gives destination i the fold of sources 0 to i, in one kernel that reads each source
	// once. k is built in, and there are equally many sources and destinations, at most
	// MaxOperands. A destination either is a source or overlaps none.
	Scan(k *fold.Kernel, dsts, srcs []Addr, count int) error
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
