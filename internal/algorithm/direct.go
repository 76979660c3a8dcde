package algorithm

import "github.com/gompirun/gompi/internal/schedule"

// direct gives each rank one block to reduce: it collects that block from all others,
// folds them in one pass, and sends the result to whoever gets it.
//
// Cost: two rounds of p-1 messages, each carrying a p-th of the vector. That is as few
// bytes as any algorithm moves.
func direct(b *schedule.Builder) {
	me, p := b.Rank(), b.Size()
	b.Cut(p)
	parts := make([]schedule.Ref, p)
	parts[me] = b.In(me)
	for step := 1; step < p; step++ {
		to, from := (me+step)%p, (me+p-step)%p
		parts[from] = b.Temp(b.In(me))
		b.Send(to, b.In(to))
		b.Recv(from, parts[from])
	}
	result := b.Result(me)
	b.Fold(result, parts...)
	for step := 1; step < p; step++ {
		to, from := (me+step)%p, (me+p-step)%p
		if b.Delivers(to) {
			b.Send(to, result)
		}
		if b.Delivers(me) {
			b.Recv(from, b.Out(from))
		}
	}
}
