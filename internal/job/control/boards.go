package control

import (
	"slices"
	"time"
)

// The last member to close a board frees it, so the board stays if a living member never maps it. The
// rank that has reserved a board therefore frees it itself after a failure, once every member has
// replied that it does not use the board and never will.

// Board is the memory that this rank has reserved for the board of a new communicator.
type Board struct {
	At int64
	// Free gives the memory back, unless the members have done so. It is nil if there is no board.
	Free func()
}

// reservation is a board that this rank may have to free.
type reservation struct {
	Board
	ranks []int
	// parent is the communicator that was split, or nil after a shrink.
	parent Comm
	// settled reports whether a rank has either learnt of the new communicator or will never make it.
	settled func(rank int) bool
}

// KeepBoard says that this rank has reserved a board for some ranks in a split of w's communicator,
// and that it expects the context. The plane frees the board if a failure keeps the members from it.
func (w *Watchdog) KeepBoard(context uint64, ranks []int, b Board) {
	p := w.plane
	p.keepBoard(context, reservation{Board: b, ranks: ranks, parent: w.comm, settled: func(rank int) bool {
		// The split has failed here. A rank that knows that begins no further collective on the parent.
		cause := w.comm.Cause()
		if cause != nil {
			p.request(rank, message{kind: commBroken, context: w.group.Context, body: cause.Encode()})
		}
		return cause != nil
	}})
}

func (p *Plane) keepBoard(context uint64, b reservation) {
	if b.Free == nil {
		return
	}
	r := &p.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.boards == nil {
		r.boards = map[uint64]reservation{}
	}
	r.boards[context] = b
}

func (p *Plane) takeBoard(context uint64) (reservation, bool) {
	r := &p.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	b, ok := r.boards[context]
	delete(r.boards, context)
	return b, ok
}

// reclaimUnused starts freeing the board of a communicator that this rank will never make, if it has
// reserved one.
func (p *Plane) reclaimUnused(context uint64) {
	b, ok := p.takeBoard(context)
	if ok {
		p.tasks.Go(func() {
			if p.awaitAll(b.ranks, b.settled) {
				p.freeWhenClosed(context, b)
			}
		})
	}
}

// reclaimClosed starts freeing the board of a communicator that this rank has closed, if it has reserved
// one and a member may have failed to close it.
func (p *Plane) reclaimClosed(context uint64, broken bool) {
	b, ok := p.takeBoard(context)
	if ok && (broken || b.parent == nil || b.parent.Cause() != nil) {
		p.tasks.Go(func() { p.freeWhenClosed(context, b) })
	}
}

func (p *Plane) freeWhenClosed(context uint64, b reservation) {
	closed := func(rank int) bool {
		kind := p.request(rank, message{kind: ping, context: context}).kind
		return kind == commClosed || kind == gone
	}
	if p.awaitAll(b.ranks, closed) {
		b.Free()
	}
}

// awaitAll asks about some ranks until a condition has held for each. It reports false if the plane is
// closed first.
func (p *Plane) awaitAll(ranks []int, holds func(rank int) bool) bool {
	ctx := p.tasks.Context()
	for pause := minPause; ; pause = min(2*pause, time.Second) {
		first := slices.IndexFunc(ranks, func(rank int) bool { return !holds(rank) })
		if first < 0 {
			return ctx.Err() == nil
		}
		ranks = ranks[first:]
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
}
