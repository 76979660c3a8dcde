package algorithm

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/coll/schedule"
)

// doubling is recursive doubling: a host exchanges its whole vector with the hosts that are 1,
// 2, 4, ... away, and folds what it receives.
//
// If the number of hosts h is not a power of two, they form one complete subtree for each bit
// that is set in h, the largest first. Each subtree first reduces on its own. Its leaders are its
// first hosts, as many as the smallest subtree has. The leaders combine the subtrees' results
// from right to left, and then broadcast the total to the other hosts.
//
// Cost: log2 h rounds when h is a power of two and under 2 log2 h + 1 otherwise, each
// carrying the whole vector once for each piece of the sum so far.
func doubling(b *schedule.Builder) {
	me, hosts, blocks := b.Host, len(b.Hosts), 1
	if b.SrcCut {
		blocks = b.Size()
	}
	sums := ownSums(b, blocks)
	exchange := func(peer, first, end int) {
		mergeSums(b, sums)
		b.Send(peer, blocksOf(sums)...)
		receiveSums(b, sums, peer, first, end)
	}
	start, size := subtreeOf(me, hosts)
	for mask := 1; mask < size; mask *= 2 {
		first := (me ^ mask) &^ (mask - 1)
		exchange(me^mask, first, first+mask)
	}
	if size == hosts {
		finishSums(b, sums)
		return
	}

	largest, leaders, offset := 1<<(bits.Len(uint(hosts))-1), hosts&-hosts, me-start
	if offset < leaders && start > 0 && start+size < hosts {
		mergeSums(b, sums)
		receiveSums(b, sums, me+size, start+size, hosts)
	}
	var results []schedule.Ref
	switch {
	case offset >= leaders:
	case start == 0:
		exchange(largest+offset, largest, hosts)
		results = finishSums(b, sums)
	case start == largest:
		exchange(offset, 0, largest)
		results = finishSums(b, sums)
	default:
		mergeSums(b, sums)
		b.Send(me-(start&-start), blocksOf(sums)...) // the subtree before is as large as the lowest bit of start
	}
	b.EndRound()
	for block := len(results); block < blocks; block++ {
		results = append(results, b.Result(block))
	}
	if me < largest {
		bcastWithin(b, results, 0, largest, leaders)
	} else {
		bcastWithin(b, results, largest, hosts-largest, leaders)
	}
}

// subtreeOf returns the largest complete subtree that holds a host.
func subtreeOf(host, hosts int) (start, size int) {
	size = 1 << (bits.Len(uint(host^hosts)) - 1)
	return host &^ (size - 1), size
}

// bcastWithin broadcasts blocks among the count hosts that begin at start. The first have of
// these hosts hold the blocks already.
func bcastWithin(b *schedule.Builder, blocks []schedule.Ref, start, count, have int) {
	for offset := b.Host - start; have < count; have *= 2 {
		switch {
		case offset < have && offset+have < count:
			b.Send(start+offset+have, blocks...)
		case offset >= have && offset < 2*have:
			b.Recv(start+offset-have, blocks...)
		}
		b.EndRound()
	}
}
