package algorithm

import (
	"math/bits"
	"slices"

	"github.com/gompirun/gompi/internal/coll/schedule"
)

// maxBlocks limits the number of blocks, since each costs a fold and a copy however small it is.
const maxBlocks = 256

// halving is recursive halving, as in Rabenseifner's algorithm. Each step merges two subtrees of
// hosts. The blocks of the vector are divided among the hosts of a subtree, so in each step a host
// gives away half of the blocks that it owns. The results then travel back along the same
// paths.
//
// Cost: 2 ceil(log2 h) rounds on h hosts, in which a host sends the vector about twice in all.
func halving(b *schedule.Builder) {
	hosts := len(b.Hosts)
	b.Cut(numOwners(hosts))
	sums := ownSums(b, numOwners(hosts))
	owned := sums
	var steps [][]blockTransfer
	for mask := 1; mask < hosts; mask *= 2 {
		step := transfersOfStep(b.Host, hosts, mask)
		if len(step) == 0 {
			continue
		}
		steps = append(steps, step)
		mergeSums(b, owned)
		owned = nil
		_, other, _ := siblings(b.Host, hosts, mask)
		for _, h := range step {
			if h.keeps {
				owned = append(owned, pick(sums, h.blocks)...)
				receiveSums(b, pick(sums, h.blocks), h.peer, other.First, other.End())
			} else {
				b.Send(h.peer, blocksOf(pick(sums, h.blocks))...)
			}
		}
	}
	results := make([]schedule.Ref, len(sums))
	for i, result := range finishSums(b, owned) {
		results[owned[i].block] = result
	}
	returnResults(b, steps, results)
}

// returnResults runs the steps in reverse, and sends final results where they sent partial
// ones.
func returnResults(b *schedule.Builder, steps [][]blockTransfer, results []schedule.Ref) {
	for _, step := range slices.Backward(steps) {
		b.EndRound()
		for _, h := range step {
			if h.keeps {
				b.Send(h.peer, pick(results, h.blocks)...)
				continue
			}
			for _, block := range h.blocks {
				results[block] = b.Result(block)
			}
			b.Recv(h.peer, pick(results, h.blocks)...)
		}
	}
}

// numOwners returns how many hosts of a subtree own blocks. They are its first hosts.
func numOwners(size int) int { return min(1<<(bits.Len(uint(size))-1), maxBlocks) }

func ownerOf(t schedule.Subtree, block int) int { return t.First + block%numOwners(t.Size) }

// siblings returns the subtree of up to mask hosts that contains host, the subtree that is
// merged with it, which may be empty, and the result of the merge.
func siblings(host, hosts, mask int) (mine, other, both schedule.Subtree) {
	subtree := func(first, size int) schedule.Subtree {
		return schedule.Subtree{First: first, Size: max(min(size, hosts-first), 0)}
	}
	first := host &^ (mask - 1)
	return subtree(first, mask), subtree(first^mask, mask), subtree(first&^mask, 2*mask)
}

// A blockTransfer lists blocks that both this host and a peer own before a step, and that only
// one of them owns after it. The other sends its values to that one.
type blockTransfer struct {
	peer   int
	keeps  bool
	blocks []int
}

func transfersOfStep(host, hosts, mask int) (all []blockTransfer) {
	mine, other, both := siblings(host, hosts, mask)
	for block := range numOwners(hosts) {
		if other.Size == 0 || ownerOf(mine, block) != host {
			continue
		}
		peer, keeps := ownerOf(other, block), ownerOf(both, block) == host
		i := slices.IndexFunc(all, func(h blockTransfer) bool { return h.peer == peer && h.keeps == keeps })
		if i < 0 {
			i, all = len(all), append(all, blockTransfer{peer: peer, keeps: keeps})
		}
		all[i].blocks = append(all[i].blocks, block)
	}
	return all
}

// pick returns the values of some blocks.
func pick[T any](all []T, blocks []int) []T {
	some := make([]T, len(blocks))
	for i, block := range blocks {
		some[i] = all[block]
	}
	return some
}
