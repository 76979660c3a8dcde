package algorithm

import (
	"math/bits"
	"slices"

	"github.com/gompirun/gompi/internal/coll/schedule"
)

const (
	// maxHalves bounds the blocks, which each take a fold and a copy however small they are.
	maxHalves = 256
)

// halving reduces ever larger subtrees. The ranks of each share its blocks, so at each step
// a rank passes on half of those that it has. The results then go back the same way.
//
// Cost: 2 ceil(log2 p) rounds, in which a rank sends the vector about twice in all.
func halving(b *schedule.Builder) {
	blocks := holders(b.Size())
	b.Cut(blocks)
	value, inbox := make([]schedule.Ref, blocks), map[int]schedule.Ref{}
	for block := range value {
		value[block] = b.In(block)
	}
	if b.Size() == 1 {
		b.Fold(b.Result(0), value...)
	}
	var steps [][]handover
	for reach := 1; reach < b.Size(); reach *= 2 {
		step := handovers(b.Rank, b.Size(), reach)
		steps = append(steps, step)
		for _, h := range step {
			if reach > 1 && !h.keeps {
				h.put(value, widen(b, h.of(value))) // of a last rank that has had no partner
			}
		}
		theirs := make([]schedule.Ref, blocks)
		for _, h := range step {
			if !h.keeps {
				b.Send(h.peer, h.of(value)...)
				continue
			}
			for _, block := range h.blocks {
				if reach == 1 {
					theirs[block] = b.Temp(value[block])
					continue
				}
				if _, ok := inbox[block]; !ok {
					inbox[block] = b.Partial(value[block])
				}
				theirs[block] = inbox[block]
			}
			b.Recv(h.peer, h.of(theirs)...)
		}
		for _, h := range step {
			for _, block := range h.blocks[:when(h.keeps, len(h.blocks))] {
				dst := value[block]
				if 2*reach >= b.Size() {
					dst = b.Result(block)
				} else if reach == 1 {
					dst = b.Partial(dst)
				}
				value[block] = join(b, dst, value[block], h.peer, theirs[block])
			}
		}
		b.EndRound()
	}
	handBack(b, steps, value)
}

// handBack runs the steps backwards, with results in place of partial ones.
func handBack(b *schedule.Builder, steps [][]handover, value []schedule.Ref) {
	for _, step := range slices.Backward(steps) {
		for _, h := range step {
			if h.keeps {
				b.Send(h.peer, h.of(value)...)
				continue
			}
			for _, block := range h.blocks {
				value[block] = b.Result(block)
			}
			b.Recv(h.peer, h.of(value)...)
		}
		b.EndRound()
	}
}

// holders returns how many of a subtree's ranks, from its first on, share its blocks.
func holders(size int) int { return min(1<<(bits.Len(uint(size))-1), maxHalves) }

func holder(t schedule.Subtree, block int) int { return t.First + block%holders(t.Size) }

// halves returns the subtree that holds a rank at some reach, the one that it is joined
// with, which may be empty, and the two together.
func halves(rank, p, reach int) (mine, other, both schedule.Subtree) {
	subtree := func(first, size int) schedule.Subtree {
		return schedule.Subtree{First: first, Size: max(min(size, p-first), 0)}
	}
	first := rank &^ (reach - 1)
	return subtree(first, reach), subtree(first^reach, reach), subtree(first&^reach, 2*reach)
}

// A handover is blocks that a rank and a peer both have, and that only one of them keeps.
type handover struct {
	peer   int
	keeps  bool
	blocks []int
}

func handovers(rank, p, reach int) (all []handover) {
	mine, other, both := halves(rank, p, reach)
	for block := range holders(p) {
		if other.Size == 0 || holder(mine, block) != rank {
			continue
		}
		peer, keeps := holder(other, block), holder(both, block) == rank
		i := slices.IndexFunc(all, func(h handover) bool { return h.peer == peer && h.keeps == keeps })
		if i < 0 {
			i, all = len(all), append(all, handover{peer: peer, keeps: keeps})
		}
		all[i].blocks = append(all[i].blocks, block)
	}
	return all
}

func (h handover) of(all []schedule.Ref) []schedule.Ref {
	refs := make([]schedule.Ref, len(h.blocks))
	for i, block := range h.blocks {
		refs[i] = all[block]
	}
	return refs
}

func (h handover) put(all, refs []schedule.Ref) {
	for i, block := range h.blocks {
		all[block] = refs[i]
	}
}
