package driver

import (
	"time"
)

// Stream is a queue of work that runs in order, some time after the calls that queue
// it return. Addresses must be ones that its device can reach. A failure of queued
// work is reported by Done and by Event.Done. In steady state Copy, CopyBoxes, Move, the folds, Accumulate,
// Record, Signal, Await, Flags, Notice and Done do not allocate on real hardware.
type Stream interface {
	Kernels

	// Handle is what the back end's own API calls this stream.
	Handle() uintptr

	// Copy moves size bytes between ranges that do not overlap.
	Copy(dst, src Addr, size int) error
	// CopyBoxes carries out 1 to MaxBoxes strided copies of DeviceMemory or ManagedMemory in one kernel, which is built in. No
	// byte that it writes is one that it reads, or is written twice. It touches none between the rows.
	CopyBoxes(boxes []Box) error
	// Notice reports whether the latest Move that was queued will itself tell the host that it has
	// finished, and whether it has done so. The results of all work up to that Move are then complete,
	// although Done may not say so yet. If the work fails, no notice arrives. A guarded Move sends
	// none, and only a guarded one may be captured.
	Notice() (expected, arrived bool)
	// Fill writes count copies of the low width (1, 2 or 4) bytes of value to dst,
	// which is aligned to width.
	Fill(dst Addr, value uint32, width, count int) error
	// Accumulate computes an exact sum in one kernel, which is built in.
	Accumulate(a Accumulation) error
	// Guarded returns the queue for the stream's next n > 0 kernels, none of which is empty. They work only if
	// g lets them. Until the last is queued, the caller makes no other call that queues work on the stream.
	Guarded(g Guard, n int) Kernels
	// Prefetch migrates managed memory to the stream's device, or to the host.
	Prefetch(addr Addr, size int, toHost bool) error

	// Record makes e stand for the work before this point. e is of the same device.
	Record(e Event) error
	// Wait blocks later work until the latest Record of e before this call is
	// reached. e may be of any device of the context.
	Wait(e Event) error
	// Signal stores value to a word of PinnedMemory. A host that sees the value also
	// sees the results of the work before it.
	Signal(word Addr, value uint32) error
	// Await blocks later work until int32(*word - value) >= 0, for a word of
	// PinnedMemory. No kernel spins meanwhile.
	Await(word Addr, value uint32) error
	// Flags queues operations on flags, in their order.
	Flags(ops []FlagOp) error

	// BeginCapture has later work recorded in place of queued. So is that of a stream which waits for an event
	// that was recorded meanwhile, and which this stream must in turn wait for. Done, on such a stream or event,
	// and Upload and Download are errors, which spoil the capture.
	BeginCapture() error
	// EndCapture ends the capture even if it fails.
	EndCapture() (Graph, error)
	// Capture returns a number that is unique to the capture that the stream is in, whoever began it, or else 0.
	Capture() (id uint64, err error)
	// Launch queues the work of a graph of the same device. The stream is not being captured.
	Launch(g Graph) error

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
	// Since returns the time from another event of the device to this one. Both are timed, and done.
	Since(start Event) (time.Duration, error)
	Close() error
}

// Graph is work that has been captured.
type Graph interface {
	// Close releases the graph, none of whose launches is pending.
	Close() error
}

// FlagOp is an operation on a flag, which is a 64-bit word of PinnedMemory. The stores are ordered as a
// Signal is.
type FlagOp struct {
	Kind  FlagKind
	Flag  Addr
	Value uint64
}

// FlagKind says what a FlagOp does.
type FlagKind uint8

// The kinds of FlagOp.
const (
	AwaitFlag    FlagKind = iota // holds the stream until int64(flag - value) >= 0
	StoreFlag                    // stores the value
	StoreLowHalf                 // stores the value to the flag's lower 32 bits, and leaves the others
)
