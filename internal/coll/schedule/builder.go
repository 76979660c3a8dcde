package schedule

import "github.com/gompirun/gompi/internal/coll"

// Problem holds all that one rank's schedule depends on.
type Problem struct {
	*Placement
	Kind       coll.Kind
	Rank, Root int
	InPlace    bool
}

// Builder records the schedule of one rank.
type Builder struct {
	Problem
	*coll.Shape
	schedule Schedule
	round    Round
}

// Build runs an algorithm on a problem, and returns the schedule that it records.
func Build(algorithm func(*Builder), p Problem) *Schedule {
	b := &Builder{Problem: p, Shape: p.Kind.Shape(), schedule: Schedule{Blocks: [Temp]int{1, 1}}}
	if b.SrcCut {
		b.schedule.Blocks[In] = b.Size()
	}
	if b.DstCut {
		b.schedule.Blocks[Out] = b.Size()
	}
	algorithm(b)
	b.EndRound()
	return &b.schedule
}

// HasResult reports whether the collective gives a rank a result. Other ranks have no Out.
func (b *Builder) HasResult(rank int) bool { return b.Gets(rank, b.Root) }

// Wrap returns rank modulo the number of ranks. The argument may be negative.
func (b *Builder) Wrap(rank int) int { return (rank%b.Size() + b.Size()) % b.Size() }

// Cut divides In and Out evenly into the given number of blocks. It is for collectives whose
// operands do not already have a block for each rank.
func (b *Builder) Cut(blocks int) { b.schedule.Blocks = [Temp]int{blocks, blocks} }

// In names a block of the source.
func (b *Builder) In(block int) Ref { return Ref{In, block} }

// Out names a block of the destination.
func (b *Builder) Out(block int) Ref { return Ref{Out, block} }

// Result returns where to store the reduction of a block of In. That is a block of Out if the
// result is for this rank, and otherwise a new temporary block.
func (b *Builder) Result(block int) Ref {
	switch {
	case b.SrcCut && block == b.Rank:
		return b.Out(0)
	case !b.SrcCut && b.HasResult(b.Rank):
		return b.Out(block)
	}
	return b.Temp(b.In(block))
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
	b.schedule.Temps = append(b.schedule.Temps, t)
	return Ref{Temp, len(b.schedule.Temps) - 1}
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
