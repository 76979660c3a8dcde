package schedule

// Everyone is the root of a collective in which every rank gets the result.
const Everyone = -1

// Builder records the schedule of one rank.
type Builder struct {
	rank, size, root int
	schedule         Schedule
	round            Round
}

// Build returns what an algorithm records for one of size ranks.
func Build(algorithm func(*Builder), rank, size, root int) *Schedule {
	b := &Builder{rank: rank, size: size, root: root, schedule: Schedule{Blocks: 1}}
	algorithm(b)
	b.EndRound()
	return &b.schedule
}

// Rank returns the rank whose schedule this is.
func (b *Builder) Rank() int { return b.rank }

// Size returns the number of ranks.
func (b *Builder) Size() int { return b.size }

// Delivers reports whether a rank gets the result, and so has an Out.
func (b *Builder) Delivers(rank int) bool { return b.root == Everyone || b.root == rank }

// Cut divides In and Out into blocks of about equal length. They start as one block each.
func (b *Builder) Cut(blocks int) { b.schedule.Blocks = blocks }

// In names a block of the source.
func (b *Builder) In(block int) Ref { return Ref{In, block} }

// Out names a block of the destination.
func (b *Builder) Out(block int) Ref { return Ref{Out, block} }

// Result names a place for a block of the result: in Out if this rank has one.
func (b *Builder) Result(block int) Ref {
	if b.Delivers(b.rank) {
		return b.Out(block)
	}
	return b.Temp(b.In(block))
}

// Temp names a new block for as many elements as like has.
func (b *Builder) Temp(like Ref) Ref { return b.temp(TempBlock{Like: like}) }

// Partial names a new block for as many partial results as like has elements.
func (b *Builder) Partial(like Ref) Ref { return b.temp(TempBlock{Like: like, Partial: true}) }

func (b *Builder) temp(t TempBlock) Ref {
	b.schedule.Temps = append(b.schedule.Temps, t)
	return Ref{Temp, len(b.schedule.Temps) - 1}
}

// Send adds a send to the round. A transfer after a fold starts a new round.
func (b *Builder) Send(to int, src Ref) {
	b.endFolds()
	b.round.Sends = append(b.round.Sends, Transfer{to, src})
}

// Recv adds a receive to the round. A transfer after a fold starts a new round.
func (b *Builder) Recv(from int, dst Ref) {
	b.endFolds()
	b.round.Recvs = append(b.round.Recvs, Transfer{from, dst})
}

// Fold adds a fold, which runs once the round's transfers are complete.
func (b *Builder) Fold(dst Ref, srcs ...Ref) { b.round.Folds = append(b.round.Folds, Fold{dst, srcs}) }

func (b *Builder) endFolds() {
	if len(b.round.Folds) > 0 {
		b.EndRound()
	}
}

// EndRound makes later steps wait for those so far.
func (b *Builder) EndRound() {
	if r := b.round; len(r.Sends)+len(r.Recvs)+len(r.Folds) > 0 {
		b.schedule.Rounds = append(b.schedule.Rounds, r)
	}
	b.round = Round{}
}
