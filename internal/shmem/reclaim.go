package shmem

import (
	"errors"
	"os"
)

// The states of a rank that has died.
const (
	reclaimBegun = 1 + iota
	reclaimDone
)

// Reclaim gives back the memory of a local rank that has died: all that it had from Alloc, and the
// boards that only it kept in use. It does nothing if the rank is alive or has closed its Segment. Any
// ranks may call it, at once or again, and each call returns after the memory has been given back.
func (s *Segment) Reclaim(local int) error {
	s.reclaiming.Lock()
	defer s.reclaiming.Unlock()
	if s.closed {
		return os.ErrClosed
	}
	state := &s.header(local).reclaim
	// Close sets its flag before it drops the lock that Alive tests.
	if state.Load() == reclaimDone || s.Alive(local) || s.Closed(local) {
		return nil
	}
	state.CompareAndSwap(0, reclaimBegun)
	s.host().releases.Add(1)
	s.cache.sweep()
	err := s.punchHole(s.file, allocRange(local))
	if err == nil {
		err = s.freeUnusedBoards()
	}
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	state.Store(reclaimDone)
	return nil
}

// Reclaimed reports whether any rank has begun to Reclaim the memory of a local rank. That memory then
// reads as zeros, so what was read from it is valid only if Reclaimed is false afterwards.
func (s *Segment) Reclaimed(local int) bool { return s.header(local).reclaim.Load() != 0 }

// gone reports whether a local rank has closed its Segment, or is known to have died.
func (s *Segment) gone(local int) bool { return s.Closed(local) || s.Reclaimed(local) }
