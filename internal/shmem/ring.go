package shmem

import (
	"errors"
	"io"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A ring is a page that holds how far its reader has got, and then records. A record
// starts on a cache line with its length, so that a short one reaches the reader in the
// very line that it polls.
//
// Invariant: before a writer publishes a length it zeroes the place of the next one. So
// what the reader finds there is never left over from an earlier lap.
const (
	cacheLine  = 64
	recordHead = 8
	// maxRecord is small enough that the reader copies while the writer still does.
	maxRecord = 16 << 10

	minRing, maxRing = 16 << 10, 256 << 10
	// ringsOfAll bounds the rings to one rank, taken together.
	ringsOfAll = 8 << 20
)

type ring struct {
	consumed *atomic.Uint64
	data     []byte // a power of two long
	at       uint64 // where this end has got to
}

func newRing(mem []byte) ring {
	return ring{consumed: (*atomic.Uint64)(unsafe.Pointer(&mem[0])), data: mem[page:]}
}

func (r *ring) offset(at uint64) int { return int(at) & (len(r.data) - 1) }

func (r *ring) length(at uint64) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&r.data[r.offset(at)]))
}

func recordSize(bytes int) uint64 { return uint64(recordHead+bytes+cacheLine-1) &^ (cacheLine - 1) }

// Pipe is a stream of bytes to and from one neighbour. Nothing in it waits.
type Pipe struct {
	out, in ring
	limit   uint64 // how far out may go, as last seen
	unread  []byte // the rest of the record that is being read
	next    uint64 // where the one after it starts
	told    uint64 // how far the writer knows in to be read
	peer    *Bell
	ended   error
	mapped  [][]byte
}

// NewLoop returns a pipe in private memory, from which comes what is written to it.
func NewLoop(bell *Bell) *Pipe {
	words := make([]uint64, (page+maxRing)/8)
	r := newRing(unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 8*len(words)))
	return &Pipe{out: r, in: r, peer: bell}
}

// Pipe maps this rank's pipe with another seat, reserving it if that one has not yet.
func (s *Segment) Pipe(seat int) (*Pipe, error) {
	size := int64(maxRing)
	for size > minRing && size*int64(s.seats-1) > ringsOfAll {
		size /= 2
	}
	p := &Pipe{peer: s.Bell(seat)}
	for _, index := range [...]int{s.seat*s.seats + seat, seat*s.seats + s.seat} {
		e := Extent{pipesAt + int64(index)*2*maxRing, wholePages(page + size)}
		err := fill(s.file, e)
		var mem []byte
		if err == nil {
			mem, err = s.mmap(e)
		}
		if err != nil {
			return nil, errors.Join(err, p.Close(time.Time{}))
		}
		p.mapped = append(p.mapped, mem)
	}
	p.out, p.in = newRing(p.mapped[0][:page+size]), newRing(p.mapped[1][:page+size])
	s.knock(seat)
	return p, nil
}

// room returns how many bytes the next record can hold.
func (p *Pipe) room(wanted int) int {
	r := &p.out
	wanted = min(wanted, maxRecord-recordHead, len(r.data)/4, len(r.data)-r.offset(r.at)-recordHead)
	if r.at+recordSize(wanted) > p.limit {
		p.limit = r.consumed.Load() + uint64(len(r.data)) - cacheLine
		if r.at+recordSize(wanted) > p.limit {
			return 0
		}
	}
	return wanted
}

// Reserve returns the next record for Publish, or nil unless one can be this long now.
func (p *Pipe) Reserve(size int) []byte {
	if p.ended != nil || p.room(size) < size {
		return nil
	}
	return p.begin(size)
}

func (p *Pipe) begin(size int) []byte {
	r := &p.out
	*(*uint32)(unsafe.Pointer(r.length(r.at + recordSize(size)))) = 0
	return r.data[r.offset(r.at)+recordHead:][:size]
}

// Publish sends the record that Reserve returned.
func (p *Pipe) Publish(size int) {
	r := &p.out
	r.length(r.at).Store(uint32(size))
	r.at += recordSize(size)
	p.peer.Ring()
}

// Write sends what there is room for of head and then body.
func (p *Pipe) Write(head, body []byte) (written int, err error) {
	if p.ended != nil {
		return 0, p.ended
	}
	for len(head)+len(body) > 0 {
		n := p.room(len(head) + len(body))
		if n == 0 {
			break
		}
		record := p.begin(n)
		fromHead := copy(record, head)
		head, body = head[fromHead:], body[Write(record[fromHead:], body):]
		p.Publish(n)
		written += n
	}
	return written, nil
}

// Peek returns what is unread of the oldest record, or nil. Consume drops that.
func (p *Pipe) Peek() []byte {
	if r := &p.in; len(p.unread) == 0 {
		n := int(r.length(r.at).Load())
		if n == 0 {
			return nil
		}
		rest := r.data[r.offset(r.at)+recordHead:]
		if n > len(rest) {
			p.ended = errRecord
			return nil
		}
		p.unread, p.next = rest[:n], r.at+recordSize(n)
	}
	return p.unread
}

var errRecord = errors.New("malformed record in shared memory")

// Consume drops what Peek returned. The writer hears of that only now and then, which is
// enough: it has most of the ring besides.
func (p *Pipe) Consume() {
	r := &p.in
	p.unread, r.at = p.unread[:0], p.next
	if r.at-p.told >= uint64(len(r.data)/16) {
		p.told = r.at
		r.consumed.Store(r.at)
		p.peer.Ring()
	}
}

// Read fills first and then second from the oldest record.
func (p *Pipe) Read(first, second []byte) (int, error) {
	record := p.Peek()
	if record == nil {
		return 0, p.ended
	}
	n := copy(first, record)
	n += copy(second, record[n:])
	if p.unread = record[n:]; n == len(record) {
		p.Consume()
	}
	return n, nil
}

// Ready reports whether a Read, or if asked a Write, would get anywhere.
func (p *Pipe) Ready(write bool) bool {
	return p.ended != nil || len(p.unread) > 0 || p.in.length(p.in.at).Load() != 0 || write && p.room(maxRecord) > 0
}

// End says that the neighbour is gone. Read returns io.EOF after all that it wrote.
func (p *Pipe) End() { p.ended = io.EOF }

// Close unmaps the pipe. What was written stays for the neighbour to read.
func (p *Pipe) Close(time.Time) (err error) {
	for _, mem := range p.mapped {
		err = errors.Join(err, unix.Munmap(mem))
	}
	return err
}
