package shm

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/shmem"
)

// A ring consists of a header that holds the reader's position, and then the records. A record
// starts on a cache line with its length, so that a short one reaches the reader in the very
// line that the reader polls.
//
// Invariant: before a writer publishes a length, it zeroes the place of the next one. What the
// reader finds there is therefore never left over from an earlier pass round the ring.
const (
	cacheLine        = 64
	ringHeaderSize   = 4096
	recordHeaderSize = 8
	// maxRecord is small enough that the reader copies one record while the writer fills the next.
	maxRecord = 16 << 10
)

// ring is one end of a ring.
type ring struct {
	consumed *atomic.Uint64 // the reader's position, as it last published it
	data     []byte         // its length is a power of two
	position uint64         // of this end
}

func newRing(mem []byte) ring {
	return ring{consumed: (*atomic.Uint64)(unsafe.Pointer(&mem[0])), data: mem[ringHeaderSize:]}
}

// privateMemory returns zeroed bytes that are aligned for atomic access.
func privateMemory(size int) []byte {
	words := make([]uint64, (size+7)/8)
	return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), size)
}

func (r *ring) offset(position uint64) int { return int(position) & (len(r.data) - 1) }

func (r *ring) length(position uint64) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&r.data[r.offset(position)]))
}

func recordSize(bytes int) uint64 {
	return uint64(recordHeaderSize+bytes+cacheLine-1) &^ (cacheLine - 1)
}

// ringLink is a link that consists of one ring for each direction.
type ringLink struct {
	out, in    ring
	writeLimit uint64 // the position that out may reach, as last computed
	unread     []byte // the rest of the record that is being read
	nextRecord uint64 // the position of the record after it
	reported   uint64 // the position of in that the writer has been told
	bells      *doorbells
	peerBell   peerBell
	err        error // set if the ring has held a malformed record
	mapped     [][]byte
}

// space returns how many of the wanted bytes the next record can hold.
func (l *ringLink) space(wanted int) int {
	r := &l.out
	wanted = min(wanted, maxRecord-recordHeaderSize, len(r.data)/4, len(r.data)-r.offset(r.position)-recordHeaderSize)
	if r.position+recordSize(wanted) > l.writeLimit {
		l.writeLimit = r.consumed.Load() + uint64(len(r.data)) - cacheLine
		if r.position+recordSize(wanted) > l.writeLimit {
			return 0
		}
	}
	return wanted
}

// reserve returns the bytes of the next record, for which there is space.
func (l *ringLink) reserve(size int) []byte {
	r := &l.out
	*(*uint32)(unsafe.Pointer(r.length(r.position + recordSize(size)))) = 0
	return r.data[r.offset(r.position)+recordHeaderSize:][:size]
}

// publish sends the record that reserve returned.
func (l *ringLink) publish(size int) {
	r := &l.out
	r.length(r.position).Store(uint32(size))
	r.position += recordSize(size)
	l.bells.ring(&l.peerBell)
}

func (l *ringLink) Write(head, body []byte) (written int, err error) {
	if l.err != nil {
		return 0, l.err
	}
	for len(head)+len(body) > 0 {
		n := l.space(len(head) + len(body))
		if n == 0 {
			break
		}
		record := l.reserve(n)
		fromHead := copy(record, head)
		fromBody := shmem.Copy(record[fromHead:], body)
		head, body = head[fromHead:], body[fromBody:]
		l.publish(n)
		written += n
	}
	return written, nil
}

func (l *ringLink) Read(first, second []byte) (int, error) {
	record := l.Peek()
	if record == nil {
		return 0, l.err
	}
	n := copy(first, record)
	n += copy(second, record[n:])
	l.unread = record[n:]
	if len(l.unread) == 0 {
		l.Consume()
	}
	return n, nil
}

func (l *ringLink) Records() link.Records { return l }

func (l *ringLink) WriteRecord(head, body []byte) bool {
	size := len(head) + len(body)
	if l.err != nil || l.space(size) < size {
		return false
	}
	// The head comes last, since it shares the cache line that the reader polls.
	record := l.reserve(size)
	shmem.Copy(record[len(head):], body)
	copy(record, head)
	l.publish(size)
	return true
}

var errRecord = errors.New("malformed record in shared memory")

func (l *ringLink) Peek() []byte {
	if len(l.unread) == 0 {
		r := &l.in
		n := int(r.length(r.position).Load())
		if n == 0 {
			return nil
		}
		rest := r.data[r.offset(r.position)+recordHeaderSize:]
		if n > len(rest) {
			l.err = errRecord
			return nil
		}
		l.unread, l.nextRecord = rest[:n], r.position+recordSize(n)
	}
	return l.unread
}

// Consume tells the writer the new position only after each sixteenth of the ring. That is
// enough, since the writer still has the rest of the ring to write in.
func (l *ringLink) Consume() {
	r := &l.in
	l.unread, r.position = l.unread[:0], l.nextRecord
	if r.position-l.reported >= uint64(len(r.data)/16) {
		l.reported = r.position
		r.consumed.Store(r.position)
		l.bells.ring(&l.peerBell)
	}
}

func (l *ringLink) Watch(write bool) {
	l.bells.arm()
	if l.Peek() != nil || l.err != nil || write && l.space(maxRecord) > 0 {
		l.bells.poller.Ready()
	}
}

// Undelivered is 0, since what was written stays in the ring for the neighbour to read.
func (l *ringLink) Undelivered() int { return 0 }
