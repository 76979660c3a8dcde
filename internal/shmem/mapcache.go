package shmem

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxMappings bounds the mappings of neighbours' buffers that a rank keeps for reuse.
const maxMappings = 4096

// mapCache holds a rank's mappings of its neighbours' buffers. It drops a mapping that is not in use when
// the buffer has been freed or its owner is gone, when there are too many, and when mmap fails.
type mapCache struct {
	segment *Segment

	mu       sync.Mutex
	mappings map[Extent]*mapping // nil once the Segment is closed
	releases uint64              // hostHeader.releases at the latest sweep
}

type mapping struct {
	extent   Extent
	bytes    []byte
	users    int
	checked  uint64 // the entries of the owner's freeLog before this one do not concern it
	unwanted bool   // its last user drops it
}

// acquire returns the mapping of e, which stays until release.
func (c *mapCache) acquire(e Extent) (m *mapping, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m = c.mappings[e]; m == nil {
		if m, err = c.add(e); err != nil {
			return nil, err
		}
	}
	m.users++
	return m, nil
}

func (c *mapCache) add(e Extent) (*mapping, error) {
	switch owner := e.Owner(); {
	case c.mappings == nil:
		return nil, os.ErrClosed
	case owner < 0 || owner >= c.segment.locals || e.Size > allocRange(owner+1).Offset-e.Offset:
		return nil, errors.New("a neighbour's buffer lies outside the shared memory of any rank")
	case len(c.mappings) >= maxMappings:
		c.dropIdle()
	}
	b, err := c.mmapLocked(e)
	if err != nil {
		return nil, err
	}
	m := &mapping{extent: e, bytes: b, checked: c.segment.header(e.Owner()).freed.count.Load()}
	c.mappings[e] = m
	return m, nil
}

func (c *mapCache) release(held []*mapping) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range held {
		m.users--
		if c.mappings != nil && c.segment.Reclaimed(m.extent.Owner()) {
			// An access that came after Reclaim has made the kernel allocate pages again.
			_ = c.segment.giveBack(m.extent) // Reclaim reports the same error
			m.unwanted = true
		}
		if m.unwanted {
			c.drop(m)
		}
	}
	c.sweepLocked()
}

// mmap maps an extent that the caller unmaps itself. It drops mappings to make room, if it has to.
func (c *mapCache) mmap(e Extent) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mmapLocked(e)
}

func (c *mapCache) mmapLocked(e Extent) ([]byte, error) {
	c.sweepLocked()
	b, err := mmap(c.segment.file, e)
	if errors.Is(err, unix.ENOMEM) && c.dropIdle() {
		return mmap(c.segment.file, e)
	}
	return b, err
}

// sweep drops the mappings of buffers that have been freed, or whose owner is gone.
func (c *mapCache) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweepLocked()
}

func (c *mapCache) sweepLocked() {
	s := c.segment
	if len(c.mappings) == 0 || s.host().releases.Load() == c.releases {
		return
	}
	c.releases = s.host().releases.Load()
	for e, m := range c.mappings {
		freed := &s.header(e.Owner()).freed
		count := freed.count.Load()
		if freed.mayHold(e.Offset, m.checked, count) || s.gone(e.Owner()) {
			m.unwanted = true
			c.drop(m)
		}
		m.checked = count
	}
}

// dropIdle drops all mappings that are not in use, and reports whether there were any.
func (c *mapCache) dropIdle() bool {
	before := len(c.mappings)
	for _, m := range c.mappings {
		c.drop(m)
	}
	return len(c.mappings) < before
}

// drop unmaps m unless it is in use.
func (c *mapCache) drop(m *mapping) {
	if m.users == 0 {
		_ = unix.Munmap(m.bytes) // fails only for a slice that Mmap did not return
		delete(c.mappings, m.extent)
	}
}

// close drops every mapping as soon as it is not in use.
func (c *mapCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.mappings {
		m.unwanted = true
		c.drop(m)
	}
	c.mappings = nil
}
