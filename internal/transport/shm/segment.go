// Package shm gives the ranks of one host memory in common.
//
// A Segment is one sparse, nameless file per host. It opens with the world's Board,
// and each rank has a range of its own beyond that for buffers that neighbours read in
// place. Pages are reserved before use, so running out is an error and never a SIGBUS.
//
// A Segment is safe for concurrent use. A Board is used by one goroutine at a time,
// except where a method says otherwise.
package shm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// rangeSize is the length of each range of the file. Only reserved pages cost anything.
	rangeSize = 1 << 42
	// maxWindows bounds the mappings of neighbours' buffers that are kept for reuse.
	maxWindows = 1024
)

// Extent is a range of a Segment, in whole pages.
type Extent struct{ Offset, Size int64 }

// Segment is one rank's hold on its host's shared memory.
type Segment struct {
	file *os.File
	life *os.File // holds the lock that says this rank is alive
	seat int

	mu     sync.Mutex
	taken  []Extent // by offset, within this rank's range
	closed bool
}

// Open takes ownership of a segment's file, and sits down at one of its seats.
func Open(file *os.File, seat int) (*Segment, error) {
	life, err := holdSeat(file, seat)
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Segment{file: file, life: life, seat: seat}, nil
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
	if err := reserve(s.file, e); err != nil {
		return nil, Extent{}, err
	}
	b, err := s.mmap(e)
	if err != nil {
		return nil, Extent{}, errors.Join(err, release(s.file, e))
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
	s.closed = true
	err := s.life.Close()
	if len(s.taken) == 0 {
		err = errors.Join(err, s.file.Close())
	}
	return err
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
