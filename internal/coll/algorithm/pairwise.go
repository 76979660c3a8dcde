package algorithm

import (
	"iter"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// maxRoundPeers bounds the messages that a rank has under way for one slab, and so its memory for them.
const maxRoundPeers = 256

// eachPeer yields every other host once as one to send to, and once as one to receive from. It ends the round after every
// maxRoundPeers of them.
//
// It starts half way round. If it started with the next rank, the ranks of a host would finish the fast sends to their
// neighbours at different steps, and then all send to the same remote rank at once.
func eachPeer(b *schedule.Builder) iter.Seq2[int, int] {
	return func(yield func(to, from int) bool) {
		hosts := len(b.Hosts)
		for i := range hosts {
			if i > 0 && i%maxRoundPeers == 0 {
				b.EndRound()
			}
			if step := (hosts/2 + i) % hosts; step > 0 && !yield(b.Wrap(b.Host+step), b.Wrap(b.Host-step)) {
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
	for to, from := range eachPeer(b) {
		if feeds(me, to) {
			b.Send(to, block(b.In, b.SrcCut, to))
		}
		if feeds(from, me) {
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
