package schedule

import "github.com/gompirun/gompi/internal/coll"

// Problem holds all that the schedule of a rank's host depends on.
type Problem struct {
	*Placement
	Kind       coll.Kind
	Rank, Root int
	InPlace    bool
	// Merged says that each subtree within this host has been folded already. The source of its first rank then holds
	// the partial results, unless that is its only rank.
	Merged bool
}

// Builder records the schedule of one host.
type Builder struct {
	Problem
	*coll.Shape
	Host int

	schedule Schedule
	round    Round
	free     map[TempBlock][]int // the temporaries that may be used again
}

// Build runs an algorithm on a problem, and returns the schedule that it records.
func Build(algorithm func(*Builder), p Problem) *Schedule {
	b := &Builder{Problem: p, Shape: p.Kind.Shape(), Host: p.HostOf[p.Rank], free: map[TempBlock][]int{}}
	b.schedule = Schedule{Placement: p.Placement, Host: b.Host, Blocks: [Temp]int{1, 1}, SameResult: !b.SrcCut}
	if b.SrcCut {
		b.schedule.Blocks[In] = b.Size()
	}
	if b.DstCut {
		b.schedule.Blocks[Out] = b.Size()
	}
	if p.Merged && b.Folds {
		b.schedule.Merged = make([]int, len(b.Ranks()))
		for _, t := range p.Subtrees {
			if p.HostOf[t.First] == b.Host {
				b.schedule.Merged[p.Local[t.First]] = t.Size
			}
		}
	}
	algorithm(b)
	b.EndRound()
	return &b.schedule
}

// Ranks returns the ranks of the host.
func (b *Builder) Ranks() []int { return b.schedule.Ranks() }

// RanksIn returns how many ranks' sources that of one of the host's ranks stands for.
func (b *Builder) RanksIn(rank int) int { return b.schedule.RanksIn(b.Local[rank]) }

// Wrap returns host modulo the number of hosts. The argument may be negative.
func (b *Builder) Wrap(host int) int { return (host%len(b.Hosts) + len(b.Hosts)) % len(b.Hosts) }

// Cut divides In and Out evenly into the given number of blocks. It is for collectives whose
// operands do not already have a block for each rank.
func (b *Builder) Cut(blocks int) { b.schedule.Blocks = [Temp]int{blocks, blocks} }

// In names a block of the source of the host's first rank.
func (b *Builder) In(block int) Ref { return Ref{In, block} }

// InOf names a block of the source of one of the host's ranks.
func (b *Builder) InOf(rank, block int) Ref {
	return Ref{In, b.Local[rank]*b.schedule.Blocks[In] + block}
}

// Out names a block of the result that the host's ranks have in common.
func (b *Builder) Out(block int) Ref { return Ref{Out, block} }

// OutOf names a block of the destination of one of the host's ranks, where each gets a result of its own.
func (b *Builder) OutOf(rank, block int) Ref {
	return Ref{Out, b.Local[rank]*b.schedule.Blocks[Out] + block}
}

// Result returns where to store the reduction of a block of In. That is a block of Out if the
// result is for this host, and otherwise a temporary block.
func (b *Builder) Result(block int) Ref {
	switch {
	case b.SrcCut && b.HostOf[block] == b.Host:
		return b.OutOf(block, 0)
	case !b.SrcCut && (b.Flow != coll.ToRoot || b.HostOf[b.Root] == b.Host):
		return b.Out(block)
	}
	// A reduction to a root is never wide, so its result can take the place of a source.
	return b.temp(TempBlock{Like: b.In(block), Result: b.Flow != coll.ToRoot})
}

// Temp adds a temporary block that has as many elements as like.
func (b *Builder) Temp(like Ref) Ref { return b.temp(TempBlock{Like: like}) }

// Partial adds a temporary block that holds a partial result for each element of like. A
// partial result may be wider than an element.
func (b *Builder) Partial(like Ref) Ref { return b.temp(TempBlock{Like: like, Partial: true}) }

func (b *Builder) temp(t TempBlock) Ref {
	if t.Like.Area == Temp {
		t.Like = b.schedule.Temps[t.Like.Index].Like
	}
	if free := b.free[t]; len(free) > 0 {
		b.free[t] = free[:len(free)-1]
		return Ref{Temp, free[len(free)-1]}
	}
	b.schedule.Temps = append(b.schedule.Temps, t)
	return Ref{Temp, len(b.schedule.Temps) - 1}
}

// Free lets Temp and Partial return some blocks again, which only the next fold still reads. It ignores
// those that are not temporary.
func (b *Builder) Free(blocks ...Ref) {
	for _, r := range blocks {
		if r.Area == Temp {
			t := b.schedule.Temps[r.Index]
			b.free[t] = append(b.free[t], r.Index)
		}
	}
}

// Send adds a send to the round. A transfer after a fold starts a new round.
func (b *Builder) Send(to int, srcs ...Ref) {
	b.endFolds()
	b.round.Sends = append(b.round.Sends, Transfer{to, srcs})
}

// Recv adds a receive to the round. A transfer after a fold starts a new round.
func (b *Builder) Recv(from int, dsts ...Ref) {
	b.endFolds()
	b.round.Recvs = append(b.round.Recvs, Transfer{from, dsts})
}

// Fold adds a fold, which runs once the round's transfers are complete.
func (b *Builder) Fold(dst Ref, srcs ...Ref) { b.round.Folds = append(b.round.Folds, Fold{dst, srcs}) }

// Copy adds a copy, which like a fold runs once the round's transfers are complete. It is only
// for collectives that have no operator.
func (b *Builder) Copy(dst, src Ref) { b.Fold(dst, src) }

func (b *Builder) endFolds() {
	if len(b.round.Folds) > 0 {
		b.EndRound()
	}
}

// EndRound ends the round, so that the steps added next wait for all earlier ones.
func (b *Builder) EndRound() {
	if r := b.round; len(r.Sends)+len(r.Recvs)+len(r.Folds) > 0 {
		b.schedule.Rounds = append(b.schedule.Rounds, r)
	}
	b.round = Round{}
}
