package algorithm

import (
	"slices"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// hierarchical gives each rank one block to reduce. It collects a partial result of that
// block from each subtree that lies within a host, and sends the result to whoever gets it.
// The ranks of a host share its work evenly.
//
// Cost: a block crosses the network once from each subtree and once to each host. Where no
// ranks are neighbours that is two rounds of p-1 messages, and as few bytes as any
// algorithm moves.
func hierarchical(b *schedule.Builder) {
	if !b.SrcCut {
		b.Cut(b.Size())
	}
	result := b.Result(b.Rank)
	foldSubtrees(b, result, schedule.Subtree{Size: b.Size()}, b.Subtrees, collect(b))
	switch {
	case b.Kind == coll.Allreduce:
		distribute(b, result, b.Out)
	case b.Kind == coll.Reduce && b.Rank != b.Root:
		b.Send(b.Root, result)
	case b.Kind == coll.Reduce:
		for step := 1; step < b.Size(); step++ {
			b.Recv(b.Ring(b.Root+step), b.Out(b.Ring(b.Root+step)))
		}
	}
}

// agent returns the rank that reduces a block for a subtree: the block's own, if it is there.
func agent(t schedule.Subtree, block int) int {
	return t.First + ((block-t.First)%t.Size+t.Size)%t.Size
}

// collect returns this rank's block, as each of the placement's subtrees has reduced it.
// That of a single rank is not widened to a partial result.
func collect(b *schedule.Builder) []schedule.Ref {
	me := b.Rank
	mine := b.Subtrees[slices.IndexFunc(b.Subtrees, func(t schedule.Subtree) bool { return t.Has(me) })]
	parts := map[int][]schedule.Ref{} // of the blocks that this rank is the agent for
	for block := range b.Size() {
		if to := agent(mine, block); to != me {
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
		if owner := b.Ring(me + step); parts[owner] != nil {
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
		b.Recv(agent(t, me), collected[i])
	}
	return collected
}

// foldSubtrees reduces tree to dst, given the values of the subtrees that make it up.
func foldSubtrees(b *schedule.Builder, dst schedule.Ref, tree schedule.Subtree, subtrees []schedule.Subtree, values []schedule.Ref) {
	// One pass keeps the order if all are equally large, or the last a smaller partial result.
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

// distribute takes each rank's own block to all the others, crossing to each host once.
// into says where a rank puts another's block.
func distribute(b *schedule.Builder, own schedule.Ref, into func(block int) schedule.Ref) {
	me, here := b.Rank, b.HostOf[b.Rank]
	porter := func(host, block int) int {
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
		b.Send(porter((here+step)%len(b.Hosts), me), own)
	}
	for block, place := range places {
		if block != me && porter(here, block) == me {
			b.Recv(block, place)
		}
	}
	b.EndRound()
	for block, place := range places {
		if from := porter(here, block); from != me {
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

// hierarchicalAllgather is the second half of hierarchical.
func hierarchicalAllgather(b *schedule.Builder) {
	distribute(b, b.In(0), b.Out)
	b.Copy(b.Out(b.Rank), b.In(0))
}

// scatterBcast has the root deal the vector out in blocks, which all then distribute. The
// root gets them back only so that it hears from every rank.
//
// Cost: the root sends the vector about twice, however many ranks there are.
func scatterBcast(b *schedule.Builder) {
	b.Cut(b.Size())
	if b.Rank != b.Root {
		b.Recv(b.Root, b.Out(b.Rank))
		b.EndRound()
		distribute(b, b.Out(b.Rank), b.Out)
		return
	}
	for step := 1; step < b.Size(); step++ {
		b.Send(b.Ring(b.Root+step), b.In(b.Ring(b.Root+step)))
	}
	b.EndRound()
	distribute(b, b.In(b.Root), func(block int) schedule.Ref { return b.Temp(b.In(block)) })
}
