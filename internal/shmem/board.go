package shmem

import (
	"errors"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A board is a page in common and then a desk per member. A desk is a page of flags
// and two slots, which rounds use in turn.
//
// Invariant: a member writes its slot of round n+1 only after it has seen all the posts
// of round n. Each of those was made after its author had finished reading round n-1,
// which is what that slot held. So no closing barrier is needed.
const (
	page = 4096
	line = 128 // two cache lines, since processors prefetch them in pairs

	// HeadSize is the room for a post's head, which shares a cache line with its stamp
	// and the first 32 bytes of its body.
	HeadSize = 28
	// BodyOffset is how far the body lies past the start of a page.
	BodyOffset = 32
	// MaxCause bounds the bytes that Break keeps.
	MaxCause = 1024
)

type common struct {
	sleepers atomic.Int32
	breaker  atomic.Int32 // 1 + the member that broke the board first
	departed atomic.Int32
}

type flags struct {
	touching  atomic.Uint32
	left      atomic.Uint32
	_         [line - 8]byte
	causeSize uint32
	cause     [MaxCause]byte
}

// Slot is the start of a post. Its body follows it.
type Slot struct {
	stamp atomic.Uint32
	Head  [HeadSize]byte // aligned to 4
}

// Body returns the address of the slot's body.
func (s *Slot) Body() unsafe.Pointer { return unsafe.Add(unsafe.Pointer(s), BodyOffset) }

// Board lets a group of neighbours exchange posts in rounds: each member fills its
// slot, posts it, waits for the others' posts and reads them in place.
type Board struct {
	segment  *Segment
	extent   Extent
	mem      []byte
	common   *common
	flags    []*flags
	slots    [2][]*Slot
	me       int
	round    uint32
	slotSize int
}

// The extra page of each slot makes up for BodyOffset.
func slotSpan(slotSize int) int { return page + (slotSize+page-1)/page*page }

// deskExtent returns where a member's desk lies in a board, in whole pages of the system's.
func deskExtent(member, slotSize int) Extent {
	size := wholePages(int64(page + 2*slotSpan(slotSize)))
	return Extent{wholePages(page) + int64(member)*size, size}
}

func boardSize(members, slotSize int) int64 { return deskExtent(members, slotSize).Offset }

// NewBoard reserves a board, and returns where it is. The last member to close it frees it.
func (s *Segment) NewBoard(members, slotSize int) (at int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := Extent{boardsAt + int64(s.seat)*boardsSize + s.boards, boardSize(members, slotSize)}
	if e.Size > boardsSize-s.boards {
		return 0, errors.New("this rank's range of boards is full")
	}
	s.boards += e.Size
	return e.Offset, reserve(s.file, e)
}

// Board maps the board that NewBoard reserved, or at 0 the world's.
func (s *Segment) Board(at int64, members, me, slotSize int) (*Board, error) {
	extent := Extent{at, boardSize(members, slotSize)}
	mem, err := s.mmap(extent)
	if err != nil {
		return nil, err
	}
	b := &Board{segment: s, extent: extent, mem: mem, common: (*common)(unsafe.Pointer(&mem[0])), me: me, slotSize: slotSize}
	for m := range members {
		desk := mem[deskExtent(m, slotSize).Offset:]
		b.flags = append(b.flags, (*flags)(unsafe.Pointer(&desk[0])))
		for turn := range b.slots {
			b.slots[turn] = append(b.slots[turn], (*Slot)(unsafe.Pointer(&desk[page+turn*slotSpan(slotSize)])))
		}
	}
	if members == 2 {
		b.slotSize = slotSize / 2 // the other halves are for Trade
	}
	return b, nil
}

// SlotSize returns how many bytes a body holds from its first whole cache line on.
func (b *Board) SlotSize() int { return b.slotSize }

// Trade returns, on a board of two members, SlotSize more bytes that the other has published
// in this round. The next Post hands the same bytes back. A core can write a line that it has
// just read without asking the other again, which halves the traffic between them.
func (b *Board) Trade() unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(b.slots[0][(int(b.round)+b.me+1)&1]), slotSpan(b.slotSize))
}

// Next returns the slot that the next Post publishes. It may be written once all the
// posts of this round have arrived.
func (b *Board) Next() *Slot { return b.slots[(b.round+1)&1][b.me] }

// Post starts a round by publishing the Next slot.
func (b *Board) Post() {
	b.round++
	stamp := &b.slots[b.round&1][b.me].stamp
	stamp.Store(b.round)
	if b.common.sleepers.Load() != 0 {
		wakeAll(stamp)
	}
}

// Posts returns every member's slot of this round. One may be read from when it has
// Arrived until the next Post.
func (b *Board) Posts() []*Slot { return b.slots[b.round&1] }

// Arrived reports whether a slot of Posts has been published.
func (b *Board) Arrived(s *Slot) bool { return s.stamp.Load() == b.round }

// Sleep returns when s has arrived or the board is broken, or after limit, or early.
func (b *Board) Sleep(s *Slot, limit time.Duration) {
	b.common.sleepers.Add(1)
	if stamp := s.stamp.Load(); stamp != b.round && !b.Broken() {
		sleepOn(&s.stamp, stamp, limit)
	}
	b.common.sleepers.Add(-1)
}

// Break ends the board for all members. The first cause is kept. A member calls it at
// most once, from any goroutine.
func (b *Board) Break(cause []byte) {
	mine := b.flags[b.me]
	mine.causeSize = uint32(copy(mine.cause[:], cause))
	b.common.breaker.CompareAndSwap(0, int32(b.me)+1)
	for _, slots := range b.slots {
		for _, s := range slots {
			wakeAll(&s.stamp)
		}
	}
}

// Broken reports whether any member has called Break.
func (b *Board) Broken() bool { return b.common.breaker.Load() != 0 }

// Cause returns what was passed to the first Break of a board that is Broken.
func (b *Board) Cause() []byte {
	f := b.flags[b.common.breaker.Load()-1]
	return f.cause[:min(f.causeSize, MaxCause)]
}

// BeginTouch announces that this member is about to use the others' own buffers, and
// reports false if the board is broken and it must not. So once a member has seen the
// board broken and nobody Touching, its buffers are left alone for good.
func (b *Board) BeginTouch() bool {
	b.flags[b.me].touching.Store(1)
	if b.Broken() {
		b.EndTouch()
		return false
	}
	return true
}

// EndTouch ends what BeginTouch began.
func (b *Board) EndTouch() { b.flags[b.me].touching.Store(0) }

// Touching reports whether a member is between BeginTouch and EndTouch.
func (b *Board) Touching(member int) bool { return b.flags[member].touching.Load() != 0 }

// Left reports whether a member has closed the board.
func (b *Board) Left(member int) bool { return b.flags[member].left.Load() != 0 }

// Close leaves the board, which must come before its Segment closes.
func (b *Board) Close() error {
	b.flags[b.me].left.Store(1)
	last := int(b.common.departed.Add(1)) == len(b.flags)
	if err := unix.Munmap(b.mem); err != nil || !last || b.extent.Offset == 0 {
		return err
	}
	return release(b.segment.file, b.extent)
}
