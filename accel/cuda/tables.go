package cuda

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
	"github.com/gompirun/gompi/internal/sys/dl"
)

const (
	// minTable is the size in bytes of the smallest table's memory.
	minTable = 16 << 10
	// keptTables is how many tables there may be before one is written again for another list.
	keptTables = 64
)

// tables holds the tables of lists, which kernels read from pinned memory. A list that is folded again finds its
// table there. The memory is kept until the device closes, since freeing it would wait for all streams.
type tables struct {
	mu       sync.Mutex
	spare    []*table            // the one that was used last comes last
	captured map[uint64][]*table // by the capture whose graph uses them
}

type table struct {
	words  []uint64 // pinned
	rows   int
	shape  tableShape
	list   driver.List // a copy of the one that it was made from
	stream *stream     // that used it last
	event  uintptr     // follows that use

	capture uint64 // while it is taken: the one that the stream is in, or 0
}

// tableShape is what the rows of a list depend on in a variant.
type tableShape struct{ dstSize, srcSize, scale int }

func (t *table) addr() driver.Addr { return driver.Addr(uintptr(unsafe.Pointer(&t.words[0]))) }

func (t *table) describes(shape tableShape, list *driver.List) bool {
	return t.shape == shape && t.list.Equal(list)
}

// take returns the table of a list, for a kernel on s, or fails the call and returns nil. The caller gives it back.
func (all *tables) take(s *stream, c *call, v kernelplan.Variant, list *driver.List) *table {
	shape, capture := tableShape{v.DstSize, v.SrcSize, v.Scale}, s.capture(c)
	idle := func(t *table) bool { return c.try(cuEventQuery, t.event) == success }
	// A graph may be launched on any stream, and the event could not tell of uses on two.
	t := all.remove(0, func(t *table) bool { return t.describes(shape, list) && (t.stream == s && capture == 0 || idle(t)) })
	if t == nil {
		words, rows, err := rowsOf(v, list)
		if err != nil {
			c.fail(err)
			return nil
		}
		if t = all.remove(keptTables, func(t *table) bool { return len(t.words) >= len(words) && idle(t) }); t == nil {
			t = newTable(c, len(words))
		}
		if t == nil {
			return nil
		}
		copy(t.words, words)
		t.rows, t.shape, t.list = rows, shape, list.Clone()
	}
	t.capture = capture
	return t
}

// remove removes the first spare table that is suitable, if there are at least so many.
func (all *tables) remove(least int, suitable func(*table) bool) *table {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.spare) < least {
		return nil
	}
	i := slices.IndexFunc(all.spare, suitable)
	if i < 0 {
		return nil
	}
	t := all.spare[i]
	all.spare = slices.Delete(all.spare, i, i+1)
	return t
}

// newTable returns nil if the call fails.
func newTable(c *call, words int) *table {
	size := max(minTable, 1<<bits.Len(uint(8*words-1)))
	addr := c.create(cuMemHostAlloc, uintptr(size), hostPortable|hostDeviceMap)
	event := c.create(cuEventCreate, eventDisableTiming)
	if event != 0 {
		return &table{words: unsafe.Slice((*uint64)(dl.Pointer(addr)), size/8), event: event}
	}
	if addr != 0 {
		c.cleanup(cuMemFreeHost, addr)
	}
	return nil
}

// give takes back a table whose kernel has been queued on s.
func (all *tables) give(s *stream, c *call, t *table) {
	if t.capture == 0 {
		c.cleanup(cuEventRecord, t.event, s.handle)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if t.capture == 0 {
		t.stream, all.spare = s, append(all.spare, t)
		return
	}
	if all.captured == nil {
		all.captured = map[uint64][]*table{}
	}
	t.stream, all.captured[t.capture] = nil, append(all.captured[t.capture], t)
}

// endGraph makes the tables of a capture spare, since no launch of its graph is pending or to come.
func (all *tables) endGraph(capture uint64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.spare = append(all.spare, all.captured[capture]...)
	delete(all.captured, capture)
}

func (all *tables) free(c *call) {
	for capture := range all.captured {
		all.endGraph(capture)
	}
	for _, t := range all.spare {
		c.cleanup(cuEventDestroy, t.event)
		c.cleanup(cuMemFreeHost, uintptr(t.addr()))
	}
	all.spare = nil
}
