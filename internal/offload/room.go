package offload

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/driver"
)

// Room names memory that a stream keeps from one operation to the next.
type Room int

// The rooms. The engine keeps its slabs for itself; the others are a borrower's.
const (
	slabRoom Room = iota
	PinnedRoom
	DeviceRoom // exportable
	rooms
)

// minRoom is small enough to pin quickly, and saves most regrowing.
const minRoom = 256 << 10

// Workspace returns size bytes of a borrowed stream's room. They are the borrower's
// until it next asks for that room, or returns the stream.
func (s *Stream) Workspace(r Room, size int) (View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.room(r, size)
}

func (s *Stream) room(r Room, size int) (View, error) {
	if size > s.held[r].size {
		kind := driver.PinnedMemory
		if r == DeviceRoom {
			kind = driver.DeviceMemory
		}
		// Growing by a quarter of a power of two at least keeps it rare, and wastes little.
		step := max(minRoom, 1<<bits.Len(uint(size))/8)
		v, err := s.device.alloc(kind, (size+step-1)/step*step)
		if err != nil {
			return View{}, err
		}
		s.counters.staging.Add(int64(v.size))
		s.stale = append(s.stale, s.held[r])
		s.held[r] = v
	}
	if len(s.stale) > 0 {
		if err := s.dropStale(); err != nil {
			return View{}, err
		}
	}
	return s.held[r].Range(0, size), nil
}

// dropStale frees outgrown rooms if the stream is idle.
func (s *Stream) dropStale() error {
	if idle, err := s.drv.Done(); !idle || err != nil {
		return err
	}
	for len(s.stale) > 0 {
		v := s.stale[0]
		s.stale = s.stale[1:]
		if err := s.giveUp(v); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) giveUp(v View) error {
	s.counters.staging.Add(-int64(v.size))
	return Free(v)
}
