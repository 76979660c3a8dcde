package algorithm

import (
	"math/bits"
	"slices"

	"github.com/gompirun/gompi/internal/coll/schedule"
)

// A piece is the reduction of one block over a subtree of the ranks. That of a single rank holds
// elements, and any other holds partial results.
type piece struct {
	schedule.Subtree
	ref schedule.Ref
}

// A sum is the reduction of one block over the ranks of some hosts, as far as the documented order lets it be
// computed.
type sum struct {
	block  int
	pieces []piece
}

// ownSum returns the sum of a block over the ranks of this host, as their sources have it.
func ownSum(b *schedule.Builder, block int) *sum {
	s := &sum{block: block}
	for _, rank := range b.Ranks() {
		if size := b.RanksIn(rank); size > 0 {
			s.pieces = append(s.pieces, piece{schedule.Subtree{First: rank, Size: size}, b.InOf(rank, block)})
		}
	}
	return s
}

// push appends a subtree to others that come before it, and joins those that are siblings.
func push(trees []schedule.Subtree, t schedule.Subtree, ranks int) []schedule.Subtree {
	for len(trees) > 0 {
		left := trees[len(trees)-1]
		isLeftChild := bits.OnesCount(uint(left.Size)) == 1 && left.First%(2*left.Size) == 0
		if !isLeftChild || left.End() != t.First || t.Size != left.Size && t.End() != ranks {
			break
		}
		trees, t = trees[:len(trees)-1], schedule.Subtree{First: left.First, Size: left.Size + t.Size}
	}
	return append(trees, t)
}

// subtreesOf returns the largest subtrees whose ranks are all on the hosts from first to end-1.
func subtreesOf(b *schedule.Builder, first, end int) (trees []schedule.Subtree) {
	if end == first+1 {
		for _, rank := range b.Hosts[first] {
			trees = push(trees, schedule.Subtree{First: rank, Size: 1}, b.Size())
		}
		return trees
	}
	for _, t := range b.Subtrees {
		if host := b.HostOf[t.First]; host >= first && host < end {
			trees = push(trees, t, b.Size())
		}
	}
	return trees
}

// merge folds the pieces to those of the largest subtrees that they make up.
func (s *sum) merge(b *schedule.Builder) {
	s.sort()
	var trees []schedule.Subtree
	for _, p := range s.pieces {
		trees = push(trees, p.Subtree, b.Size())
	}
	rest, merged := s.pieces, make([]piece, len(trees))
	for i, t := range trees {
		var within []piece
		within, rest = splitAt(rest, t.End())
		merged[i] = within[0]
		if len(within) > 1 {
			merged[i] = piece{t, s.toPartial(b, t, within)}
		}
	}
	s.pieces = merged
}

func (s *sum) sort() { slices.SortFunc(s.pieces, func(a, b piece) int { return a.First - b.First }) }

// splitAt divides pieces into those before a rank and the others.
func splitAt(pieces []piece, rank int) (before, after []piece) {
	i, _ := slices.BinarySearchFunc(pieces, rank, func(p piece, rank int) int { return p.First - rank })
	return pieces[:i], pieces[i:]
}

// toPartial returns the partial result of a subtree that some pieces make up.
func (s *sum) toPartial(b *schedule.Builder, t schedule.Subtree, pieces []piece) schedule.Ref {
	if len(pieces) == 1 && t.Size > 1 {
		return pieces[0].ref
	}
	srcs := s.operands(b, t, pieces)
	dst := b.Partial(b.In(s.block))
	b.Fold(dst, srcs...)
	return dst
}

// finish folds a sum that has all ranks to the block's result, which it returns.
func (s *sum) finish(b *schedule.Builder) schedule.Ref {
	s.sort()
	srcs := s.operands(b, schedule.Subtree{Size: b.Size()}, s.pieces)
	dst := b.Result(s.block)
	b.Fold(dst, srcs...)
	return dst
}

// operands returns the sources of the last fold of a subtree that some pieces make up, and frees them.
func (s *sum) operands(b *schedule.Builder, t schedule.Subtree, pieces []piece) (srcs []schedule.Ref) {
	// A single fold has the right order if all pieces are equally large. The last may also
	// be smaller, as long as it holds partial results like the others.
	first, last := pieces[0], pieces[len(pieces)-1]
	uneven := slices.ContainsFunc(pieces[:len(pieces)-1], func(p piece) bool { return p.Size != first.Size })
	if !uneven && last.Size <= first.Size && (last.Size == 1) == (first.Size == 1) {
		srcs = refsOf(pieces)
	} else {
		left, right := t.Halves()
		before, after := splitAt(pieces, right.First)
		srcs = []schedule.Ref{s.toPartial(b, left, before), s.toPartial(b, right, after)}
	}
	b.Free(srcs...)
	return srcs
}

func refsOf(pieces []piece) []schedule.Ref {
	refs := make([]schedule.Ref, len(pieces))
	for i, p := range pieces {
		refs[i] = p.ref
	}
	return refs
}

// mergeSums merges some sums, and ends the round so that they can be sent.
func mergeSums(b *schedule.Builder, sums []*sum) {
	for _, s := range sums {
		s.merge(b)
	}
	b.EndRound()
}

// blocksOf returns the blocks of a transfer that carries some sums, which have been merged.
func blocksOf(sums []*sum) (refs []schedule.Ref) {
	for _, s := range sums {
		refs = append(refs, refsOf(s.pieces)...)
	}
	return refs
}

// receiveSums adds to some sums what a peer has merged for the hosts from first to end-1.
func receiveSums(b *schedule.Builder, sums []*sum, peer, first, end int) {
	var refs []schedule.Ref
	trees := subtreesOf(b, first, end)
	for _, s := range sums {
		for _, t := range trees {
			temp := b.Partial
			if t.Size == 1 {
				temp = b.Temp
			}
			refs = append(refs, temp(b.In(s.block)))
			s.pieces = append(s.pieces, piece{t, refs[len(refs)-1]})
		}
	}
	b.Recv(peer, refs...)
}

// ownSums returns ownSum for the first blocks.
func ownSums(b *schedule.Builder, blocks int) []*sum {
	sums := make([]*sum, blocks)
	for block := range sums {
		sums[block] = ownSum(b, block)
	}
	return sums
}

// finishSums returns the results of some sums that have all ranks.
func finishSums(b *schedule.Builder, sums []*sum) []schedule.Ref {
	results := make([]schedule.Ref, len(sums))
	for i, s := range sums {
		results[i] = s.finish(b)
	}
	return results
}
