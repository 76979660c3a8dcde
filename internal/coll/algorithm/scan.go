package algorithm

import (
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// scan has ranks 1, 2, 4, ... apart tell each other the totals of their subtrees. A rank
// puts those of the subtrees before it in front of its prefix, the nearest first, which is
// the documented order. Totals that nobody needs are left out.
//
// Cost: ceil(log2 p) rounds, each carrying the whole vector; and as many of signals unless
// p is a power of two.
func scan(b *schedule.Builder) {
	me, p := b.Rank, b.Size()
	total, prefix := b.In(0), []schedule.Ref{b.In(0)}
	if b.Flow == coll.Exclusive {
		prefix = nil
	}
	for reach := 1; reach < p; reach *= 2 {
		peer, needed := me^reach, me|(2*reach-1) < p-1
		if peer >= p {
			continue
		}
		var send, recv []schedule.Ref
		if needed || peer > me {
			send = append(send, total)
		}
		switch {
		case !needed && peer > me:
		case reach == 1:
			recv = append(recv, b.Temp(b.In(0)))
		default:
			recv = append(recv, b.Partial(b.In(0)))
		}
		b.Send(peer, send...)
		b.Recv(peer, recv...)
		if needed {
			total = join(b, b.Partial(total), total, peer, recv[0])
		}
		if peer < me {
			prefix = prepend(b, recv[0], prefix, reach)
		}
		b.EndRound()
	}
	if me == 0 && prefix != nil {
		b.Fold(b.Out(0), prefix...)
	}
	if p&(p-1) != 0 {
		agree(b)
	}
}

// prepend returns a prefix with the total of the subtree at some reach before it.
func prepend(b *schedule.Builder, total schedule.Ref, prefix []schedule.Ref, reach int) []schedule.Ref {
	if reach > 1 && prefix != nil {
		prefix = widen(b, prefix)
	}
	dst := b.Out(0)
	if b.Rank >= 2*reach {
		dst = b.Partial(total)
	}
	b.Fold(dst, append([]schedule.Ref{total}, prefix...)...)
	return []schedule.Ref{dst}
}
