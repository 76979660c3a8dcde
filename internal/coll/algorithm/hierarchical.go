package algorithm

import (
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// hierarchical gives each block to a host as its owner. The owner collects a partial result of
// the block from each subtree that lies within another host, folds these with the sources of its
// own ranks, and sends the result to the hosts that need it.
//
// Cost: a block crosses the network once from each subtree and once to each host. That is two
// rounds of h-1 messages on h hosts, and as few bytes as any algorithm moves.
func hierarchical(b *schedule.Builder) {
	owners := b.HostOf
	if !b.SrcCut {
		owners = ownersOfVector(b)
		b.Cut(len(owners))
	}
	owned := make([][]*sum, len(b.Hosts))
	for block, host := range owners {
		owned[host] = append(owned[host], ownSum(b, block))
		if host != b.Host {
			owned[host][len(owned[host])-1].merge(b)
		}
	}
	for to, from := range eachPeer(b) {
		b.Send(to, blocksOf(owned[to])...)
		receiveSums(b, owned[b.Host], from, from, from+1)
	}
	results := finishSums(b, owned[b.Host])
	b.EndRound()
	if b.SrcCut {
		return
	}
	for to, from := range eachPeer(b) {
		if getsResult(b, to) && len(results) > 0 {
			b.Send(to, results...)
		}
		if getsResult(b, b.Host) && len(owned[from]) > 0 {
			var theirs []schedule.Ref
			for _, s := range owned[from] {
				theirs = append(theirs, b.Out(s.block))
			}
			b.Recv(from, theirs...)
		}
	}
}

// ownersOfVector returns the owner of each block into which a vector is divided. Hosts get a block each, unless
// there are two. A host sends one partial result for each of its subtrees where it does not own a block, and just
// the result where it does. So two hosts send equally much if the share of each is its subtrees less one.
func ownersOfVector(b *schedule.Builder) (owners []int) {
	if len(b.Hosts) != 2 || len(b.Subtrees) == 2 {
		for host := range b.Hosts {
			owners = append(owners, host)
		}
		return owners
	}
	shares := len(b.Subtrees) - 2
	blocks := 4
	first := (2*blocks*(len(subtreesOf(b, 0, 1))-1) + shares) / (2 * shares) // rounded
	for blocks > 1 && first%2 == 0 {
		blocks, first = blocks/2, first/2
	}
	owners = make([]int, blocks)
	for block := first; block < blocks; block++ {
		owners[block] = 1
	}
	return owners
}

// exchangeWhole has every host send its sum of the whole vector to all others that get the result, which fold them all.
//
// Cost: one round of h-1 messages on h hosts, which suits short vectors where the latency is high.
func exchangeWhole(b *schedule.Builder) {
	sums := ownSums(b, 1)
	mergeSums(b, sums)
	mine := blocksOf(sums)
	for to, from := range eachPeer(b) {
		if getsResult(b, to) {
			b.Send(to, mine...)
		} else {
			b.Send(to)
		}
		if getsResult(b, b.Host) {
			receiveSums(b, sums, from, from, from+1)
		} else {
			b.Recv(from)
		}
	}
	if getsResult(b, b.Host) {
		finishSums(b, sums)
	}
}

// getsResult reports whether a host needs the result of an allreduce or a reduce.
func getsResult(b *schedule.Builder, host int) bool {
	return b.Kind == coll.Allreduce || host == b.HostOf[b.Root]
}
