package shmem

import (
	"sync/atomic"
	"unsafe"
)

// Bulletin is what a member of a board publishes outside the rounds, for collectives that it has enqueued. Only
// that member writes it.
type Bulletin struct {
	ReachesAll   atomic.Bool   // its GPU can map the memory of all other members' GPUs
	EnqueuesFrom atomic.Uint64 // the first call across hosts that it has published, or 0
	// The first RingCount of Rings are buffers from Segment.Alloc. The board's lock guards them.
	RingCount int
	Rings     [8]Extent
}

// Bulletin returns a member's bulletin. Any goroutine may use it.
func (b *Board) Bulletin(member int) *Bulletin { return &b.members[member].bulletin }

// TryLock takes the board's lock, or else returns the member that holds it, which may have died. One goroutine of
// a member at a time may use the lock.
func (b *Board) TryLock() (holder int, locked bool) {
	if b.state.holder.CompareAndSwap(0, int32(b.me)+1) {
		return b.me, true
	}
	if holder := b.state.holder.Load(); holder != 0 {
		return int(holder) - 1, false
	}
	return b.me, false
}

// Unlock undoes TryLock.
func (b *Board) Unlock() { b.state.holder.Store(0) }

// wordsSize has space for a pair of cache lines for each member, and two words for each pair of members.
func wordsSize(members int) int { return members*line + 2*members*members*8 }

// MapWords maps memory that starts as zeros, and that the members of a board other than the world's use as they
// agree. The mapping is the caller's, and may outlive the board.
func (b *Board) MapWords() ([]byte, error) {
	size := wholePages(int64(wordsSize(len(b.members))))
	return b.segment.cache.mmap(Extent{b.extent.Offset + b.extent.Size - size, size})
}

// Card is a short record that a local rank shows to its neighbours, and may replace at any time.
//
// Invariant: version is odd while the words are being written.
type Card struct {
	version atomic.Uint64
	words   [cardSize / 8]atomic.Uint64
}

// cardSize is the size of a Card's record. With its version, it fills a pair of cache lines.
const cardSize = line - 8

// Card returns the card of a local rank, which starts as zeros.
func (s *Segment) Card(local int) *Card { return &s.header(local).card }

// WriteCard replaces the record. Only the card's rank calls it, from one goroutine at a time. T holds no pointers,
// and has at most cardSize bytes.
func WriteCard[T any](c *Card, record T) {
	var words [cardSize / 8]uint64
	*(*T)(unsafe.Pointer(&words)) = record
	c.version.Add(1)
	for i, word := range words {
		c.words[i].Store(word)
	}
	c.version.Add(1)
}

// ReadCard returns the record, or the zero value if it is being replaced.
func ReadCard[T any](c *Card) (record T) {
	var words [cardSize / 8]uint64
	version := c.version.Load()
	for i := range words {
		words[i] = c.words[i].Load()
	}
	if version%2 == 0 && c.version.Load() == version {
		record = *(*T)(unsafe.Pointer(&words))
	}
	return record
}
