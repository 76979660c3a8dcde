package communicator

import (
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// fewRequests is the most that WaitAny searches from the start.
	fewRequests = 64
	// passPerRequest is about how long a pass over many requests takes for each of them.
	passPerRequest = 50 * time.Nanosecond
)

// search is what WaitAny remembers of a long slice from one call to the next. The requests in it subscribe to
// its queue with their indexes. The caller may have changed the slice meanwhile, and the search may have been given to
// another slice, so all of this is only a hint. If the hints find nothing, a pass over the whole slice renews them.
type search struct {
	ended  p2p.Completions
	start  atomic.Uintptr // the address of the slice
	length atomic.Int64   // how many of its requests have subscribed
	last   atomic.Int64   // the index that was returned last, where the caller is likely to put a new request
	next   atomic.Int64   // the index that subscribes again next, so that a new request anywhere is found in time
	active atomic.Int64   // the index of a request that was active

	passes atomic.Int64
}

// searches are for the slices that have been seen last, and are given to new ones in turn.
var (
	searches   [32]search
	nextSearch atomic.Uint32
)

// findEnded returns the index of a request that has ended, or -1. Of a few it is the first. Among many it may poll
// for about as long as a pass over them takes. So a loop of WaitAny takes constant time for each request while
// they keep ending, in any order.
func findEnded(requests []Request, mayPoll bool) int {
	if len(requests) <= fewRequests {
		return slices.IndexFunc(requests, Request.ended)
	}
	start, i := uintptr(unsafe.Pointer(&requests[0])), -1
	s := searchFor(start)
	switch {
	case s != nil:
		i = s.followHints(requests, mayPoll)
	case requests[0].ended():
		return 0 // the caller may be cutting off each request that it gets
	default:
		s = &searches[nextSearch.Add(1)%uint32(len(searches))]
		s.start.Store(start)
	}
	if i < 0 {
		s.ended.Clear()
		s.length.Store(int64(len(requests)))
		i = s.subscribe(requests, 0, len(requests))
		s.passes.Add(1)
	}
	s.last.Store(int64(max(i, 0)))
	return i
}

// searchFor returns the search of the slice at an address, or nil.
func searchFor(start uintptr) *search {
	for i := range searches {
		if searches[i].start.Load() == start {
			return &searches[i]
		}
	}
	return nil
}

// subscribe has the requests between two indexes subscribe, as far as the slice goes. It returns the first of
// them that has ended, or -1.
func (s *search) subscribe(requests []Request, from, to int) (first int) {
	first = -1
	for i := from; i < min(to, len(requests)); i++ {
		r := requests[i]
		if r.op != nil {
			s.ended.Subscribe(&r.op.transfer, int32(i))
		}
		if !r.ended() {
			continue
		}
		s.ended.Push(int32(i))
		if first < 0 {
			first = i
		}
	}
	return first
}

// pop returns the oldest index in the queue at which there is a request that has ended, or -1.
func (s *search) pop(requests []Request) int {
	for i, ok := s.ended.Pop(); ok; i, ok = s.ended.Pop() {
		if i >= 0 && int(i) < len(requests) && requests[i].ended() {
			return int(i)
		}
	}
	return -1
}

func (s *search) followHints(requests []Request, mayPoll bool) int {
	n := len(requests)
	last, next := int(s.last.Load()), int(s.next.Add(1)%int64(n))
	s.subscribe(requests, last, last+1)
	s.subscribe(requests, next, next+1)
	s.subscribe(requests, int(s.length.Swap(int64(n))), n)
	i := s.pop(requests)
	if i >= 0 || !mayPoll {
		return i
	}
	c := s.anyComm(requests)
	for end := backoff.Now() + time.Duration(n)*passPerRequest; i < 0 && c != nil && backoff.Now() < end; {
		c.makeProgress()
		i = s.pop(requests)
	}
	return i
}

// anyComm returns the communicator of an active request, or nil if there is none.
func (s *search) anyComm(requests []Request) *Comm {
	from := int(s.active.Load())
	for step := range requests {
		if i := (from + step) % len(requests); requests[i].active() {
			s.active.Store(int64(i))
			return requests[i].comm()
		}
	}
	return nil
}
