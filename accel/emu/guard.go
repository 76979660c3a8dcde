package emu

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A kernelQueue implements driver.Kernels. Unless it is guarded, it has no state of its own.
type kernelQueue struct {
	stream          *stream
	guard           *guard
	kernels, queued int // of the guarded work
}

// guard does what kernels/src/guard.cuh does.
type guard struct {
	driver.Guard
	device       *device
	words, state operand
}

// guardState is a line of a guard's state. The first has the arrivals, and one for each rank follows.
type guardState struct {
	arrivals    atomic.Uint32 // the runs so far in the upper half, and the ranks that have arrived since
	works       atomic.Bool
	ticket      atomic.Uint64
	abortReadAt atomic.Int64
	_           [driver.GuardLine - 24]byte
}

func (s *stream) Guarded(g driver.Guard, n int) driver.Kernels {
	return &kernelQueue{stream: s, kernels: n, guard: &guard{
		Guard: g, device: s.device,
		words: locate(g.Words, int(g.Ranks)*driver.GuardLine, 8).ofKind(driver.PinnedMemory).written(),
		state: locate(g.State, driver.GuardStateSize(int(g.Ranks)), 8).written(),
	}}
}

// push queues a kernel, with the part of the guard that comes before or after it.
func (k *kernelQueue) push(t task) error {
	g := k.guard
	if g == nil {
		return k.stream.push(t)
	}
	k.queued++
	first, last, work := k.queued == 1, k.queued == k.kernels, t.run
	t.run = func() error {
		works := false
		err := g.access(func(words []driver.GuardWords, state []guardState) {
			if first {
				g.enter(words, state)
			}
			works = state[1+g.Rank].works.Load()
		})
		if works {
			err = work()
		}
		if last && err == nil {
			err = g.access(g.leave)
		}
		return err
	}
	return k.stream.push(t)
}

func (g *guard) access(use func(words []driver.GuardWords, state []guardState)) error {
	return withAccess(func() error {
		words, err := g.words.resolve(g.device)
		if err != nil {
			return err
		}
		state, err := g.state.resolve(g.device)
		if err == nil {
			use(unsafe.Slice((*driver.GuardWords)(pointer(words)), g.Ranks), unsafe.Slice((*guardState)(pointer(state)), 1+g.Ranks))
		}
		return err
	})
}

func (g *guard) enter(words []driver.GuardWords, state []guardState) {
	mine, own := &words[g.Rank], &state[1+g.Rank]
	aborted := g.isAborted(mine, own)
	own.ticket.Store(g.Ticket)
	if isLast := state[0].arrivals.Load()&0xffff == g.Ranks-1; g.Ticket == 0 && (aborted || !isLast) {
		mine.Flag.And(0xffffffff << 32)
	}
	before := state[0].arrivals.Add(1) - 1
	run, last := (before>>16+1)&0xffff, before&0xffff == g.Ranks-1
	if last {
		state[0].arrivals.Store(run << 16)
	}
	own.works.Store(last && !aborted)
	switch {
	case aborted:
		run = driver.AbortedRun
	case last:
		mine.Busy.Store(1)
	}
	mine.Begun.Store(run)
}

func (g *guard) isAborted(mine *driver.GuardWords, own *guardState) bool {
	now := time.Now().UnixNano()
	if uint64(now-own.abortReadAt.Load()) < uint64(g.AbortLag) {
		return false
	}
	if mine.Abort.Load() != 0 {
		return true
	}
	own.abortReadAt.Store(now)
	return false
}

func (g *guard) leave(words []driver.GuardWords, state []guardState) {
	run := state[0].arrivals.Load() >> 16
	if state[1+g.Rank].works.Swap(false) {
		for rank := range words {
			if ticket := state[1+rank].ticket.Load(); ticket != 0 {
				words[rank].Finished.Store(ticket)
			} else {
				words[rank].Flag.Store(1)
			}
			words[rank].Ended.Store(run)
		}
		words[g.Rank].Busy.Store(0)
	}
	if g.Ticket != 0 {
		words[g.Rank].Exited.Store(g.Ticket)
	}
}
