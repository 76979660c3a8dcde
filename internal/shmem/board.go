package shmem

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/limits"
)

// A board consists of one page of common state, and then a region for each member. A region
// has a page of that member's state, and two slots, which successive rounds use in turn. The
// pages for MapWords come last, and are not reserved on the world's board.
//
// Invariant: a member writes its slot of round n+1 only after all members have published
// round n. Each of them did so after it had finished reading round n-1, which is what that
// slot held. A round therefore needs no closing barrier.
const (
	page = 4096
	line = 128 // two cache lines, since processors prefetch them in pairs

	// headerSize is the size of a slot's header, which shares a cache line with its flag
	// and the first 32 bytes of its body.
	headerSize = 28
	// BodyOffset is how far the body lies past the start of a page.
	BodyOffset = 32
	// maxCause bounds the bytes that Break keeps.
	maxCause = 1024

	// BoardLease is the number under which the members' leases are open.
	BoardLease = 1

	// WorldBoardAt is where the board of all neighbours is, which Open reserves.
	WorldBoardAt = 0
	// WorldSlotSize is the size of that board's slots.
	WorldSlotSize = 256 << 10
)

type boardState struct {
	sleepers     atomic.Int32
	firstToBreak atomic.Int32 // 1 + the member that broke the board first
	_            [line - 8]byte
	holder       atomic.Int32 // 1 + the member that holds the lock, or 0
	successor    atomic.Int64 // see Successor
}

type memberState struct {
	lease     Lease // under which the member accesses the operands of the others
	left      atomic.Uint32
	core      atomic.Int32 // 1 + the core that it has last waited on, or 0
	_         [line - 8]byte
	taken     Flag // the entries of a Queue that it has read
	_         [line - 4]byte
	causeSize uint32
	cause     [maxCause]byte
	bulletin  Bulletin
}

// Slot is what a member publishes in one round. The body follows the header in memory.
type Slot struct {
	flag   Flag             // the latest round that was published in the slot
	Header [headerSize]byte // aligned to 4
}

// Body returns the address of the slot's body.
func (s *Slot) Body() unsafe.Pointer { return unsafe.Add(unsafe.Pointer(s), BodyOffset) }

// Board lets a group of neighbours exchange data in rounds: each member fills its slot,
// publishes it, waits for the slots of the others, and reads them in place.
type Board struct {
	segment  *Segment
	extent   Extent
	mem      []byte
	state    *boardState
	members  []*memberState
	slots    [2][]*Slot
	flags    [2][]*Flag // of the slots
	me       int
	round    uint32
	slotSize int
}

// The extra page of each slot makes up for BodyOffset.
func slotSpan(slotSize int) int { return page + (slotSize+page-1)/page*page }

// memberExtent returns where a member's region lies in a board, in whole system pages.
func memberExtent(member, slotSize int) Extent {
	size := wholePages(int64(page + 2*slotSpan(slotSize)))
	return Extent{wholePages(page) + int64(member)*size, size}
}

func boardSize(members, slotSize int) int64 {
	return memberExtent(members, slotSize).Offset + wholePages(int64(wordsSize(members)))
}

// NewBoard reserves a board, and returns where it is. It is freed once each member has closed it or
// has been reclaimed, and it is no longer held for reuse.
func (s *Segment) NewBoard(members, slotSize int) (at int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := Extent{boardsAt + int64(s.local)*boardsSize + s.boards, boardSize(members, slotSize)}
	if e.Size > boardsSize-s.boards {
		return 0, errors.New("this rank's range of boards is full")
	}
	s.boards += e.Size
	if err := s.reserve(e); err != nil {
		return 0, err
	}
	if err := s.createRecord(e, members); err != nil {
		return 0, errors.Join(err, s.giveBack(e))
	}
	return e.Offset, nil
}

// Board maps the board that NewBoard reserved, or the one at WorldBoardAt. If it fails, the member has left
// the board.
func (s *Segment) Board(at int64, members, me, slotSize int) (*Board, error) {
	extent := Extent{at, boardSize(members, slotSize)}
	if err := s.joinBoard(at, me); err != nil {
		return nil, err
	}
	mem, err := s.mapBoard(extent)
	if err == nil && at == WorldBoardAt && me != s.local { // Open has reserved another region, since a local rank has no segment
		if err = fill(s.file, memberExtent(me, slotSize), limits.Memory{}); err != nil {
			err = errors.Join(err, unix.Munmap(mem))
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.leaveBoard(at, me))
	}
	b := &Board{segment: s, extent: extent, mem: mem, state: (*boardState)(unsafe.Pointer(&mem[0])), me: me, slotSize: slotSize}
	for m := range members {
		region := mem[memberExtent(m, slotSize).Offset:]
		b.members = append(b.members, (*memberState)(unsafe.Pointer(&region[0])))
		for turn := range b.slots {
			slot := (*Slot)(unsafe.Pointer(&region[page+turn*slotSpan(slotSize)]))
			b.slots[turn], b.flags[turn] = append(b.slots[turn], slot), append(b.flags[turn], &slot.flag)
		}
	}
	if members == 2 {
		b.slotSize = slotSize / 2 // the other halves are for PairBuffer
	}
	b.Lease().Open(BoardLease)
	if b.Broken() {
		b.Lease().Revoke() // Open may have undone what Break did
	}
	return b, nil
}

