package algorithm

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/coll/schedule"
)

// shift is a round in which every rank sends to the one some way further round the ring.
// After shifts by all the powers of two below p, each has heard from all.
func shift(b *schedule.Builder, by int, send, recv []schedule.Ref) {
	b.Send(b.Ring(b.Rank+by), send...)
	b.Recv(b.Ring(b.Rank-by), recv...)
	b.EndRound()
}

// agree moves no data.
// Cost: ceil(log2 p) rounds.
func agree(b *schedule.Builder) {
	for reach := 1; reach < b.Size(); reach *= 2 {
		shift(b, reach, nil, nil)
	}
}

// binomialBcast sends from the root down a binomial tree.
// Cost: ceil(log2 p) rounds, each carrying the whole vector.
func binomialBcast(b *schedule.Builder) {
	me, p := b.Ring(b.Rank-b.Root), b.Size()
	vector := []schedule.Ref{b.Out(0)}
	if me == 0 {
		vector[0] = b.In(0)
	}
	for reach := 1; reach < p; reach *= 2 {
		var send, recv []schedule.Ref
		switch {
		case me < reach && me+reach < p:
			send = vector
		case me >= reach && me < 2*reach:
			recv = vector
		}
		shift(b, reach, send, recv)
	}
}

// below returns places for the blocks of this rank and those below it in a binomial tree,
// counted from the root. own is this rank's, and the root's others are in whole.
func below(b *schedule.Builder, own schedule.Ref, whole func(int) schedule.Ref) (me int, blocks []schedule.Ref) {
	me, blocks = b.Ring(b.Rank-b.Root), []schedule.Ref{own}
	for i := 1; me+i < b.Size() && (me == 0 || i < me&-me); i++ {
		if me == 0 {
			blocks = append(blocks, whole(b.Ring(b.Root+i)))
		} else {
			blocks = append(blocks, b.Temp(own))
		}
	}
	return me, blocks
}

// branch returns what passes between a rank and its parent or child at some reach.
func branch(me, reach int, blocks []schedule.Ref) (parent, child []schedule.Ref) {
	if me&-me == reach {
		return blocks, nil
	}
	return nil, blocks[min(reach, len(blocks)):min(2*reach, len(blocks))]
}

// binomialGather passes blocks up a binomial tree.
// Cost: ceil(log2 p) rounds, in which the root gets each block once.
func binomialGather(b *schedule.Builder) {
	me, blocks := below(b, b.In(0), b.Out)
	for reach := 1; reach < b.Size(); reach *= 2 {
		parent, child := branch(me, reach, blocks)
		shift(b, -reach, parent, child)
	}
	if me == 0 {
		b.Copy(b.Out(b.Root), b.In(0))
	}
}

// binomialScatter is binomialGather backwards.
func binomialScatter(b *schedule.Builder) {
	me, blocks := below(b, b.Out(0), b.In)
	for reach := 1 << bits.Len(uint(b.Size()-1)) / 2; reach > 0; reach /= 2 {
		parent, child := branch(me, reach, blocks)
		shift(b, reach, child, parent)
	}
	if me == 0 {
		b.Copy(b.Out(0), b.In(b.Root))
	}
}
