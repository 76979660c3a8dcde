package emu

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/fifo"
)

// An address is a tag, a slot and an offset. The tag makes it an address that no host
// maps. Each allocation has a slot to itself, so running off one never lands in another.
const (
	addrTag    = 0xe880 << 48
	offsetBits = 36
	slotSize   = 1 << offsetBits
	maxSlots   = 1 << 22

	// quarantine is how many freed slots wait before one is used again. The wait exposes stale
	// pointers, and the reuse exposes caches that identify an allocation by its address.
	quarantine = 64
)

// An allocation is a range of memory that was allocated, pinned or imported as a whole.
type allocation struct {
	driver.Allocation
	device   *device
	home     int    // the index of the device that has the memory, which differs for an import from a peer
	bytes    []byte // Size bytes; touch them only inside withAccess, while the allocation is live
	readOnly bool
	freed    atomic.Bool

	mapping *mapping      // Allocated, Unshared, or Imported from another process
	owner   *allocation   // Imported from this process
	handle  driver.Handle // once it has been exported
}

// addressSpace holds the allocations of every device of the process.
type addressSpace struct {
	mu          sync.RWMutex
	slots       []*allocation   // a freed allocation stays until its slot is reused, for the error message
	quarantined fifo.Queue[int] // freed slots, oldest first
	free        []int
}

var space addressSpace

func slotOf(addr driver.Addr) uint64 { return uint64(addr-addrTag) >> offsetBits }

// add gives b an address that is aligned as its bytes are, and never to more than 256.
func (s *addressSpace) add(b *allocation) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.Origin == driver.Pinned {
		for _, other := range s.slots {
			if other.Host != nil && !other.freed.Load() && overlap(b.bytes, other.bytes) {
				return fmt.Errorf("%d bytes at %p overlap %d at %p: %w", b.Size, b.Host, other.Size, other.Host, errPinned)
			}
		}
	}
	slot := len(s.slots)
	switch n := len(s.free); {
	case n > 0:
		slot, s.free = s.free[n-1], s.free[:n-1]
	case slot == maxSlots:
		return fmt.Errorf("%d allocations are live: %w", slot, driver.ErrOutOfMemory)
	default:
		s.slots = append(s.slots, nil)
	}
	b.Addr = addrTag + driver.Addr(slot)<<offsetBits + 256 + driver.Addr(start(b.bytes)%256)
	s.slots[slot] = b
	return nil
}

// remove marks b as freed, and reports whether this call was the one to do so.
func (s *addressSpace) remove(b *allocation) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.freed.Swap(true) {
		return false
	}
	if b.Origin == driver.Pinned { // what stays in the slot must not keep Go memory alive
		tombstone := &allocation{Allocation: driver.Allocation{Addr: b.Addr, Size: b.Size}, device: b.device}
		tombstone.freed.Store(true)
		s.slots[slotOf(b.Addr)] = tombstone
	}
	s.quarantined.Push(int(slotOf(b.Addr)))
	if s.quarantined.Len() > quarantine {
		oldest, _ := s.quarantined.Pop()
		s.free = append(s.free, oldest)
	}
	return true
}

// inSlot returns the latest allocation, live or not, in the slot of addr.
func (s *addressSpace) inSlot(addr driver.Addr) *allocation {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if slot := slotOf(addr); slot < uint64(len(s.slots)) {
		return s.slots[slot]
	}
	return nil
}

// find returns the allocation that b describes, unless it is freed.
func (s *addressSpace) find(b driver.Allocation) (*allocation, error) {
	found := s.inSlot(b.Addr)
	if found == nil || found.Allocation != b || found.freed.Load() {
		return nil, fmt.Errorf("%d bytes at %#x are not a live allocation: %w", b.Size, b.Addr, errInvalid)
	}
	return found, nil
}

// allocationsOf returns what d has made and not yet freed.
func (s *addressSpace) allocationsOf(d *device) []*allocation {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var blocks []*allocation
	for _, b := range s.slots {
		if b.device == d && !b.freed.Load() {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// holds reports whether size >= 0 bytes at addr lie within b.
func (b *allocation) holds(addr driver.Addr, size int) bool {
	return addr >= b.Addr && size <= b.Size && addr-b.Addr <= driver.Addr(b.Size-size)
}
