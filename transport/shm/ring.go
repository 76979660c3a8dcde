package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/internal/shmem"
)

// A ring consists of a page of the reader's state, and then the records. A record starts on a pair of
// cache lines with its header, so that a short one reaches the reader in the very line that the reader polls.
//
// Invariant: before a writer publishes a header, it zeroes the place of the next one. What the
// reader finds there is therefore never left over from an earlier pass round the ring.
const (
	cacheLine        = 64
	ringHeaderSize   = 4096
	recordHeaderSize = 8
	// maxRecord is small enough that the reader copies one record while the writer fills the next.
	maxRecord = 16 << 10
)

// readerState is what the reader of a ring tells its writer.
type readerState struct {
	consumed atomic.Uint64 // the reader's position, as it last published it
	_        [linePair - 8]byte
	// hadAllBlocks is how many blocks the reader had received when it last owned all blocks of the link.
	hadAllBlocks atomic.Uint64
}

// recordHeader holds the number of bytes that follow it in the ring (32 bits). If the record continues in a
// block, it also holds the number of bytes there (24 bits) and the block's index (8 bits).
type recordHeader uint64

func headerOf(inRing, inBlock int, block uint8) recordHeader {
	return recordHeader(inRing) | recordHeader(inBlock)<<32 | recordHeader(block)<<56
}

func (h recordHeader) inRing() int  { return int(uint32(h)) }
func (h recordHeader) inBlock() int { return int(h >> 32 & (1<<24 - 1)) }
func (h recordHeader) block() uint8 { return uint8(h >> 56) }

// ring is one end of a ring.
type ring struct {
	reader   *readerState
	data     []byte // its length is a power of two
	position uint64 // of this end
	// shared is the reader's position as the writer knows it: at the writer's end as it was last loaded, and
	// at the reader's end as it was last stored.
	shared uint64
}

func newRing(mem []byte) ring {
	return ring{reader: (*readerState)(unsafe.Pointer(&mem[0])), data: mem[ringHeaderSize:]}
}

// privateMemory returns zeroed bytes that are aligned for atomic access.
func privateMemory(size int) []byte {
	words := make([]uint64, (size+7)/8)
	return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), size)
}

func (r *ring) offset(position uint64) int { return int(position) & (len(r.data) - 1) }

func (r *ring) header(position uint64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&r.data[r.offset(position)]))
}

// rest returns the bytes from the header at this end's position to the end of the ring.
func (r *ring) rest() []byte { return r.data[r.offset(r.position)+recordHeaderSize:] }

func recordSize(bytes int) uint64 {
	return uint64(recordHeaderSize+bytes+linePair-1) &^ (linePair - 1)
}

// space returns how many of the wanted bytes the next record can hold.
func (r *ring) space(wanted int) int {
	wanted = min(wanted, maxRecord-recordHeaderSize, len(r.data)/4, len(r.data)-r.offset(r.position)-recordHeaderSize)
	if needed := r.position + recordSize(wanted) + linePair; needed > r.shared+uint64(len(r.data)) {
		r.shared = r.reader.consumed.Load()
		if needed > r.shared+uint64(len(r.data)) {
			return 0
		}
	}
	return wanted
}

// reserve returns the bytes of the next record, for which there is space.
func (r *ring) reserve(size int) []byte {
	*(*uint64)(unsafe.Pointer(r.header(r.position + recordSize(size)))) = 0
	return r.rest()[:size]
}

// publish sends the record that reserve returned. It also fetches the line that the next short record's reserve will
// zero, which the reader has read last.
func (r *ring) publish(h recordHeader) {
	r.header(r.position).Store(uint64(h))
	r.position += recordSize(h.inRing())
	shmem.PrefetchToWrite(unsafe.Pointer(r.header(r.position + linePair)))
}

// next returns the header of the record at the reader's position, or 0 if there is none yet. It also reads
// the second cache line, so that a body there travels together with the header, and not after it.
func (r *ring) next() recordHeader {
	h := recordHeader(r.header(r.position).Load())
	r.header(r.position + cacheLine).Load()
	return h
}

// consume passes a record, and reports whether it has told the writer. It does so only after each
// sixteenth of the ring. That is enough, since the writer still has the rest of the ring to write in.
func (r *ring) consume(h recordHeader) bool {
	r.position += recordSize(h.inRing())
	if r.position-r.shared < uint64(len(r.data)/16) {
		return false
	}
	r.shared = r.position
	r.reader.consumed.Store(r.position)
	return true
}
