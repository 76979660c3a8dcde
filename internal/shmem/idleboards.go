package shmem

import (
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Reserving, mapping and freeing a board take far longer than the rest of making and closing a communicator. So the
// members keep their mappings of a few boards that they have left, and the rank that has reserved one may use it again.

// maxIdleBoards bounds the boards that a rank keeps after it has left them.
const maxIdleBoards = 4

// idleBoard is a board that this rank has left, and still maps.
//
// Invariant: if it is held, the record names this rank as the holder of member 0, so that nobody frees it. Otherwise it
// may have been freed, and its mapping is accessed only once its place has been announced again.
type idleBoard struct {
	*Board
	held bool
}

// CloseForReuse is Close for a board that is not broken, and has had neither a Queue nor a call of MapWords. With hold, the
// caller is member 0, has reserved the board, and will not call FreeBoard. ReuseBoard may then return it.
func (b *Board) CloseForReuse(hold bool) (err error) {
	b.members[b.me].left.Store(1)
	if !hold {
		err = b.segment.leaveBoard(b.extent.Offset, b.me)
	}
	return errors.Join(err, b.segment.keepIdle(idleBoard{b, hold}))
}

func (s *Segment) keepIdle(b idleBoard) (err error) {
	s.idleMu.Lock()
	defer s.idleMu.Unlock()
	if len(s.idle) == maxIdleBoards {
		err = s.idle[0].drop()
		s.idle = slices.Delete(s.idle, 0, 1)
	}
	s.idle = append(s.idle, b)
	return err
}

func (b idleBoard) drop() error {
	err := unix.Munmap(b.mem)
	if b.held {
		err = errors.Join(err, b.segment.leaveBoard(b.extent.Offset, 0))
	}
	return err
}

// dropIdleBoards gives up the boards that CloseForReuse has kept.
func (s *Segment) dropIdleBoards() (err error) {
	s.idleMu.Lock()
	defer s.idleMu.Unlock()
	for _, b := range s.idle {
		err = errors.Join(err, b.drop())
	}
	s.idle = nil
	return err
}

// ReuseBoard is NewBoard without the cost, if this rank holds such a board that all other members have left. The bodies
// of its slots are not zeros.
func (s *Segment) ReuseBoard(members, slotSize int) (at int64, ok bool) {
	s.idleMu.Lock()
	defer s.idleMu.Unlock()
	for i, b := range slices.Backward(s.idle) {
		if b.held && len(b.members) == members && b.extent.Size == boardSize(members, slotSize) && s.othersHaveLeft(b.extent.Offset, members) {
			b.reset()
			s.idle[i].held = false
			return b.extent.Offset, true
		}
	}
	return 0, false
}

// reset gives a board that nobody uses the state of a new one.
func (b *Board) reset() {
	zero := func(p unsafe.Pointer, size uintptr) { clear(unsafe.Slice((*byte)(p), size)) }
	zero(unsafe.Pointer(b.state), unsafe.Sizeof(*b.state))
	for member, state := range b.members {
		zero(unsafe.Pointer(state), unsafe.Sizeof(*state))
		for _, flags := range b.flags {
			flags[member].count.Store(0)
		}
	}
}

// mapBoard returns a mapping of a board, which the caller owns.
func (s *Segment) mapBoard(e Extent) ([]byte, error) {
	if mem := s.takeIdle(e); mem != nil {
		return mem, nil
	}
	return s.cache.mmap(e)
}

func (s *Segment) takeIdle(e Extent) (mem []byte) {
	s.idleMu.Lock()
	defer s.idleMu.Unlock()
	if i := slices.IndexFunc(s.idle, func(b idleBoard) bool { return b.extent == e }); i >= 0 {
		mem = s.idle[i].mem
		s.idle = slices.Delete(s.idle, i, i+1)
	}
	return mem
}
