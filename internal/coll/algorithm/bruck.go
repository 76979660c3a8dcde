package algorithm

import "github.com/gompirun/gompi/internal/coll/schedule"

// bruckAllgather is Bruck's allgather. Each host holds the blocks of consecutive hosts, starting
// with its own, and every round doubles their number.
// Cost: ceil(log2 h) rounds on h hosts, in which a host receives each block once.
func bruckAllgather(b *schedule.Builder) {
	hosts := len(b.Hosts)
	blocks := sourcesOf(b)
	ends := []int{0, len(blocks)} // of the blocks of the first so many hosts
	for i := 1; i < hosts; i++ {
		blocks = append(blocks, resultsFrom(b, b.Wrap(b.Host+i))...)
		ends = append(ends, len(blocks))
	}
	for mask := 1; mask < hosts; mask *= 2 {
		count := min(mask, hosts-mask)
		shift(b, -mask, blocks[:ends[count]], blocks[ends[mask]:ends[mask+count]])
	}
	copyOwnSources(b)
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
