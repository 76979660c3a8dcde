package intranode

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: a rank never publishes more than the limits allow, and the limits fit in a slot.

const (
	// toCacheLine is the distance from the start of a slot's body to its first whole cache line.
	toCacheLine = cacheLine - shmem.BodyOffset
	// besideFlag is how much of a body lies in the pair of cache lines that holds the slot's flag.
	besideFlag = toCacheLine + cacheLine
)

// stores is how a rank writes memory that a neighbour will read.
type stores uint8

const (
	overShared stores = iota // a neighbour has read the memory last
	overOwn                  // this rank has, or a core that shares its cache
	pastCache                // the neighbour is far away, and reads the data from memory
)

func (s stores) copy(dst, src []byte) {
	switch s {
	case overShared:
		shmem.Copy(dst, src)
	case overOwn:
		shmem.Refill(dst, src)
	case pastCache:
		shmem.CopyOut(dst, src, true)
	}
}

// layout says where on the board the chunks of a call lie, and how they are written.
type layout struct {
	board  *shmem.Board
	paired bool // they are in the board's PairBuffer
	offset int  // from the start of a slot's body, otherwise
	stores stores
}

// layoutFor returns the layout for a call that publishes this many bytes in a round. oneWay says that of two ranks
// only one writes chunks.
func (r *Runner) layoutFor(bytes int, oneWay bool) layout {
	if bytes <= besideFlag {
		return layout{board: r.board} // sharing the flag's cache lines matters more than alignment
	}
	l := layout{board: r.board, paired: r.size == 2, offset: toCacheLine}
	l.stores = r.storesForReaders(bytes)
	if l.paired && !oneWay {
		l.stores = overOwn
	}
	return l
}

// bypassChunksFrom is the least chunk for which going past the cache makes up for the latency of memory.
const bypassChunksFrom = 4 << 10

// storesForReaders returns how to write so many bytes over what other ranks have read last.
func (r *Runner) storesForReaders(bytes int) stores {
	if r.distance.far && bytes >= bypassChunksFrom {
		return pastCache
	}
	return overShared
}

// next returns where this rank writes its chunk for the next round. With two ranks, that is where
// it reads the other's chunk in this round.
func (l layout) next() unsafe.Pointer { return l.chunkOf(l.board.NextSlot()) }

func (l layout) chunkOf(s *shmem.Slot) unsafe.Pointer {
	if l.paired {
		return l.board.PairBuffer()
	}
	return unsafe.Add(s.Body(), l.offset)
}

// write copies a part of a source, which may be a list, to the board.
func (l layout) write(dst unsafe.Pointer, src offload.View) {
	for at, part := range src.Parts() {
		l.stores.copy(unsafe.Slice((*byte)(unsafe.Add(dst, at)), part.Size()), part.Bytes())
	}
}
