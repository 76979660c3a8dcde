package shmem

import (
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Flag is a count on a board, which one member raises and others wait for. It wraps around, and is never
// 2³¹ away from a number that is awaited.
//
// Invariant: a flag starts a pair of cache lines of the board.
type Flag struct{ count atomic.Uint32 }

// Reached reports whether the flag has been raised to n. It also reads the next cache line, so that data
// which has been written there travels together with the flag, and not after it.
func (f *Flag) Reached(n uint32) bool {
	count := f.count.Load()
	(*atomic.Uint32)(unsafe.Add(unsafe.Pointer(f), line/2)).Load()
	return int32(count-n) >= 0
}

func (b *Board) raise(f *Flag, n uint32) {
	f.count.Store(n)
	if b.state.sleepers.Load() != 0 {
		wakeAll(&f.count)
	}
}

// Sleep returns when f has reached n, or after limit, or early. For a slot's flag it also returns when the board breaks.
func (b *Board) Sleep(f *Flag, n uint32, limit backoff.Limit) {
	b.state.sleepers.Add(1)
	if count := f.count.Load(); int32(count-n) < 0 && !b.Broken() {
		backoff.Futex(&f.count, count, limit)
	}
	b.state.sleepers.Add(-1)
}
