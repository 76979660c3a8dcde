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
	gets := func(host int) bool { return b.Kind == coll.Allreduce || host == b.HostOf[b.Root] }
	for to, from := range eachPeer(b) {
		if gets(to) && len(results) > 0 {
			b.Send(to, results...)
		}
		if gets(b.Host) && len(owned[from]) > 0 {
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

// exchangeWhole has every host send its sum of the whole vector to all others, and fold them all.
//
// Cost: one round of h-1 messages on h hosts, which suits short vectors where the latency is high.
func exchangeWhole(b *schedule.Builder) {
	sums := ownSums(b, 1)
	mergeSums(b, sums)
	mine := blocksOf(sums)
	for to, from := range eachPeer(b) {
		b.Send(to, mine...)
		receiveSums(b, sums, from, from, from+1)
	}
	finishSums(b, sums)
}

// sourcesOf names the one block of the source of each of this host's ranks.
func sourcesOf(b *schedule.Builder) (refs []schedule.Ref) {
	for _, rank := range b.Ranks() {
		refs = append(refs, b.InOf(rank, 0))
	}
	return refs
}

// resultsFrom names the blocks of an allgather's result that come from a host.
func resultsFrom(b *schedule.Builder, host int) (refs []schedule.Ref) {
	for _, rank := range b.Hosts[host] {
		refs = append(refs, b.Out(rank))
	}
	return refs
}

// copyOwnSources completes an allgather with the blocks of this host.
func copyOwnSources(b *schedule.Builder) {
	for _, rank := range b.Ranks() {
		b.Copy(b.Out(rank), b.InOf(rank, 0))
	}
}

// hierarchicalAllgather sends the blocks of a host once to every other.
//
// Cost: one round of h-1 messages on h hosts.
func hierarchicalAllgather(b *schedule.Builder) {
	mine := sourcesOf(b)
	for to, from := range eachPeer(b) {
		b.Send(to, mine...)
		b.Recv(from, resultsFrom(b, from)...)
	}
	copyOwnSources(b)
}

// hierarchicalAlltoall sends all the blocks that go from one host to another as one transfer. On a host of several
// ranks, it needs Out to be other memory than In.
//
// Cost: one round of h-1 messages on h hosts.
func hierarchicalAlltoall(b *schedule.Builder) {
	var copies [][2]schedule.Ref
	for to, from := range eachPeer(b) {
		var send, recv []schedule.Ref
		for _, sender := range b.Ranks() {
			for _, receiver := range b.Hosts[to] {
				send = append(send, b.InOf(sender, receiver))
			}
		}
		for _, sender := range b.Hosts[from] {
			for _, receiver := range b.Ranks() {
				dst := b.OutOf(receiver, sender)
				if b.InPlace && len(b.Ranks()) == 1 {
					copies = append(copies, [2]schedule.Ref{dst, b.Temp(dst)})
					dst = copies[len(copies)-1][1]
				}
				recv = append(recv, dst)
			}
		}
		b.Send(to, send...)
		b.Recv(from, recv...)
	}
	for _, sender := range b.Ranks() {
		for _, receiver := range b.Ranks() {
			b.Copy(b.OutOf(receiver, sender), b.InOf(sender, receiver))
		}
	}
	for _, c := range copies {
		b.Copy(c[0], c[1])
	}
}

// rootBlock returns a block of a broadcast on the root's host, after it has given it to the other ranks there.
func rootBlock(b *schedule.Builder, block int) schedule.Ref {
	if len(b.Ranks()) == 1 {
		return b.In(block)
	}
	b.Copy(b.Out(block), b.InOf(b.Root, block))
	return b.Out(block)
}

// scatterBcast scatters the root's vector in blocks among the other hosts, which then run an allgather. They also
// send the root's host an empty message, so that it depends on them.
//
// Cost: two rounds, in which no host sends more than the vector.
func scatterBcast(b *schedule.Builder) {
	root, blocks := b.HostOf[b.Root], max(len(b.Hosts)-1, 1)
	blockOf := func(host int) int { return b.Wrap(host-root) - 1 }
	b.Cut(blocks)
	if b.Host == root {
		vector := make([]schedule.Ref, blocks)
		for block := range vector {
			vector[block] = rootBlock(b, block)
		}
		for step := 1; step < len(b.Hosts); step++ {
			b.Send(b.Wrap(root+step), vector[step-1])
		}
		b.EndRound()
		for step := 1; step < len(b.Hosts); step++ {
			b.Recv(b.Wrap(root + step))
		}
		return
	}
	mine := b.Out(blockOf(b.Host))
	b.Recv(root, mine)
	b.EndRound()
	b.Send(root)
	for to, from := range eachPeer(b) {
		if to != root {
			b.Send(to, mine)
		}
		if from != root {
			b.Recv(from, b.Out(blockOf(from)))
		}
	}
}
