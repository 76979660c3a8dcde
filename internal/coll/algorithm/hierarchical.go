package algorithm

import (
	"slices"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// hierarchical makes each rank the owner of one block. The owner collects a partial result of
// its block from each subtree that lies within a host, reduces these, and sends the result to
// the ranks that need it. The ranks of a host share that host's work evenly.
//
// Cost: a block crosses the network once from each subtree and once to each host. Where no
// ranks are neighbours that is two rounds of p-1 messages, and as few bytes as any
// algorithm moves.
func hierarchical(b *schedule.Builder) {
	if !b.SrcCut {
		b.Cut(b.Size())
	}
	result := b.Result(b.Rank)
	foldSubtrees(b, result, schedule.Subtree{Size: b.Size()}, b.Subtrees, collectPartials(b))
	switch {
	case b.Kind == coll.Allreduce:
		allgatherByHost(b, result, b.Out)
	case b.Kind == coll.Reduce && b.Rank != b.Root:
		b.Send(b.Root, result)
	case b.Kind == coll.Reduce:
		for step := 1; step < b.Size(); step++ {
			b.Recv(b.Wrap(b.Root+step), b.Out(b.Wrap(b.Root+step)))
		}
	}
}

// reducerOf returns the rank that reduces a block within a subtree. That is the block's owner
// if the owner is in the subtree.
func reducerOf(t schedule.Subtree, block int) int {
	return t.First + ((block-t.First)%t.Size+t.Size)%t.Size
}

// collectPartials reduces every block within each of the placement's subtrees, and sends the
// partial results to the blocks' owners. It returns those for this rank's block, by subtree. A
// subtree of one rank sends plain elements, and not partial results.
func collectPartials(b *schedule.Builder) []schedule.Ref {
	me := b.Rank
	mine := b.Subtrees[slices.IndexFunc(b.Subtrees, func(t schedule.Subtree) bool { return t.Has(me) })]
	parts := map[int][]schedule.Ref{} // the operands of each block that this rank reduces
	for block := range b.Size() {
		if to := reducerOf(mine, block); to != me {
			b.Send(to, b.In(block))
			continue
		}
		for from := mine.First; mine.Has(from); from++ {
			part := b.In(block)
			if from != me {
				part = b.Temp(part)
				b.Recv(from, part)
			}
			parts[block] = append(parts[block], part)
		}
	}
	for block := range b.Size() {
		if srcs := parts[block]; len(srcs) > 1 {
			parts[block] = []schedule.Ref{b.Partial(b.In(block))}
			b.Fold(parts[block][0], srcs...)
		}
	}

	for step := range staggered(b.Size()) {
		if owner := b.Wrap(me + step); parts[owner] != nil {
			b.Send(owner, parts[owner]...)
		}
	}
	collected := make([]schedule.Ref, len(b.Subtrees))
	for i, t := range b.Subtrees {
		switch {
		case t == mine:
			collected[i] = parts[me][0]
			continue
		case t.Size == 1:
			collected[i] = b.Temp(b.In(me))
		default:
			collected[i] = b.Partial(b.In(me))
		}
		b.Recv(reducerOf(t, me), collected[i])
	}
	return collected
}

// foldSubtrees reduces tree to dst, given the values of the subtrees that make it up.
func foldSubtrees(b *schedule.Builder, dst schedule.Ref, tree schedule.Subtree, subtrees []schedule.Subtree, values []schedule.Ref) {
	// A single fold has the right order if all subtrees are equally large. The last may also
	// be smaller, as long as its value is a partial result like the others.
	first, last := subtrees[0], subtrees[len(subtrees)-1]
	uneven := slices.ContainsFunc(subtrees[:len(subtrees)-1], func(t schedule.Subtree) bool { return t.Size != first.Size })
	if !uneven && last.Size <= first.Size && (last.Size == 1) == (first.Size == 1) {
		b.Fold(dst, values...)
		return
	}
	reduced := func(half schedule.Subtree, lo, hi int) schedule.Ref {
		if hi-lo == 1 && half.Size > 1 {
			return values[lo]
		}
		partial := b.Partial(values[lo])
		foldSubtrees(b, partial, half, subtrees[lo:hi], values[lo:hi])
		return partial
	}
	left, right := tree.Halves()
	middle := slices.IndexFunc(subtrees, func(t schedule.Subtree) bool { return t.First == right.First })
	b.Fold(dst, reduced(left, 0, middle), reduced(right, middle, len(subtrees)))
}

// allgatherByHost sends each rank's own block to all other ranks. The block goes to one rank
// of each other host, which forwards it to its neighbours. into says where this rank stores
// another rank's block.
func allgatherByHost(b *schedule.Builder, own schedule.Ref, into func(block int) schedule.Ref) {
	me, here := b.Rank, b.HostOf[b.Rank]
	forwarder := func(host, block int) int {
		if b.HostOf[block] == host {
			return block
		}
		return b.Hosts[host][block%len(b.Hosts[host])]
	}
	places := make([]schedule.Ref, b.Size())
	for block := range places {
		if block == me {
			places[block] = own
		} else {
			places[block] = into(block)
		}
	}
	for step := 1; step < len(b.Hosts); step++ {
		b.Send(forwarder((here+step)%len(b.Hosts), me), own)
	}
	for block, place := range places {
		if block != me && forwarder(here, block) == me {
			b.Recv(block, place)
		}
	}
	b.EndRound()
	for block, place := range places {
		if from := forwarder(here, block); from != me {
			b.Recv(from, place)
			continue
		}
		for _, to := range b.Hosts[here] {
			if to != me {
				b.Send(to, place)
			}
		}
	}
}

// hierarchicalAllgather sends each block once to every host, where it is forwarded to the
// other ranks.
func hierarchicalAllgather(b *schedule.Builder) {
	allgatherByHost(b, b.In(0), b.Out)
	b.Copy(b.Out(b.Rank), b.In(0))
}

// scatterBcast scatters the root's vector in blocks, and then runs an allgather. The root
// receives the blocks too, but only so that it depends on every rank.
//
// Cost: the root sends the vector about twice, however many ranks there are.
func scatterBcast(b *schedule.Builder) {
	b.Cut(b.Size())
	if b.Rank != b.Root {
		b.Recv(b.Root, b.Out(b.Rank))
		b.EndRound()
		allgatherByHost(b, b.Out(b.Rank), b.Out)
		return
	}
	for step := 1; step < b.Size(); step++ {
		b.Send(b.Wrap(b.Root+step), b.In(b.Wrap(b.Root+step)))
	}
	b.EndRound()
	allgatherByHost(b, b.In(b.Root), func(block int) schedule.Ref { return b.Temp(b.In(block)) })
}
