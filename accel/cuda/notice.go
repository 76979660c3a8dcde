package cuda

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// noticeSlots is NoticeSlots of kernels/src/move.cu. Further streams send no notices.
	noticeSlots = 64
	// maxNoticeBlocks is the largest grid that sends a notice. Each block has to count itself, which in a
	// larger one costs more than the notice saves.
	maxNoticeBlocks = 2048
	cacheLine       = 64
)

// notice is Notice of kernels/src/move.cu.
type notice struct {
	word        driver.Addr
	value, slot uint32
}

// notices holds the words of pinned memory in which move kernels tell the host that they are done. The driver
// knows that only some microseconds later.
//
// Invariant: a slot belongs to one stream, until that has closed and its last notice has arrived.
type notices struct {
	memory driver.Allocation // a cache line for each slot; the GPU writes its first word
	mu     sync.Mutex
	slots  [noticeSlots]noticeSlot
}

type noticeSlot struct {
	latest notice // that a kernel has been asked for
	word   *atomic.Uint32
	taken  bool // under the lock of notices
}

func (n *notices) init(memory driver.Allocation) {
	n.memory = memory
	for i := range n.slots {
		s := &n.slots[i]
		s.latest = notice{word: memory.Addr + driver.Addr(i*cacheLine), slot: uint32(i)}
		s.word = (*atomic.Uint32)(unsafe.Add(memory.Host, i*cacheLine))
		s.word.Store(0)
	}
}

func (s *noticeSlot) arrived() bool { return s.word.Load() == s.latest.value }

// take returns a slot, or nil if all are in use.
func (n *notices) take() *noticeSlot {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i := range n.slots {
		if s := &n.slots[i]; !s.taken && s.arrived() {
			s.taken = true
			return s
		}
	}
	return nil
}

func (n *notices) give(s *noticeSlot) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s.taken = false
}

// nextNotice returns the notice for a move with this grid, which is zero if it is to send none. The caller
// holds s.moving.
func (s *stream) nextNotice(g grid) notice {
	if g.blocks()*uint64(g.rows) > maxNoticeBlocks {
		return notice{}
	}
	if s.slot == nil {
		s.slot = s.device.notices.take()
	}
	if s.slot == nil {
		return notice{}
	}
	next := s.slot.latest
	next.value++
	return next
}

func (s *stream) Notice() (expected, arrived bool) {
	s.moving.Lock()
	defer s.moving.Unlock()
	return s.expectsNotice, s.expectsNotice && s.slot.arrived()
}

func (s *stream) releaseSlot() {
	s.moving.Lock()
	defer s.moving.Unlock()
	if s.slot != nil {
		s.device.notices.give(s.slot)
	}
	s.slot, s.expectsNotice = nil, false
}
