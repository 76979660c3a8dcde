package algorithm

import "github.com/gompirun/gompi/internal/coll/schedule"

// bruckAllgather doubles, in each round, the run of blocks from its own on that a rank has.
// Cost: ceil(log2 p) rounds, in which a rank gets each block once.
func bruckAllgather(b *schedule.Builder) {
	p := b.Size()
	blocks := []schedule.Ref{b.In(0)}
	for i := 1; i < p; i++ {
		blocks = append(blocks, b.Out(b.Ring(b.Rank+i)))
	}
	for reach := 1; reach < p; reach *= 2 {
		count := min(reach, p-reach)
		shift(b, -reach, blocks[:count], blocks[reach:][:count])
	}
	b.Copy(b.Out(b.Rank), b.In(0))
}

// bruckAlltoall takes each block round the ring in hops, one for each bit of its distance.
// Cost: ceil(log2 p) rounds, each carrying about half of the blocks.
func bruckAlltoall(b *schedule.Builder) {
	p := b.Size()
	held, spare := make([]schedule.Ref, p), make([]schedule.Ref, p) // by distance
	for distance := range p {
		held[distance] = b.In(b.Ring(b.Rank + distance))
	}
	for reach := 1; reach < p; reach *= 2 {
		var send, recv []schedule.Ref
		for distance := reach; distance < p; distance = (distance + 1) | reach {
			if spare[distance].Area != schedule.Temp {
				spare[distance] = b.Temp(b.In(0))
			}
			send, recv = append(send, held[distance]), append(recv, spare[distance])
			held[distance], spare[distance] = spare[distance], held[distance]
		}
		shift(b, reach, send, recv)
	}
	for distance, block := range held {
		b.Copy(b.Out(b.Ring(b.Rank-distance)), block)
	}
}
