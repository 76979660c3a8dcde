package control

import (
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
	// unsettled returns those of some ranks that have not learnt of the new communicator, and may still make it.
	unsettled func(ranks []int) []int
}

// KeepBoard says that this rank has reserved a board for some ranks in a split of w's communicator,
// and that it expects the context. The plane frees the board if a failure keeps the members from it.
func (w *Watchdog) KeepBoard(context uint64, ranks []int, b Board) {
	p := w.plane
	p.keepBoard(context, reservation{Board: b, ranks: ranks, parent: w.comm, unsettled: func(ranks []int) []int {
		// The split has failed here. A rank that knows that begins no further collective on the parent.
		cause := w.comm.Cause()
		if cause == nil {
			return ranks
		}
		return p.ranksWithout(ranks, message{kind: commBroken, context: w.group.Context, body: cause.Encode()}, func(reply message) bool {
			return reply.kind == ack || reply.kind == commClosed
		})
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

// HandOverBoard reports whether this rank has reserved the board of w's communicator, which is not broken, and all members
// will close it. The plane then never frees it.
func (w *Watchdog) HandOverBoard() bool {
	p, context := w.plane, w.group.Context
	b, ok := p.takeBoard(context)
	if ok && b.mayBeUnknown() {
		p.keepBoard(context, b)
		return false
	}
	return ok
}

// mayBeUnknown reports whether a member may have failed to learn of the board.
func (b reservation) mayBeUnknown() bool { return b.parent == nil || b.parent.Cause() != nil }

// reclaimUnused starts freeing the board of a communicator that this rank will never make, if it has
// reserved one.
func (p *Plane) reclaimUnused(context uint64) {
	b, ok := p.takeBoard(context)
	if ok {
		p.tasks.Go(func() {
			if p.awaitAll(b.ranks, b.unsettled) {
				p.freeWhenClosed(context, b)
			}
		})
	}
}

// reclaimClosed starts freeing the board of a communicator that this rank has closed, if it has reserved
// one and a member may have failed to close it.
func (p *Plane) reclaimClosed(context uint64, broken bool) {
	b, ok := p.takeBoard(context)
	if ok && (broken || b.mayBeUnknown()) {
		p.tasks.Go(func() { p.freeWhenClosed(context, b) })
	}
}

func (p *Plane) freeWhenClosed(context uint64, b reservation) {
	open := func(ranks []int) []int {
		return p.ranksWithout(ranks, message{kind: progressQuery, context: context}, func(reply message) bool { return reply.kind == commClosed })
	}
	if p.awaitAll(b.ranks, open) {
		b.Free()
	}
}

// ranksWithout returns those of some ranks that are not gone, and whose replies to a request are not as wanted.
func (p *Plane) ranksWithout(ranks []int, request message, wanted func(reply message) bool) (left []int) {
	for i, reply := range p.askAll(question{request, untilSilent, ranks}) {
		if reply.kind != gone && !wanted(reply) {
			left = append(left, ranks[i])
		}
	}
	return left
}

// awaitAll narrows some ranks down, again and again, until none is left. It reports false if the plane is
// closed first.
func (p *Plane) awaitAll(ranks []int, narrow func(ranks []int) []int) bool {
	ctx := p.tasks.Context()
	for pause := minPause; ; pause = min(2*pause, time.Second) {
		if ranks = narrow(ranks); len(ranks) == 0 {
			return ctx.Err() == nil
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
}
