package shm

import (
	"errors"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/shmem"
)

// ringLink is a link that consists of one ring for each direction, and some blocks for both.
type ringLink struct {
	out, in ring
	blocks  blocks
	stores  ringStores

	reading       recordHeader // of the record that is being read, or 0
	first, second []byte       // what is left of that record

	paced    bool  // the last write was one of an exchange
	refilled int64 // the bytes of blocks that were read and written in one pass

	bells    *doorbells
	peerBell peerBell
	err      error // set if the ring has held a malformed record
	mapped   [][]byte
}

func (l *ringLink) Write(head, body []byte) (written int, err error) {
	if l.err != nil {
		return 0, l.err
	}
	l.paced = false
	for len(head)+len(body) > 0 {
		n := l.writeOne(head, body)
		if n == 0 {
			break
		}
		fromHead := min(n, len(head))
		head, body, written = head[fromHead:], body[n-fromHead:], written+n
	}
	return written, nil
}

// writeOne sends as much of head and then body as one record holds.
func (l *ringLink) writeOne(head, body []byte) int {
	if l.blocks.count > 0 && l.mayUseBlock(head, len(body)) {
		return l.writeInBlock(head, body, 0)
	}
	n := l.out.space(len(head) + len(body))
	if n > 0 {
		l.writeInRing(head, body, n)
	}
	return n
}

// mayUseBlock reports whether a body of a size is worth a block, and the ring has space for the rest of its record.
func (l *ringLink) mayUseBlock(head []byte, size int) bool {
	return size >= blockFrom && l.out.space(len(head)+1) > len(head)
}

// writeInBlock sends head in the ring, and as much of body as fits in the block that was read last. Its
// first bytes may be in that block already.
func (l *ringLink) writeInBlock(head, body []byte, already int) int {
	record := l.out.reserve(len(head))
	index, block := l.blocks.take()
	n := already + shmem.Refill(block[already:], body[already:])
	copy(record, head)
	l.out.publish(headerOf(len(head), n, index))
	l.bells.ring(&l.peerBell)
	return len(head) + n
}

// writeInRing sends the first size bytes of head and body. The head is copied last, since it shares the cache
// line that the reader polls.
func (l *ringLink) writeInRing(head, body []byte, size int) {
	record := l.out.reserve(size)
	l.stores.copy(record[min(len(head), size):], body)
	copy(record, head)
	l.out.publish(headerOf(size, 0, 0))
	l.bells.ring(&l.peerBell)
}

// Read reads from only one part of a record, so that a body in a block can go straight to its place.
func (l *ringLink) Read(first, second []byte) (int, error) {
	part, _ := l.Peek()
	if len(part) == 0 {
		return 0, l.err
	}
	n := copy(first, part)
	n += copy(second, part[n:])
	l.Discard(n)
	return n, nil
}

func (l *ringLink) Records() link.Records { return l }

func (l *ringLink) WriteRecord(head, body []byte) bool {
	switch size := len(head) + len(body); {
	case l.err != nil:
		return false
	case l.blocks.count > 0 && len(body) <= l.blocks.size && l.mayUseBlock(head, len(body)):
		l.writeInBlock(head, body, 0)
	case l.out.space(size) == size:
		l.writeInRing(head, body, size)
	default:
		return false
	}
	return true
}

func (l *ringLink) FillRecord(head []byte, size int, fill func(body []byte)) bool {
	var record []byte
	var header recordHeader
	switch whole := len(head) + size; {
	case l.err != nil:
		return false
	case l.blocks.count > 0 && size <= l.blocks.size && l.mayUseBlock(head, size):
		index, block := l.blocks.take()
		record, header = l.out.reserve(len(head)), headerOf(len(head), size, index)
		fill(block[:size])
	case l.out.space(whole) == whole:
		record, header = l.out.reserve(whole), headerOf(whole, 0, 0)
		fill(record[len(head):])
	default:
		return false
	}
	copy(record, head)
	l.out.publish(header)
	l.bells.ring(&l.peerBell)
	return true
}

func (l *ringLink) Peek() (first, second []byte) {
	if l.reading == 0 {
		if h := l.in.next(); h != 0 {
			l.beginRecord(h)
		}
	}
	return l.first, l.second
}

var errRecord = errors.New("malformed record in shared memory")

func (l *ringLink) beginRecord(h recordHeader) {
	inRing, inBlock := l.in.rest(), l.blocks.fromPeer(h.block())
	switch {
	case h.inRing() > len(inRing) || h.inBlock() > len(inBlock) || h.inRing()+h.inBlock() == 0:
		l.err = errRecord
	case h.inRing() == 0:
		l.reading, l.first = h, inBlock[:h.inBlock()]
	default:
		l.reading, l.first, l.second = h, inRing[:h.inRing()], inBlock[:h.inBlock()]
	}
}

func (l *ringLink) Discard(n int) {
	switch {
	case n < len(l.first):
		l.first = l.first[n:]
	case n < len(l.first)+len(l.second):
		l.first, l.second = l.second[n-len(l.first):], nil
	default:
		if l.endRecord() {
			l.in.reader.hadAllBlocks.Store(l.blocks.received)
			l.bells.ring(&l.peerBell)
		}
	}
}

// endRecord passes the record that has been read, and reports whether that has brought the last of the blocks.
func (l *ringLink) endRecord() (ownsAll bool) {
	h := l.reading
	l.reading, l.first, l.second = 0, l.first[:0], l.second[:0]
	if l.in.consume(h) {
		l.bells.ring(&l.peerBell)
	}
	return h.inBlock() > 0 && l.blocks.keep(h.block())
}

func (l *ringLink) Watch(write bool) {
	l.bells.arm()
	first, _ := l.Peek()
	write = write && (!l.paced || !l.awaitsBlock())
	if len(first) > 0 || l.err != nil || write && l.out.space(maxRecord) > 0 {
		l.bells.poller.Ready()
	}
}

// Undelivered is 0, since what was written stays in shared memory for the neighbour to read.
func (l *ringLink) Undelivered() int { return 0 }
