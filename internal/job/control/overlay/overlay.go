// Package overlay says which ranks talk to which when something concerns all of them, so that none needs more
// than O(log P) connections. It has no state and does no I/O.
//
// The ranks form a binomial graph: each is joined to those that follow it at a distance of 1, 2, 4 and so on,
// round a ring. A rank reaches all others along a binomial tree in that graph. It divides its successors into
// spans of 1, 2, 4, ... ranks and hands each span to its first rank, which does the same with the rest of it.
// Whichever rank begins, the tree uses only edges of the graph, unless it has to pass a rank that has failed.
package overlay

import (
	"math/bits"
	"sync"
)

// Direct is the size of the largest group whose ranks all talk to each other directly.
const Direct = 16

// Span is the positions from First up to End in a list of ranks.
type Span struct{ First, End int }

// Len returns the number of positions.
func (s Span) Len() int { return s.End - s.First }

// Head returns the first position alone.
func (s Span) Head() Span { return Span{s.First, s.First + 1} }

// Children returns the spans that the first rank of s hands on.
func (s Span) Children() []Span { return split(s.First+1, s.End) }

func split(first, end int) (parts []Span) {
	for length := 1; first < end; first, length = first+length, 2*length {
		parts = append(parts, Span{first, min(first+length, end)})
	}
	return parts
}

// Parts returns the spans into which a rank divides a list of n others. None has more than half of the n+1 ranks.
func Parts(n int) []Span {
	if n >= Direct {
		return split(0, n)
	}
	parts := make([]Span, n)
	for i := range parts {
		parts[i] = Span{i, i + 1}
	}
	return parts
}

// Outcome is what has come of handing a span to its first rank.
type Outcome uint8

// The outcomes.
const (
	Done  Outcome = iota // nothing more is to be done for the span
	Gone                 // the first rank has died or left
	Stuck                // the first rank is there, and does not hand the span on
)

// Cover calls hand for some spans at the same time, and then for what is left of them, until each position has
// been in a span that is done, or has been the first of one that is gone, or has been tried alone.
//
// The rank after one that is gone takes its place, which needs no further connection. It takes time to find that
// a rank is stuck, and those next to it are often on the same host, so its children are all tried at once.
func Cover(parts []Span, hand func(Span) Outcome) {
	var handing sync.WaitGroup
	for i, s := range parts {
		if i < len(parts)-1 {
			handing.Go(func() { cover(s, hand) })
		} else {
			cover(s, hand)
		}
	}
	handing.Wait()
}

func cover(s Span, hand func(Span) Outcome) {
	outcome := hand(s)
	for outcome == Gone && s.Len() > 1 {
		s.First++
		outcome = hand(s)
	}
	if outcome == Stuck && s.Len() > 1 {
		Cover(append(s.Children(), s.Head()), hand)
	}
}

// Parent returns the rank before a positive one in the binomial tree that begins at rank 0.
func Parent(rank int) int { return rank & (rank - 1) }

// Hops returns the ranks through which one of size ranks can reach another, the best first. Each is closer to
// that rank. There are none if the two are joined.
func Hops(from, to, size int) (hops []int) {
	distance := uint((to - from + size) % size)
	if size <= Direct || bits.OnesCount(distance) <= 1 {
		return nil
	}
	for step := 1 << (bits.Len(distance) - 1); step > 0; step /= 2 {
		hops = append(hops, (from+step)%size)
	}
	return hops
}
