package algorithm

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/coll/schedule"
)

// shift records a round in which every host sends to host+by and receives from host-by, modulo
// their number h. After a shift by each power of two below h, every host depends on all others.
func shift(b *schedule.Builder, by int, send, recv []schedule.Ref) {
	b.Send(b.Wrap(b.Host+by), send...)
	b.Recv(b.Wrap(b.Host-by), recv...)
	b.EndRound()
}

// dissemination is the dissemination barrier. Its messages carry no data.
// Cost: ceil(log2 h) rounds on h hosts.
func dissemination(b *schedule.Builder) {
	for mask := 1; mask < len(b.Hosts); mask *= 2 {
		shift(b, mask, nil, nil)
	}
}

// binomialBcast sends from the root down a binomial tree.
// Cost: ceil(log2 h) rounds on h hosts, each carrying the whole vector.
func binomialBcast(b *schedule.Builder) {
	me, hosts := b.Wrap(b.Host-b.HostOf[b.Root]), len(b.Hosts)
	vector := []schedule.Ref{b.Out(0)}
	if me == 0 {
		vector[0] = rootBlock(b, 0)
	}
	for mask := 1; mask < hosts; mask *= 2 {
		var send, recv []schedule.Ref
		switch {
		case me < mask && me+mask < hosts:
			send = vector
		case me >= mask && me < 2*mask:
			recv = vector
		}
		shift(b, mask, send, recv)
	}
}

// binomialReduce passes sums up the binary tree of the hosts. The sum of a subtree goes to the root's host if that is in
// the subtree, and otherwise to its first. Empty messages complete a shift in each round.
// Cost: ceil(log2 h) rounds on h hosts, each carrying the whole vector once for each piece of the sum so far.
func binomialReduce(b *schedule.Builder) {
	me, hosts, root := b.Host, len(b.Hosts), b.HostOf[b.Root]
	holder := func(first, size int) int {
		if root >= first && root < first+size {
			return root
		}
		return first
	}
	sums := ownSums(b, 1)
	for mask := 1; mask < hosts; mask *= 2 {
		own, sibling, to, from := me&^(mask-1), me&^(mask-1)^mask, -1, -1
		if holder(own, mask) == me && sibling < hosts {
			mergeSums(b, sums)
			if holder(min(own, sibling), 2*mask) == me {
				from = holder(sibling, mask)
				receiveSums(b, sums, from, sibling, min(sibling+mask, hosts))
			} else {
				to = holder(sibling, mask)
				b.Send(to, blocksOf(sums)...)
			}
		}
		if below := b.Wrap(me - mask); below != to {
			b.Send(below)
		}
		if above := b.Wrap(me + mask); above != from {
			b.Recv(above)
		}
		if me != root || 2*mask < hosts {
			b.EndRound()
		}
	}
	if me == root {
		finishSums(b, sums)
	}
}

// subtreeBlocks returns this rank's number relative to the root, and a block for each rank of
// its subtree in the binomial tree. The first block is own. The others are temporary, except
// on the root, which takes them from whole.
func subtreeBlocks(b *schedule.Builder, own schedule.Ref, whole func(int) schedule.Ref) (me int, blocks []schedule.Ref) {
	me, blocks = b.Wrap(b.Rank-b.Root), []schedule.Ref{own}
	for i := 1; me+i < b.Size() && (me == 0 || i < me&-me); i++ {
		if me == 0 {
			blocks = append(blocks, whole(b.Wrap(b.Root+i)))
		} else {
			blocks = append(blocks, b.Temp(own))
		}
	}
	return me, blocks
}

// treeEdges returns the blocks that a rank exchanges with its parent and with its child in the
// round for mask. At most one of the two lists has any.
func treeEdges(me, mask int, blocks []schedule.Ref) (parent, child []schedule.Ref) {
	if me&-me == mask {
		return blocks, nil
	}
	return nil, blocks[min(mask, len(blocks)):min(2*mask, len(blocks))]
}

// binomialGather passes blocks up a binomial tree.
// Cost: ceil(log2 p) rounds, in which the root gets each block once.
func binomialGather(b *schedule.Builder) {
	me, blocks := subtreeBlocks(b, b.In(0), b.Out)
	for mask := 1; mask < b.Size(); mask *= 2 {
		parent, child := treeEdges(me, mask, blocks)
		shift(b, -mask, parent, child)
	}
	if me == 0 {
		b.Copy(b.Out(b.Root), b.In(0))
	}
}

// binomialScatter passes blocks down a binomial tree.
// Cost: ceil(log2 p) rounds, in which the root sends each block once.
func binomialScatter(b *schedule.Builder) {
	me, blocks := subtreeBlocks(b, b.Out(0), b.In)
	for mask := 1 << bits.Len(uint(b.Size()-1)) / 2; mask > 0; mask /= 2 {
		parent, child := treeEdges(me, mask, blocks)
		shift(b, mask, child, parent)
	}
	if me == 0 {
		b.Copy(b.Out(0), b.In(b.Root))
	}
}
