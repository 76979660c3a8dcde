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
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/numa"
)

const (
	// These are the offsets and sizes of the ranges of the file. Only reserved pages cost anything.
	rangeSize = 1 << 42
	headersAt = rangeSize / 2
	linksAt   = 1 << 61
	boardsAt  = 1 << 62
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

	mu     sync.Mutex
	taken  []Extent // by offset, within this rank's range
	boards int64    // how much of its range of boards is used
	closed bool
}

var lastID atomic.Uint64

// Open takes ownership of a segment's file, joins it as one of its local ranks, and reserves
// that rank's part of the world's Board.
func Open(file *os.File, local, locals, slotSize int) (*Segment, error) {
	liveness, err := holdLivenessLock(file, local)
	if err != nil {
		file.Close()
		return nil, err
	}
	s := &Segment{id: lastID.Add(1), file: file, liveness: liveness, local: local, locals: locals}
	region, err := s.reserveHere(memberExtent(local, slotSize))
	if err == nil {
		err = unix.Munmap(region)
	}
	if err == nil {
		s.headers, err = s.mmap(headersExtent(locals))
	}
	if err != nil {
		return nil, errors.Join(err, liveness.Close(), file.Close())
	}
	return s, nil
}

// ID tells the Segment from all others of this process. It is never 0.
func (s *Segment) ID() uint64 { return s.id }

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
	err := errors.Join(unix.Munmap(b), release(s.file, e))
	if s.closed && len(s.taken) == 0 {
		err = errors.Join(err, s.file.Close())
	}
	return err
}

// MapLinks reserves and maps a part of the range that belongs to transports. The offset is a
// multiple of the page size. Any local ranks may map the same part, and each unmaps it itself.
func (s *Segment) MapLinks(offset, size int64) ([]byte, error) {
	e := Extent{linksAt + offset, wholePages(size)}
	if err := fill(s.file, e); err != nil {
		return nil, err
	}
	return s.mmap(e)
}

// Close tells the neighbours that this rank has left. Memory from Alloc stays valid until it is freed.
func (s *Segment) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	s.header(s.local).closed.Store(1)
	err := errors.Join(s.liveness.Close(), unix.Munmap(s.headers))
	if len(s.taken) == 0 {
		err = errors.Join(err, s.file.Close())
	}
	return err
}

// reserve backs an extent that nobody else uses yet with pages. If that fails, it gives back
// the pages that it had got.
func reserve(file *os.File, e Extent) error {
	err := fill(file, e)
	if err != nil {
		_ = release(file, e) // the first error is the one to report
	}
	return err
}

// reserveHere reserves and maps an extent of this rank's own, near its processor if it can.
func (s *Segment) reserveHere(e Extent) ([]byte, error) {
	b, err := s.mmap(e)
	if err != nil {
		return nil, err
	}
	numa.PreferHere(b)
	if err := reserve(s.file, e); err != nil {
		return nil, errors.Join(err, unix.Munmap(b))
	}
	return b, nil
}

func (s *Segment) mmap(e Extent) ([]byte, error) {
	b, err := unix.Mmap(int(s.file.Fd()), e.Offset, int(e.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes of shared memory: %w", e.Size, err)
	}
	return b, nil
}

// punch gives back the pages of e, which then reads as zeros.
func (s *Segment) punch(e Extent) error { return release(s.file, e) }

func wholePages(size int64) int64 {
	page := int64(os.Getpagesize())
	return (size + page - 1) / page * page
}
