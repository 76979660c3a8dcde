package algorithm

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/coll/schedule"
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
	me, p := b.Rank, b.Size()
	r := newRunning(b)
	if p == 1 {
		b.Fold(r.result[0], r.value[0])
		return
	}
	start, size := subtreeOf(me, p)
	for reach := 1; reach < size; reach *= 2 {
		b.Send(me^reach, r.value...)
		r.join(me^reach, 2*reach == p)
	}
	if size == p {
		return
	}

	largest, carriers := 1<<(bits.Len(uint(p))-1), p&-p
	if seat := me - start; seat < carriers {
		r.value = widen(b, r.value)
		if start > 0 && start+size < p {
			r.join(me+size, false)
		}
		switch start {
		case 0:
			b.Send(largest+seat, r.value...)
			r.join(largest+seat, true)
		case largest:
			b.Send(seat, r.value...)
			r.join(seat, true)
		default:
			b.Send(me-(start&-start), r.value...) // the subtree before is as large as the lowest bit of start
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

// spread copies blocks from the first have of the count ranks from start on, to the rest.
func spread(b *schedule.Builder, blocks []schedule.Ref, start, count, have int) {
	for seat := b.Rank - start; have < count; have *= 2 {
		switch {
		case seat < have && seat+have < count:
			b.Send(start+seat+have, blocks...)
		case seat >= have && seat < 2*have:
			b.Recv(start+seat-have, blocks...)
		}
		b.EndRound()
	}
}

// running is the reduction, block by block, over the ranks that one has heard from so far.
type running struct {
	b             *schedule.Builder
	value, result []schedule.Ref
	inbox         []schedule.Ref // for others' partial results, once there are any
}

func newRunning(b *schedule.Builder) *running {
	r := &running{b: b}
	for block := 0; block == 0 || b.SrcCut && block < b.Size(); block++ {
		r.value, r.result = append(r.value, b.In(block)), append(r.result, b.Result(block))
	}
	return r
}

func each(blocks []schedule.Ref, like func(schedule.Ref) schedule.Ref) []schedule.Ref {
	made := make([]schedule.Ref, len(blocks))
	for i, block := range blocks {
		made[i] = like(block)
	}
	return made
}

// join receives a peer's value, and folds it in.
func (r *running) join(peer int, last bool) {
	b, dst, fresh := r.b, r.value, r.value[0].Area == schedule.In
	theirs := r.inbox
	switch {
	case fresh:
		theirs = each(r.value, b.Temp)
	case theirs == nil:
		theirs = each(r.value, b.Partial)
		r.inbox = theirs
	}
	switch {
	case last:
		dst = r.result
	case fresh:
		dst = each(r.value, b.Partial)
	}
	b.Recv(peer, theirs...)
	for i := range dst {
		join(b, dst[i], r.value[i], peer, theirs[i])
	}
	r.value = dst
}

// join folds this rank's block and a peer's to dst, the lower rank's on the left.
func join(b *schedule.Builder, dst, mine schedule.Ref, peer int, theirs schedule.Ref) schedule.Ref {
	if peer < b.Rank {
		mine, theirs = theirs, mine
	}
	b.Fold(dst, mine, theirs)
	return dst
}

// widen returns a value as partial results, if it is still the rank's own source.
func widen(b *schedule.Builder, value []schedule.Ref) []schedule.Ref {
	if value[0].Area != schedule.In {
		return value
	}
	partials := each(value, b.Partial)
	for i := range value {
		b.Fold(partials[i], value[i])
	}
	return partials
}