// SlotSize returns how many bytes a body holds from its first whole cache line on.
func (b *Board) SlotSize() int { return b.slotSize }

// PairBuffer is for a board of two members, which swap two more buffers of SlotSize bytes in
// every round. It returns the buffer that the other member has published in this round, and
// that the next Publish hands back. A core can write a cache line that it has just read without
// asking the other core again, which halves the traffic between them.
func (b *Board) PairBuffer() unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(b.slots[0][(int(b.round)+b.me+1)&1]), slotSpan(b.slotSize))
}

// ProbeSize is the size of a member's Probe.
const ProbeSize = 16 << 10

// Probe returns memory of a member that is free whenever the slots of two successive rounds have short bodies, also
// on a board that has a Queue.
func (b *Board) Probe(member int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(b.slots[0][member]), page)), ProbeSize)
}

// NextSlot returns the slot that the next Publish publishes. It may be written once all
// the slots of this round have arrived.
func (b *Board) NextSlot() *Slot { return b.slots[(b.round+1)&1][b.me] }

// Publish starts a round by publishing NextSlot. It returns the members' flags, and the number that each reaches
// when its slot has arrived.
func (b *Board) Publish() (flags []*Flag, round uint32) {
	b.round++
	flags = b.flags[b.round&1]
	b.raise(flags[b.me], b.round)
	return flags, b.round
}

// Slots returns every member's slot of this round. One may be read from when it has
// arrived until the next Publish.
func (b *Board) Slots() []*Slot { return b.slots[b.round&1] }

// At returns where the board is.
func (b *Board) At() int64 { return b.extent.Offset }

// Members returns how many members the board has. Any goroutine may call it.
func (b *Board) Members() int { return len(b.members) }

// SetCore tells the others which core this member runs on.
func (b *Board) SetCore(core int) {
	if word := &b.members[b.me].core; word.Load() != int32(core)+1 {
		word.Store(int32(core) + 1)
	}
}

// Core returns what a member has passed to its latest SetCore, or -1.
func (b *Board) Core(member int) int { return int(b.members[member].core.Load()) - 1 }

// Break ends the board for all members. The first cause is kept. A member calls it at
// most once, from any goroutine.
func (b *Board) Break(cause []byte) {
	mine := b.members[b.me]
	mine.causeSize = uint32(copy(mine.cause[:], cause))
	b.state.firstToBreak.CompareAndSwap(0, int32(b.me)+1)
	for member := range b.members {
		b.Revoke(member)
	}
	for _, flags := range b.flags {
		for _, f := range flags {
			wakeAll(&f.count)
		}
	}
}

// Broken reports whether any member has called Break.
func (b *Board) Broken() bool { return b.state.firstToBreak.Load() != 0 }

// Cause returns what was passed to the first Break of a board that is Broken.
func (b *Board) Cause() []byte {
	f := b.members[b.state.firstToBreak.Load()-1]
	return f.cause[:min(f.causeSize, maxCause)]
}

// Lease returns the lease under which this member accesses the operands of the others. Its number is
// BoardLease, and it is open until the board is broken.
func (b *Board) Lease() *Lease { return &b.members[b.me].lease }

// Revoke revokes a member's lease on a board that is broken, and reports whether the member has stopped
// accessing the operands of the others. If so, it never will again.
func (b *Board) Revoke(member int) (unused bool) { return b.members[member].lease.Revoke() }

// Successor returns the word by which the members that outlive a board agree on the place of the next. It starts as 0.
// Any goroutine may use it.
func (b *Board) Successor() *atomic.Int64 { return &b.state.successor }

// Left reports whether a member has closed the board.
func (b *Board) Left(member int) bool { return b.members[member].left.Load() != 0 }

// Close leaves the board. It must be called before the Segment is closed.
func (b *Board) Close() error {
	b.members[b.me].left.Store(1)
	return errors.Join(unix.Munmap(b.mem), b.segment.leaveBoard(b.extent.Offset, b.me))
}

// Abandon is Close for a member that the others are to take for dead.
func (b *Board) Abandon() error { return unix.Munmap(b.mem) }
