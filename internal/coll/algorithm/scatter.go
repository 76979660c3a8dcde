package algorithm

import "github.com/gompirun/gompi/internal/coll/schedule"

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
