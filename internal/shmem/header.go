package shmem

import (
	"sync/atomic"
	"unsafe"
)

// hostHeader is what the local ranks have in common.
//
// Invariant: Segment.headers maps one hostHeader, and then one rankHeader for each local rank.
type hostHeader struct {
	releases atomic.Uint64 // grows after any rank has freed a buffer, or is gone
	_        [line - 8]byte
}

// rankHeader is what one local rank shows to all its neighbours.
type rankHeader struct {
	closed  atomic.Uint32
	reclaim atomic.Uint32 // 0, reclaimBegun or reclaimDone
	_       [line - 8]byte
	card    Card
	freed   freeLog
	leases  Leases
}

const (
	hostHeaderSize = int(unsafe.Sizeof(hostHeader{}))
	rankHeaderSize = int(unsafe.Sizeof(rankHeader{}))
)

func headersExtent(locals int) Extent {
	return Extent{headersAt, wholePages(int64(hostHeaderSize + locals*rankHeaderSize))}
}

func (s *Segment) host() *hostHeader { return (*hostHeader)(unsafe.Pointer(&s.headers[0])) }

func (s *Segment) header(local int) *rankHeader {
	return (*rankHeader)(unsafe.Pointer(&s.headers[hostHeaderSize+local*rankHeaderSize]))
}

// Leases returns the leases that a local rank grants.
func (s *Segment) Leases(local int) *Leases { return &s.header(local).leases }

// Closed reports whether a local rank has called Close. One that has died has not.
func (s *Segment) Closed(local int) bool { return s.header(local).closed.Load() != 0 }
