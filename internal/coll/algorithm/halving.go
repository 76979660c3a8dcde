package algorithm

import (
	"math/bits"
	"slices"

	"github.com/gompirun/gompi/internal/coll/schedule"
)

const (
	// maxBlocks limits the number of blocks, since each costs a fold and a copy however small
	// it is.
	maxBlocks = 256
)

// halving is recursive halving, as in Rabenseifner's algorithm. Each step merges two subtrees.
// The blocks of the vector are divided among the ranks of a subtree, so in each step a rank
// gives away half of the blocks that it owns. The results then travel back along the same
// paths.
//
// Cost: 2 ceil(log2 p) rounds, in which a rank sends the vector about twice in all.
func halving(b *schedule.Builder) {
	blocks := numOwners(b.Size())
	b.Cut(blocks)
	value, received := make([]schedule.Ref, blocks), map[int]schedule.Ref{}
	for block := range value {
		value[block] = b.In(block)
	}
	if b.Size() == 1 {
		b.Fold(b.Result(0), value...)
	}
	var steps [][]blockTransfer
	for mask := 1; mask < b.Size(); mask *= 2 {
		step := transfersOfStep(b.Rank, b.Size(), mask)
		steps = append(steps, step)
		for _, h := range step {
			if mask > 1 && !h.keeps {
				h.put(value, toPartial(b, h.of(value))) // the last rank may have had no partner yet
			}
		}
		theirs := make([]schedule.Ref, blocks)
		for _, h := range step {
			if !h.keeps {
				b.Send(h.peer, h.of(value)...)
				continue
			}
			for _, block := range h.blocks {
				if mask == 1 {
					theirs[block] = b.Temp(value[block])
					continue
				}
				if _, ok := received[block]; !ok {
					received[block] = b.Partial(value[block])
				}
				theirs[block] = received[block]
			}
			b.Recv(h.peer, h.of(theirs)...)
		}
		for _, h := range step {
			for _, block := range h.blocks[:when(h.keeps, len(h.blocks))] {
				dst := value[block]
				if 2*mask >= b.Size() {
					dst = b.Result(block)
				} else if mask == 1 {
					dst = b.Partial(dst)
				}
				value[block] = foldPair(b, dst, value[block], h.peer, theirs[block])
			}
		}
		b.EndRound()
	}
	returnResults(b, steps, value)
}

// returnResults runs the steps in reverse, and sends final results where they sent partial
// ones.
func returnResults(b *schedule.Builder, steps [][]blockTransfer, value []schedule.Ref) {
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

// numOwners returns how many ranks of a subtree own blocks. They are its first ranks.
func numOwners(size int) int { return min(1<<(bits.Len(uint(size))-1), maxBlocks) }

func ownerOf(t schedule.Subtree, block int) int { return t.First + block%numOwners(t.Size) }

// siblings returns the subtree of up to mask ranks that contains rank, the subtree that is
// merged with it, which may be empty, and the result of the merge.
func siblings(rank, p, mask int) (mine, other, both schedule.Subtree) {
	subtree := func(first, size int) schedule.Subtree {
		return schedule.Subtree{First: first, Size: max(min(size, p-first), 0)}
	}
	first := rank &^ (mask - 1)
	return subtree(first, mask), subtree(first^mask, mask), subtree(first&^mask, 2*mask)
}

// A blockTransfer lists blocks that both this rank and a peer own before a step, and that only
// one of them owns after it. The other sends its values to that one.
type blockTransfer struct {
	peer   int
	keeps  bool
	blocks []int
}

func transfersOfStep(rank, p, mask int) (all []blockTransfer) {
	mine, other, both := siblings(rank, p, mask)
	for block := range numOwners(p) {
		if other.Size == 0 || ownerOf(mine, block) != rank {
			continue
		}
		peer, keeps := ownerOf(other, block), ownerOf(both, block) == rank
		i := slices.IndexFunc(all, func(h blockTransfer) bool { return h.peer == peer && h.keeps == keeps })
		if i < 0 {
			i, all = len(all), append(all, blockTransfer{peer: peer, keeps: keeps})
		}
		all[i].blocks = append(all[i].blocks, block)
	}
	return all
}

func (h blockTransfer) of(all []schedule.Ref) []schedule.Ref {
	refs := make([]schedule.Ref, len(h.blocks))
	for i, block := range h.blocks {
		refs[i] = all[block]
	}
	return refs
}

func (h blockTransfer) put(all, refs []schedule.Ref) {
	for i, block := range h.blocks {
		all[block] = refs[i]
	}
}
