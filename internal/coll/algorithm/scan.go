package algorithm

import (
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// scan uses recursive doubling: ranks that are 1, 2, 4, ... apart exchange the totals of their
// subtrees. A rank folds the total of each earlier subtree into its prefix from the left, the
// nearest subtree first, which gives the documented order. Totals that no rank needs are not
// sent.
//
// Cost: ceil(log2 p) rounds, each carrying the whole vector. Unless p is a power of two, a
// barrier of as many rounds follows.
func scan(b *schedule.Builder) {
	me, p := b.Rank, b.Size()
	total, prefix := b.In(0), []schedule.Ref{b.In(0)}
	if b.Flow == coll.Exclusive {
		prefix = nil
	}
	for mask := 1; mask < p; mask *= 2 {
		peer, needed := me^mask, me|(2*mask-1) < p-1
		if peer >= p {
			continue
		}
		var send, recv []schedule.Ref
		if needed || peer > me {
			send = append(send, total)
		}
		switch {
		case !needed && peer > me:
		case mask == 1:
			recv = append(recv, b.Temp(b.In(0)))
		default:
			recv = append(recv, b.Partial(b.In(0)))
		}
		b.Send(peer, send...)
		b.Recv(peer, recv...)
		if needed {
			total = foldPair(b, b.Partial(total), total, peer, recv[0])
		}
		if peer < me {
			prefix = prepend(b, recv[0], prefix, mask)
		}
		b.EndRound()
	}
	if me == 0 && prefix != nil {
		b.Fold(b.Out(0), prefix...)
	}
	if p&(p-1) != 0 {
		dissemination(b)
	}
}

// prepend folds total, which is that of the mask ranks before the prefix, into the prefix from
// the left. It returns the new prefix.
func prepend(b *schedule.Builder, total schedule.Ref, prefix []schedule.Ref, mask int) []schedule.Ref {
	if mask > 1 && prefix != nil {
		prefix = toPartial(b, prefix[0])
	}
	dst := b.Out(0)
	if b.Rank >= 2*mask {
		dst = b.Partial(total)
	}
	b.Fold(dst, append([]schedule.Ref{total}, prefix...)...)
	return []schedule.Ref{dst}
}

// toPartial converts a block of the source to partial results. It returns any other block as it is.
func toPartial(b *schedule.Builder, value schedule.Ref) []schedule.Ref {
	if value.Area != schedule.In {
		return []schedule.Ref{value}
	}
	partial := b.Partial(value)
	b.Fold(partial, value)
	return []schedule.Ref{partial}
}

// foldPair folds this rank's block and a peer's to dst, with the lower rank's on the left.
func foldPair(b *schedule.Builder, dst, mine schedule.Ref, peer int, theirs schedule.Ref) schedule.Ref {
	if peer < b.Rank {
		mine, theirs = theirs, mine
	}
	b.Fold(dst, mine, theirs)
	return dst
}
