package shmem

import (
	"math/bits"
	"sync/atomic"
	"time"
	"unsafe"
)

// The lobby has a place for each seat: what its neighbours need in order to reach it.
//
// Invariant: a place is a doorway, a bit for each seat that has knocked, and then Loans.
type doorway struct {
	bell   Bell
	_      [line - unsafe.Sizeof(Bell{})]byte
	knocks atomic.Uint32
	closed atomic.Uint32
}

const knockersAt = 2 * line

func knockerWords(seats int) int { return (seats + 31) / 32 }

func placeSize(seats int) int {
	return (knockersAt+4*knockerWords(seats)+page-1)/page*page + int(unsafe.Sizeof(Loans{}))
}

func lobbyExtent(seats int) Extent {
	return Extent{lobbyAt, wholePages(int64(seats * placeSize(seats)))}
}

func (s *Segment) doorway(seat int) *doorway {
	return (*doorway)(unsafe.Pointer(&s.lobby[seat*placeSize(s.seats)]))
}

func (s *Segment) knockers(seat int) []atomic.Uint32 {
	return unsafe.Slice((*atomic.Uint32)(unsafe.Add(unsafe.Pointer(s.doorway(seat)), knockersAt)), knockerWords(s.seats))
}

// Loans returns the loans that a seat makes.
func (s *Segment) Loans(seat int) *Loans {
	return (*Loans)(unsafe.Pointer(&s.lobby[(seat+1)*placeSize(s.seats)-int(unsafe.Sizeof(Loans{}))]))
}

// Bell returns the bell that wakes a seat.
func (s *Segment) Bell(seat int) *Bell { return &s.doorway(seat).bell }

// Closed reports whether a seat was left by Close, and not by dying.
func (s *Segment) Closed(seat int) bool { return s.doorway(seat).closed.Load() != 0 }

func (s *Segment) knock(seat int) {
	s.knockers(seat)[s.seat/32].Or(1 << (s.seat % 32))
	s.doorway(seat).knocks.Store(1)
	s.Bell(seat).Ring()
}

// Knocked reports whether Knockers would find anybody.
func (s *Segment) Knocked() bool { return s.doorway(s.seat).knocks.Load() != 0 }

// Knockers calls found for each seat that has mapped its pipe with this one since the last call.
func (s *Segment) Knockers(found func(seat int)) {
	s.doorway(s.seat).knocks.Store(0)
	words := s.knockers(s.seat)
	for i := range words {
		for w := words[i].Swap(0); w != 0; w &= w - 1 {
			if seat := 32*i + bits.TrailingZeros32(w); seat < s.seats {
				found(seat)
			}
		}
	}
}

// Bell wakes a rank that sleeps until one of its pipes is ready. The zero value is ready,
// and also works in private memory.
type Bell struct{ sleepers, rings atomic.Uint32 }

// Ring wakes the sleepers, and costs little if there are none.
func (b *Bell) Ring() {
	if b.sleepers.Load() != 0 {
		b.rings.Add(1)
		wakeAll(&b.rings)
	}
}

// Sleep returns at once if ready says so, and otherwise after a Ring or limit, or early.
func (b *Bell) Sleep(limit time.Duration, ready func() bool) {
	b.sleepers.Add(1)
	if rings := b.rings.Load(); !ready() {
		sleepOn(&b.rings, rings, limit)
	}
	b.sleepers.Add(^uint32(0))
}
