package algorithm

import "github.com/gompirun/gompi/internal/coll/schedule"

// bruckAllgather is Bruck's allgather. Each rank holds consecutive blocks, starting with its
// own, and every round doubles their number.
// Cost: ceil(log2 p) rounds, in which a rank receives each block once.
func bruckAllgather(b *schedule.Builder) {
	p := b.Size()
	blocks := []schedule.Ref{b.In(0)}
	for i := 1; i < p; i++ {
		blocks = append(blocks, b.Out(b.Wrap(b.Rank+i)))
	}
	for mask := 1; mask < p; mask *= 2 {
		count := min(mask, p-mask)
		shift(b, -mask, blocks[:count], blocks[mask:][:count])
	}
	b.Copy(b.Out(b.Rank), b.In(0))
}

// bruckAlltoall is Bruck's all-to-all. A block reaches its destination in several hops, one
// for each bit that is set in the distance between the two ranks.
// Cost: ceil(log2 p) rounds, each carrying about half of the blocks.
func bruckAlltoall(b *schedule.Builder) {
	p := b.Size()
	held, spare := make([]schedule.Ref, p), make([]schedule.Ref, p) // by distance
	for distance := range p {
		held[distance] = b.In(b.Wrap(b.Rank + distance))
	}
	for mask := 1; mask < p; mask *= 2 {
		var send, recv []schedule.Ref
		for distance := mask; distance < p; distance = (distance + 1) | mask {
			if spare[distance].Area != schedule.Temp {
				spare[distance] = b.Temp(b.In(0))
			}
			send, recv = append(send, held[distance]), append(recv, spare[distance])
			held[distance], spare[distance] = spare[distance], held[distance]
		}
		shift(b, mask, send, recv)
	}
	for distance, block := range held {
		b.Copy(b.Out(b.Wrap(b.Rank-distance)), block)
	}
}
