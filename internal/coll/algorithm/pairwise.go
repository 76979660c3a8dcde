package algorithm

import (
	"iter"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// staggered yields the distances from 1 to p-1, starting at p/2. If it started at 1, the ranks
// of a host would finish the fast sends to their neighbours at different steps, and then all
// send to the same remote rank at once.
func staggered(p int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range p {
			if step := (p/2 + i) % p; step > 0 && !yield(step) {
				return
			}
		}
	}
}

// pairwise sends each block directly to its destination. It serves every collective that has a
// block for each rank and no operator.
//
// Cost: one round of up to p-1 messages. A barrier of log2 p rounds follows, unless in that
// round every rank hears from all others and can check all of their lengths.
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
		if to := b.Wrap(me + step); feeds(me, to) {
			b.Send(to, block(b.In, b.SrcCut, to))
		}
		if from := b.Wrap(me - step); feeds(from, me) {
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
		dissemination(b)
	}
}
