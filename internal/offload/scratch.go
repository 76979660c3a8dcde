package offload

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// ScratchKind names memory that a stream keeps from one operation to the next.
type ScratchKind int

// The rooms. The engine keeps its slabs for itself; the others are a borrower's.
const (
	slabRoom ScratchKind = iota
	PinnedScratch
	DeviceScratch // exportable
	rooms
)

// minScratch is small enough to pin quickly, and saves most regrowing.
const minScratch = 256 << 10

// Scratch returns size bytes of a borrowed stream's room. They are the borrower's
// until it next asks for that room, or returns the stream.
func (s *Stream) Scratch(r ScratchKind, size int) (View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.room(r, size)
}

func (s *Stream) room(r ScratchKind, size int) (View, error) {
	if size > s.held[r].size {
		kind := driver.PinnedMemory
		if r == DeviceScratch {
			kind = driver.DeviceMemory
		}
		// What is outgrown stays until the stream closes: releasing it may wait for all the
		// device's streams, and one of them may be waiting for the borrower.
		step := max(minScratch, 1<<bits.Len(uint(size))/8)
		v, err := s.device.alloc(kind, max((size+step-1)/step*step, 2*s.held[r].size))
		if err != nil {
			return View{}, err
		}
		s.counters.staging.Add(int64(v.size))
		s.outgrown, s.held[r] = append(s.outgrown, s.held[r]), v
	}
	return s.held[r].Range(0, size), nil
}

func (s *Stream) freeStaging(v View) error {
	s.counters.staging.Add(-int64(v.size))
	return Free(v)
}
