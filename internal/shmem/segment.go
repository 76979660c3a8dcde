// Package shmem gives the ranks of one host shared memory.
//
// A Segment is one sparse, nameless file for each host. It holds the boards of communicators,
// a header for each rank, a range for each rank's buffers that neighbours access in place, and
// a range for the links of a transport. Pages are reserved before they are used, so running out
// of memory is an error and never a SIGBUS. Ranks are numbered by their local rank, from 0.
//
// A Segment is safe for concurrent use. A Board is used by one goroutine at a time, except
// where a method says otherwise. Mapped memory belongs to whoever asked for it.
package shmem

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/limits"
)

const (
	// These are the offsets and sizes of the ranges of the file. Only reserved pages cost anything.
	rangeSize = 1 << 42
	headersAt = rangeSize / 2
	linksAt   = 1 << 61
	boardsAt  = 1 << 62
	recordsAt = boardsAt + 1<<61
	// boardsSize is the range of the boards that one rank makes. No part is used twice.
	boardsSize = 1 << 45
)

// LinkRangeSize divides the range of MapLinks among up to eight transports.
const LinkRangeSize = (boardsAt - linksAt) / 8

// Extent is a range of a Segment, in whole pages.
type Extent struct{ Offset, Size int64 }

// allocRange returns the range that a local rank's Alloc takes from.
func allocRange(local int) Extent { return Extent{int64(local+1) * rangeSize, rangeSize} }

// Owner returns the local rank whose Alloc has returned e.
func (e Extent) Owner() int { return int(e.Offset/rangeSize) - 1 }

// Segment is one rank's handle on its host's shared memory.
type Segment struct {
	id            uint64
	file          *os.File
	liveness      *os.File // holds the lock that says this rank is alive
	headers       []byte
	local, locals int
	cache         mapCache
	cgroups       limits.Cgroups
	punchHole     func(*os.File, Extent) error

	// reclaiming keeps Reclaim and Close apart, so that Reclaim need not wait for a long Alloc.
	reclaiming sync.Mutex

	idleMu sync.Mutex
	idle   []idleBoard // the oldest first

	mu     sync.Mutex
	taken  []Extent // by offset, within this rank's range
	boards int64    // how much of its range of boards is used
	closed bool     // written with both locks held
}

var lastID atomic.Uint64

// Open takes ownership of a segment's file, joins it as one of its local ranks, and reserves
// that rank's part of the world's Board.
func Open(file *os.File, local, locals, slotSize int) (*Segment, error) {
	if err := checkFileSize(); err != nil {
		file.Close()
		return nil, err
	}
	liveness, err := holdLivenessLock(file, local)
	if err != nil {
		file.Close()
		return nil, limits.Explain(err)
	}
	s := &Segment{
		id: lastID.Add(1), file: file, liveness: liveness, local: local, locals: locals,
		cgroups: limits.OwnCgroups(), punchHole: punchHole,
	}
	s.cache = mapCache{segment: s, mappings: map[Extent]*mapping{}}
	region, err := s.reserveHere(memberExtent(local, slotSize))
	if err == nil {
		err = unix.Munmap(region)
	}
	if err == nil {
		s.headers, err = mmap(file, headersExtent(locals))
	}
	if err != nil {
		return nil, errors.Join(err, liveness.Close(), file.Close())
	}
	return s, nil
}

// ID tells the Segment from all others of this process. It is never 0.
func (s *Segment) ID() uint64 { return s.id }

// Locals returns how many local ranks there are.
func (s *Segment) Locals() int { return s.locals }

// Alive reports whether a local rank has neither closed its Segment nor died.
func (s *Segment) Alive(local int) bool {
	return local == s.local || livenessLockHeld(s.liveness, local)
}

// Alloc reserves and maps size > 0 zeroed bytes of this rank's range.
func (s *Segment) Alloc(size int) ([]byte, Extent, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, Extent{}, os.ErrClosed
	}
	if err := checkHostMemory(int64(size)); err != nil {
		return nil, Extent{}, err
	}
	start := allocRange(s.local).Offset
	e, at := Extent{start, wholePages(int64(size))}, 0
	for ; at < len(s.taken) && s.taken[at].Offset < e.Offset+e.Size; at++ {
		e.Offset = s.taken[at].Offset + s.taken[at].Size
	}
	if e.Size > start+rangeSize-e.Offset {
		return nil, Extent{}, errors.New("this rank's range of shared memory is full")
	}
	b, err := s.reserveHere(e)
	if err != nil {
		return nil, Extent{}, err
	}
	s.taken = slices.Insert(s.taken, at, e)
	return b, e, nil
}

// Free undoes Alloc. It also works after Close.
func (s *Segment) Free(b []byte, e Extent) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken = slices.DeleteFunc(s.taken, func(t Extent) bool { return t == e })
	s.zero(b, e)
	err := unix.Munmap(b)
	if !s.closed {
		s.header(s.local).freed.add(e.Offset)
		s.host().releases.Add(1)
		s.cache.sweep()
	}
	if s.closed && len(s.taken) == 0 {
		err = errors.Join(err, s.file.Close())
	}
	return err
}

// MapLinks reserves and maps a part of the range that belongs to transports. The offset is a
// multiple of the page size. Any local ranks may map the same part, and each unmaps it itself.
func (s *Segment) MapLinks(offset, size int64) ([]byte, error) {
	e := Extent{linksAt + offset, wholePages(size)}
	// The other rank may have reserved these pages already, so they are not checked against a cgroup's limit.
	if err := fill(s.file, e, limits.Memory{}); err != nil {
		return nil, err
	}
	return s.cache.mmap(e)
}

// Close tells the neighbours that this rank has left. Memory from Alloc stays valid until it is freed.
func (s *Segment) Close() error { return s.close(true) }

// Abandon is Close for a rank that the neighbours are to take for dead. They may give back its memory from Alloc.
func (s *Segment) Abandon() error { return s.close(false) }

func (s *Segment) close(inGoodOrder bool) error {
	s.reclaiming.Lock()
	defer s.reclaiming.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	err := s.dropIdleBoards()
	if inGoodOrder {
		s.header(s.local).closed.Store(1)
		s.host().releases.Add(1)
	}
	s.cache.close()
	err = errors.Join(err, s.liveness.Close(), unix.Munmap(s.headers))
	if len(s.taken) == 0 {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
