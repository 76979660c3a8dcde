package shmem

import "unsafe"

const (
	// MaxQueued is the longest body of an entry of a Queue.
	MaxQueued = 16 << 10
	// queueSize is the memory of one member's entries. They follow the first page of its second slot.
	queueSize = 64 << 10
	// prefetchAhead is how many entries ahead a member asks for the cache lines that it will need.
	prefetchAhead = 4
)

// Queue lets some members of a board pass bodies of one size to the others, without waiting until those have been
// read. Each writer has a ring of entries, and all members go through the rings in the same order.
//
// Invariant: the board is not the world's and has never been used before, and no slot has had a body of more than
// half a page. So the rings start as zeros. A writer reuses an entry only after its readers have announced that they
// are past it. They do so at least once in every ring, so a writer never waits for a reader that has nothing to read.
type Queue struct {
	board          *Board
	stride, bodyAt int
	depth, index   int    // the entries of a ring, and the place of the present one
	number         uint32 // of the present entry, from 1
	unannounced    int    // the entries that this member has read since it last said so
}

// NewQueue returns this member's end of the board's one queue. size is at most MaxQueued.
func (b *Board) NewQueue(size int) *Queue {
	q := &Queue{board: b, bodyAt: 16, number: 1}
	if size > line-q.bodyAt {
		q.bodyAt = line
	}
	q.stride = (q.bodyAt + size + line - 1) / line * line
	q.depth = queueSize / q.stride
	return q
}

func (q *Queue) entry(member, index int) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(q.board.slots[1][member]), page+index*q.stride)
}

func (q *Queue) entryAhead(member int) unsafe.Pointer {
	index := q.index + min(prefetchAhead, q.depth/2)
	if index >= q.depth {
		index -= q.depth
	}
	return q.entry(member, index)
}

// Number returns that of the present entry.
func (q *Queue) Number() uint32 { return q.number }

// Depth returns how many entries a ring has.
func (q *Queue) Depth() int { return q.depth }

// Body returns that of a writer's present entry.
func (q *Queue) Body(writer int) unsafe.Pointer {
	return unsafe.Add(q.entry(writer, q.index), q.bodyAt)
}

// Written returns the flag that reaches Number when a writer's present entry may be read.
func (q *Queue) Written(writer int) *Flag { return (*Flag)(q.entry(writer, q.index)) }

// Taken returns the flag that reaches the number of an entry when a reader is past it, or somewhat later.
func (q *Queue) Taken(reader int) *Flag { return &q.board.members[reader].taken }

// Publish publishes this member's present entry, and goes on to the next.
func (q *Queue) Publish() {
	me := q.board.me
	q.board.raise(q.Written(me), q.number)
	PrefetchToWrite(q.entryAhead(me))
	q.advance()
}

// Release ends this member's reading of the present entries, and goes on to the next.
func (q *Queue) Release() {
	q.unannounced++
	if q.unannounced >= q.depth/4 {
		q.board.raise(q.Taken(q.board.me), q.number)
		q.unannounced = 0
	}
	q.advance()
}

func (q *Queue) advance() {
	q.number++
	q.index++
	if q.index == q.depth {
		q.index = 0
	}
}
