package algorithm

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/coll/schedule"
)

// doubling is recursive doubling: a rank exchanges its whole vector with the ranks that are 1,
// 2, 4, ... away, and folds what it receives.
//
// If p is not a power of two, the ranks form one complete subtree for each bit that is set in
// p, the largest first. Each subtree first reduces on its own. Its leaders are its first
// ranks, as many as the smallest subtree has. The leaders combine the subtrees' results from
// right to left, and then broadcast the total to the other ranks.
//
// Cost: log2 p rounds when p is a power of two and under 2 log2 p + 1 otherwise, each
// carrying the whole vector.
func doubling(b *schedule.Builder) {
	me, p := b.Rank, b.Size()
	r := newAccumulator(b)
	if p == 1 {
		b.Fold(r.result[0], r.value[0])
		return
	}
	start, size := subtreeOf(me, p)
	for mask := 1; mask < size; mask *= 2 {
		b.Send(me^mask, r.value...)
		r.foldFrom(me^mask, 2*mask == p)
	}
	if size == p {
		return
	}

	largest, leaders := 1<<(bits.Len(uint(p))-1), p&-p
	if offset := me - start; offset < leaders {
		r.value = toPartial(b, r.value)
		if start > 0 && start+size < p {
			r.foldFrom(me+size, false)
		}
		switch start {
		case 0:
			b.Send(largest+offset, r.value...)
			r.foldFrom(largest+offset, true)
		case largest:
			b.Send(offset, r.value...)
			r.foldFrom(offset, true)
		default:
			b.Send(me-(start&-start), r.value...) // the subtree before is as large as the lowest bit of start
			b.EndRound()
		}
	}
	if me < largest {
		bcastWithin(b, r.result, 0, largest, leaders)
	} else {
		bcastWithin(b, r.result, largest, p-largest, leaders)
	}
}

// subtreeOf returns the largest complete subtree that holds a rank.
func subtreeOf(rank, p int) (start, size int) {
	size = 1 << (bits.Len(uint(rank^p)) - 1)
	return rank &^ (size - 1), size
}

// bcastWithin broadcasts blocks among the count ranks that begin at start. The first have of
// these ranks hold the blocks already.
func bcastWithin(b *schedule.Builder, blocks []schedule.Ref, start, count, have int) {
	for offset := b.Rank - start; have < count; have *= 2 {
		switch {
		case offset < have && offset+have < count:
			b.Send(start+offset+have, blocks...)
		case offset >= have && offset < 2*have:
			b.Recv(start+offset-have, blocks...)
		}
		b.EndRound()
	}
}

// An accumulator holds, for each block, the reduction over the ranks whose data has reached
// this rank so far.
type accumulator struct {
	b             *schedule.Builder
	value, result []schedule.Ref
	received      []schedule.Ref // receives the peers' partial results; nil until first needed
}

func newAccumulator(b *schedule.Builder) *accumulator {
	r := &accumulator{b: b}
	for block := 0; block == 0 || b.SrcCut && block < b.Size(); block++ {
		r.value, r.result = append(r.value, b.In(block)), append(r.result, b.Result(block))
	}
	return r
}

func allocLike(blocks []schedule.Ref, like func(schedule.Ref) schedule.Ref) []schedule.Ref {
	made := make([]schedule.Ref, len(blocks))
	for i, block := range blocks {
		made[i] = like(block)
	}
	return made
}

// foldFrom receives a peer's value, and folds it into this rank's. The last fold writes the
// result.
func (r *accumulator) foldFrom(peer int, last bool) {
	b, dst, fresh := r.b, r.value, r.value[0].Area == schedule.In
	theirs := r.received
	switch {
	case fresh:
		theirs = allocLike(r.value, b.Temp)
	case theirs == nil:
		theirs = allocLike(r.value, b.Partial)
		r.received = theirs
	}
	switch {
	case last:
		dst = r.result
	case fresh:
		dst = allocLike(r.value, b.Partial)
	}
	b.Recv(peer, theirs...)
	for i := range dst {
		foldPair(b, dst[i], r.value[i], peer, theirs[i])
	}
	r.value = dst
}

// foldPair folds this rank's block and a peer's to dst, with the lower rank's on the left.
func foldPair(b *schedule.Builder, dst, mine schedule.Ref, peer int, theirs schedule.Ref) schedule.Ref {
	if peer < b.Rank {
		mine, theirs = theirs, mine
	}
	b.Fold(dst, mine, theirs)
	return dst
}

// toPartial converts blocks of the source to partial results. It returns other blocks as they
// are.
func toPartial(b *schedule.Builder, value []schedule.Ref) []schedule.Ref {
	if value[0].Area != schedule.In {
		return value
	}
	partials := allocLike(value, b.Partial)
	for i := range value {
		b.Fold(partials[i], value[i])
	}
	return partials
}
