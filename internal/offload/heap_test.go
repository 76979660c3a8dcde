package offload

import (
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// heapModel follows a heap byte by byte. Its streams have no driver, and only count operations.
type heapModel struct {
	heap
	streams []*Stream
	waited  map[[2]*Stream]uint64       // the latest operation of the second that the first has waited for
	chunks  map[*allocation][]byteState // by the chunk's allocation
	taken   []*block
	next    driver.Addr
}

type byteState struct {
	taken bool
	after use // the point at which it was last freed
}

func newHeapModel() *heapModel {
	return &heapModel{
		streams: []*Stream{new(Stream), new(Stream), new(Stream)},
		waited:  map[[2]*Stream]uint64{}, chunks: map[*allocation][]byteState{},
	}
}

func (m *heapModel) bytesOf(v View) []byteState { return m.chunks[v.owner][v.offset:][:v.size] }

func (m *heapModel) drawStream(t *rapid.T) *Stream {
	return m.streams[rapid.IntRange(0, len(m.streams)-1).Draw(t, "stream")]
}

func (m *heapModel) drawStreamOrNone(t *rapid.T) *Stream {
	if rapid.IntRange(0, 3).Draw(t, "none") == 3 {
		return nil
	}
	return m.drawStream(t)
}

func (m *heapModel) mayUse(s *Stream, b byteState) bool {
	u := b.after
	return !b.taken && (u.stream == nil || u.stream == s || u.complete() || m.waited[[2]*Stream{s, u.stream}] >= u.seq)
}

// hasRoom reports whether size consecutive bytes were freed on s or never used by any stream.
func (m *heapModel) hasRoom(s *Stream, size, maxChunk int) bool {
	for _, chunk := range m.chunks {
		run := 0
		for _, b := range chunk {
			run++
			if b.taken || b.after.stream != nil && b.after.stream != s {
				run = 0
			}
			if run == size && len(chunk) <= maxChunk {
				return true
			}
		}
	}
	return false
}

func (m *heapModel) alloc(t *rapid.T) {
	s, size := m.drawStreamOrNone(t), rapid.IntRange(1, 12).Draw(t, "size")
	maxChunk := rapid.SampledFrom([]int{math.MaxInt, 16}).Draw(t, "largest chunk")
	b := m.take(s, size, maxChunk)
	switch {
	case b != nil && b.owner.mem.Size > maxChunk:
		t.Fatalf("the block is from a chunk of %d bytes", b.owner.mem.Size)
	case b == nil && m.hasRoom(s, size, maxChunk):
		t.Fatal("there is room, but no block")
	case b == nil:
		chunk := &allocation{mem: driver.Allocation{Addr: m.next, Size: rapid.IntRange(size, 32).Draw(t, "chunk")}}
		m.next += driver.Addr(chunk.mem.Size) // chunks are adjacent, and still must not be joined
		m.chunks[chunk] = make([]byteState, chunk.mem.Size)
		b = m.grow(View{owner: chunk, size: chunk.mem.Size}, size)
	}
	if b.size != size {
		t.Fatalf("the block has %d bytes", b.size)
	}
	bytes := m.bytesOf(b.View)
	for i := range bytes {
		if !m.mayUse(s, bytes[i]) {
			t.Fatalf("byte %d of the block is in use, or may still be: %+v", i, bytes[i])
		}
		bytes[i].taken = true
	}
	m.taken = append(m.taken, b)
}

func (m *heapModel) freeOn(s *Stream, index int) {
	b, after := m.taken[index], use{}
	if s != nil {
		after = use{s, s.queued.Add(1)}
	}
	bytes := m.bytesOf(b.View)
	for i := range bytes {
		bytes[i] = byteState{after: after}
	}
	m.taken = slices.Delete(m.taken, index, index+1)
	m.give(b, after)
}

func (m *heapModel) freeOne(t *rapid.T) {
	if len(m.taken) == 0 {
		t.Skip()
	}
	m.freeOn(m.drawStreamOrNone(t), rapid.IntRange(0, len(m.taken)-1).Draw(t, "block"))
}

func (m *heapModel) advance(t *rapid.T) {
	s := m.drawStream(t)
	s.markComplete(rapid.Uint64Range(0, s.queued.Load()).Draw(t, "reached"))
	m.settle()
}

func (m *heapModel) waitForEvent(t *rapid.T) {
	s, other := m.drawStream(t), m.drawStream(t)
	seq := rapid.Uint64Range(0, other.queued.Load()).Draw(t, "recorded")
	other.addDependent(s, seq)
	m.waited[[2]*Stream{s, other}] = max(m.waited[[2]*Stream{s, other}], seq)
}

func (m *heapModel) trim(t *rapid.T, keep int64) {
	reserved := m.reserved
	for _, chunk := range m.shrink(keep) {
		inUse := slices.ContainsFunc(m.bytesOf(chunk), func(b byteState) bool { return !m.mayUse(nil, b) })
		if inUse || chunk.size != chunk.owner.mem.Size || reserved <= keep {
			t.Fatalf("with %d bytes reserved, released %d of the chunk %+v", reserved, chunk.size, m.chunks[chunk.owner])
		}
		reserved -= int64(chunk.size)
		delete(m.chunks, chunk.owner)
	}
}

func (m *heapModel) checkCounts(t *rapid.T) {
	var used, reserved, free int64
	for _, b := range m.taken {
		used += int64(b.size)
	}
	for _, chunk := range m.chunks {
		reserved += int64(len(chunk))
	}
	for _, b := range slices.Concat(slices.Collect(maps.Values(m.free))...) {
		free += int64(b.size)
	}
	if m.used != used || m.reserved != reserved || free != reserved-used {
		t.Fatalf("%d bytes are used and %d free of %d, want %d used of %d", m.used, free, m.reserved, used, reserved)
	}
}

func TestTheHeapFollowsItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newHeapModel()
		t.Repeat(map[string]func(*rapid.T){
			"alloc": m.alloc, "alloc again": m.alloc, "free": m.freeOne, "free again": m.freeOne,
			"advance": m.advance, "wait": m.waitForEvent,
			"trim": func(t *rapid.T) { m.trim(t, rapid.Int64Range(0, m.reserved).Draw(t, "keep")) },
			"":     m.checkCounts,
		})
		for len(m.taken) > 0 {
			m.freeOn(m.drawStreamOrNone(t), 0)
		}
		for _, s := range m.streams {
			s.markComplete(s.queued.Load())
		}
		pending := m.settle()
		m.trim(t, 0)
		m.checkCounts(t)
		if len(pending) > 0 || len(m.chunks) > 0 {
			t.Fatalf("after all work, %d streams have blocks, and %d chunks are not whole", len(pending), len(m.chunks))
		}
	})
}
