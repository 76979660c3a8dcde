package algorithm

import (
	"iter"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// staggered yields the distances from 1 to p-1, starting half way round the ring. Starting
// from 1, the ranks of a host would hurry past each other and then all send to one rank at once.
func staggered(p int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range p {
			if step := (p/2 + i) % p; step > 0 && !yield(step) {
				return
			}
		}
	}
}

// pairwise sends each block straight to the rank that it is for. It serves every collective
// that cuts an operand by rank and has no operator.
//
// Cost: one round of up to p-1 messages, and log2 p rounds of signals where that does not
// have every rank hear from, and be checked by, all others.
func pairwise(b *schedule.Builder) {
	me := b.Rank
	feeds := func(from, to int) bool {
		first, end := b.Sources(to, b.Size(), b.Root)
		return from >= first && from < end
	}
	block := func(area func(int) schedule.Ref, cut bool, rank int) schedule.Ref {
		if cut {
			return area(rank)
		}
		return area(0)
	}
	var copies [][2]schedule.Ref
	if feeds(me, me) {
		copies = append(copies, [2]schedule.Ref{block(b.Out, b.DstCut, me), block(b.In, b.SrcCut, me)})
	}
	for step := range staggered(b.Size()) {
		if to := b.Ring(me + step); feeds(me, to) {
			b.Send(to, block(b.In, b.SrcCut, to))
		}
		if from := b.Ring(me - step); feeds(from, me) {
			dst := block(b.Out, b.DstCut, from)
			if b.InPlace && b.SrcCut && b.DstCut {
				copies = append(copies, [2]schedule.Ref{dst, b.Temp(dst)})
				dst = copies[len(copies)-1][1]
			}
			b.Recv(from, dst)
		}
	}
	for _, c := range copies {
		b.Copy(c[0], c[1])
	}
	b.EndRound()
	if b.Flow != coll.AllToAll || b.Lengths == coll.Private {
		agree(b)
	}
}
