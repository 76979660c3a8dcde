package intranode

import (
	"errors"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// minWindow keeps a program whose vectors grow from leaving many small windows behind, and minListing does so for
// listings, which are windows too.
const minWindow, minListing = 256 << 10, 16 << 10

// A window is shared memory in which a rank stages the slabs of one call, for its neighbours to read.
type window struct {
	bytes  []byte
	extent shmem.Extent
}

// Windows holds the windows of a rank, which all its communicators share, and its mappings of its neighbours'. None
// is freed before Close, so mapping and pinning one is needed only once. It is safe for concurrent use.
type Windows struct {
	segment  *shmem.Segment
	listings atomic.Uint64 // that have been published so far
	inUse    atomic.Int64  // how many of those have not been released

	mu                 sync.Mutex
	all                []window
	idle, idleListings []window
	mappings           *shmem.Mappings
	mapped             map[shmem.Extent][]byte

	// The driver may keep the holder of this lock waiting for a held stream, whose goroutine needs the other.
	pinning sync.Mutex
	pinned  map[pinKey]offload.View
}

type pinKey struct {
	extent shmem.Extent
	device *offload.Device
}

// NewWindows returns the windows of a rank, which has none yet.
func NewWindows(s *shmem.Segment) *Windows {
	return &Windows{segment: s, mappings: s.NewMappings(), mapped: map[shmem.Extent][]byte{}, pinned: map[pinKey]offload.View{}}
}

// take returns a window of at least size bytes, which is the caller's until it calls give. That is one of the idle ones,
// or else a new one of at least least bytes.
func (w *Windows) take(idle *[]window, size, least int) (window, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, taken := range slices.Backward(*idle) {
		if len(taken.bytes) >= size {
			*idle = slices.Delete(*idle, i, i+1)
			return taken, nil
		}
	}
	b, extent, err := w.segment.Alloc(max(1<<bits.Len(uint(size-1)), least))
	if err != nil {
		return window{}, err
	}
	w.all, w.mapped[extent] = append(w.all, window{b, extent}), b
	return window{b, extent}, nil
}

// give takes back a window that no neighbour accesses any more.
func (w *Windows) give(idle *[]window, given window) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*idle = append(*idle, given)
}

// bytesOf returns the window of this rank or of a neighbour. It does not call the driver.
func (w *Windows) bytesOf(e shmem.Extent) (b []byte, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if b = w.mapped[e]; b != nil {
		return b, nil
	}
	if b, err = w.mappings.Map(e); err == nil {
		w.mapped[e] = b
	}
	return b, err
}

// pinnedFor is bytesOf for the copies of a device. It pins the window where that is possible.
func (w *Windows) pinnedFor(d *offload.Device, e shmem.Extent) (offload.View, error) {
	b, err := w.bytesOf(e)
	if err != nil {
		return offload.View{}, err
	}
	w.pinning.Lock()
	defer w.pinning.Unlock()
	v, known := w.pinned[pinKey{e, d}]
	if !known {
		if v, err = d.Pin(offload.BytesView(b), false); err != nil {
			v = offload.BytesView(b) // the engine then copies through pinned memory of its own
		}
		w.pinned[pinKey{e, d}] = v
	}
	return v, nil
}

// Close frees the windows. No collective is running.
func (w *Windows) Close() (err error) {
	for _, v := range w.pinned {
		_ = offload.Free(v) // a device that has been closed has unpinned it
	}
	w.mappings.Close()
	for _, own := range w.all {
		err = errors.Join(err, w.segment.Free(own.bytes, own.extent))
	}
	return err
}
