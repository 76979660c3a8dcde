package shmem

import (
	"sync/atomic"
	"unsafe"
)

// rankHeader is what one local rank shows to all its neighbours.
//
// Invariant: Segment.headers maps one rankHeader for each local rank.
type rankHeader struct {
	closed atomic.Uint32
	_      [line - 4]byte
	loans  Loans
}

const rankHeaderSize = int(unsafe.Sizeof(rankHeader{}))

func headersExtent(locals int) Extent {
	return Extent{headersAt, wholePages(int64(locals * rankHeaderSize))}
}

func (s *Segment) header(local int) *rankHeader {
	return (*rankHeader)(unsafe.Pointer(&s.headers[local*rankHeaderSize]))
}

// Loans returns the loans that a local rank makes.
func (s *Segment) Loans(local int) *Loans { return &s.header(local).loans }

// Closed reports whether a local rank has called Close. One that has died has not.
func (s *Segment) Closed(local int) bool { return s.header(local).closed.Load() != 0 }
