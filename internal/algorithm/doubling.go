package algorithm

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/schedule"
)

// doubling reduces by exchanging whole vectors with ranks 1, 2, 4, ... away.
//
// The ranks form complete subtrees, one for each bit of p, the largest first. Each reduces
// on its own. Then the first few ranks of each, as many as the smallest has, carry the
// results from right to left, and spread the total over the others.
//
// Cost: log2 p rounds when p is a power of two and under 2 log2 p + 1 otherwise, each
// carrying the whole vector.
func doubling(b *schedule.Builder) {
	me, p := b.Rank(), b.Size()
	r := newRunning(b)
	if p == 1 {
		b.Fold(r.result, r.value)
		return
	}
	start, size := subtreeOf(me, p)
	for reach := 1; reach < size; reach *= 2 {
		b.Send(me^reach, r.value)
		r.join(me^reach, 2*reach == p)
	}
	if size == p {
		return
	}

	largest, carriers := 1<<(bits.Len(uint(p))-1), p&-p
	if seat := me - start; seat < carriers {
		r.widen()
		if start > 0 && start+size < p {
			r.join(me+size, false)
		}
		switch start {
		case 0:
			b.Send(largest+seat, r.value)
			r.join(largest+seat, true)
		case largest:
			b.Send(seat, r.value)
			r.join(seat, true)
		default:
			b.Send(me-(start&-start), r.value) // the subtree before is as large as the lowest bit of start
			b.EndRound()
		}
	}
	if me < largest {
		spread(b, r.result, 0, largest, carriers)
	} else {
		spread(b, r.result, largest, p-largest, carriers)
	}
}

// subtreeOf returns the largest complete subtree that holds a rank.
func subtreeOf(rank, p int) (start, size int) {
	size = 1 << (bits.Len(uint(rank^p)) - 1)
	return rank &^ (size - 1), size
}

// spread copies a block from the first have of the count ranks from start on, to the rest.
func spread(b *schedule.Builder, block schedule.Ref, start, count, have int) {
	for seat := b.Rank() - start; have < count; have *= 2 {
		switch {
		case seat < have && seat+have < count:
			b.Send(start+seat+have, block)
		case seat >= have && seat < 2*have:
			b.Recv(start+seat-have, block)
		}
		b.EndRound()
	}
}

// running is the reduction over the ranks that one rank has heard from so far.
type running struct {
	b             *schedule.Builder
	value, result schedule.Ref
	inbox         schedule.Ref // for others' partial results, once there is one
}

func newRunning(b *schedule.Builder) *running {
	return &running{b: b, value: b.In(0), result: b.Result(0)}
}

// join receives a peer's value, and folds it in on the proper side.
func (r *running) join(peer int, last bool) {
	b, dst := r.b, r.value
	theirs := r.inbox
	switch {
	case r.value.Area == schedule.In:
		theirs = b.Temp(b.In(0))
	case theirs.Area != schedule.Temp:
		theirs = b.Partial(b.In(0))
		r.inbox = theirs
	}
	switch {
	case last:
		dst = r.result
	case r.value.Area == schedule.In:
		dst = b.Partial(b.In(0))
	}
	b.Recv(peer, theirs)
	if peer < b.Rank() {
		b.Fold(dst, theirs, r.value)
	} else {
		b.Fold(dst, r.value, theirs)
	}
	r.value = dst
}

// widen makes the value a partial result, if it is still the rank's own source.
func (r *running) widen() {
	if r.value.Area == schedule.In {
		partial := r.b.Partial(r.value)
		r.b.Fold(partial, r.value)
		r.value = partial
	}
}
