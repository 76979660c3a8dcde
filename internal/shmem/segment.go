// Package shmem gives the ranks of one host memory in common.
//
// A Segment is one sparse, nameless file per host. It holds the world's Board, a lobby, a
// range per rank for buffers that neighbours read in place, a Pipe per pair of ranks, and
// the boards of other groups. Pages are reserved before use, so running out is an error
// and never a SIGBUS.
//
// A Segment is safe for concurrent use. A Board or a Pipe is used by one goroutine at a
// time, except where a method says otherwise.
package shmem

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/numa"
)

const (
	// Where things lie in the file. Only reserved pages cost anything.
	rangeSize = 1 << 42
	lobbyAt   = rangeSize / 2
	pipesAt   = 1 << 61
	boardsAt  = 1 << 62
	// boardsSize is the range of the boards that one rank makes. No part is used twice.
	boardsSize = 1 << 45

	// maxWindows bounds the mappings of neighbours' buffers that are kept for reuse.
	maxWindows = 1024
)

// Extent is a range of a Segment, in whole pages.
type Extent struct{ Offset, Size int64 }

// Segment is one rank's hold on its host's shared memory.
type Segment struct {
	file        *os.File
	life        *os.File // holds the lock that says this rank is alive
	lobby       []byte
	seat, seats int

	mu     sync.Mutex
	taken  []Extent // by offset, within this rank's range
	boards int64    // how much of its range of boards is used
	closed bool
}

// Open takes ownership of a segment's file, sits down at one of its seats, and reserves that
// seat's part of the world's Board.
func Open(file *os.File, seat, seats, slotSize int) (*Segment, error) {
	life, err := holdSeat(file, seat)
	if err != nil {
		file.Close()
		return nil, err
	}
	s := &Segment{file: file, life: life, seat: seat, seats: seats}
	desk, err := s.reserveHere(deskExtent(seat, slotSize))
	if err == nil {
		err = unix.Munmap(desk)
	}
	if err == nil {
		s.lobby, err = s.mmap(lobbyExtent(seats))
	}
	if err != nil {
		return nil, errors.Join(err, life.Close(), file.Close())
	}
	return s, nil
}

// Alive reports whether the rank at a seat has neither closed its Segment nor died.
func (s *Segment) Alive(seat int) bool { return seat == s.seat || seatHeld(s.life, seat) }

// Alloc reserves and maps size > 0 zeroed bytes of this rank's range.
func (s *Segment) Alloc(size int) ([]byte, Extent, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, Extent{}, os.ErrClosed
	}
	if err := checkRoom(int64(size)); err != nil {
		return nil, Extent{}, err
	}
	start := int64(s.seat+1) * rangeSize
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

// Close leaves the seat. Memory from Alloc stays valid until it is freed.
func (s *Segment) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	s.doorway(s.seat).closed.Store(1)
	err := errors.Join(s.life.Close(), unix.Munmap(s.lobby))
	if len(s.taken) == 0 {
		err = errors.Join(err, s.file.Close())
	}
	return err
}

// reserve is fill for an extent that nobody else uses yet, and leaves nothing if it fails.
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

func wholePages(size int64) int64 {
	page := int64(os.Getpagesize())
	return (size + page - 1) / page * page
}

// Windows maps neighbours' buffers on demand. A window shows whatever is at its place
// in the file, so it is never stale, and it keeps no freed page alive.
// One goroutine at a time may use it.
type Windows struct {
	segment *Segment
	mapped  map[Extent][]byte
}

// NewWindows returns an empty set of windows on s.
func (s *Segment) NewWindows() *Windows {
	return &Windows{segment: s, mapped: map[Extent][]byte{}}
}

// Map returns the bytes of e, which stay mapped until Trim or Close.
func (w *Windows) Map(e Extent) ([]byte, error) {
	if b, ok := w.mapped[e]; ok {
		return b, nil
	}
	b, err := w.segment.mmap(e)
	if err == nil {
		w.mapped[e] = b
	}
	return b, err
}

// Trim unmaps everything if there are too many windows.
func (w *Windows) Trim() {
	if len(w.mapped) > maxWindows {
		w.Close()
	}
}

// Close unmaps everything.
func (w *Windows) Close() {
	for _, b := range w.mapped {
		_ = unix.Munmap(b) // fails only for a slice that Mmap did not return
	}
	clear(w.mapped)
}
