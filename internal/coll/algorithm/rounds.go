package algorithm

import "math/bits"

func (m *Machine) countShifts(t roundCounter) {
	p := int(m.ranks)
	for mask := 1; mask < p; mask *= 2 {
		withBit := p/(2*mask)*mask + max(p%(2*mask)-mask, 0)
		t.add(&m.alltoall, func(rank int) (int, int) { return (rank + mask) % p, withBit })
		t.add(&m.allgather, func(rank int) (int, int) { return (rank + p - mask) % p, min(mask, p-mask) })
		t.add(&m.bcast, func(rank int) (int, int) { return (rank + mask) % p, when(rank < min(mask, p-mask), 1) })
		t.add(&m.gather, func(rank int) (int, int) {
			return (rank + p - mask) % p, when(rank&-rank == mask, min(mask, p-rank))
		})
	}
}

// countDoubling leaves out the messages between the leaders of the smaller subtrees. These
// overlap with the rounds of the largest subtree, which takes longer.
func (m *Machine) countDoubling(t roundCounter) {
	p := int(m.ranks)
	largest, leaders := 1<<(bits.Len(uint(p))-1), p&-p
	pair := func(mask int, among func(rank int) bool) func(int) (int, int) {
		return func(rank int) (int, int) {
			if rank^mask < p && among(rank) {
				return rank ^ mask, 1
			}
			return rank, 0
		}
	}
	for mask := 1; mask < largest; mask *= 2 {
		t.add(&m.exchange, pair(mask, func(int) bool { return true }))
	}
	if largest == p {
		return
	}
	t.add(&m.exchange, pair(largest, func(rank int) bool { return rank%largest < leaders }))
	for have := leaders; have < largest; have *= 2 {
		t.add(&m.leaderBcast, pair(have, func(rank int) bool { return rank%largest < have }))
	}
}

// countHalving counts the rounds of one direction. It counts the merges of complete subtrees,
// and only the last merge with an incomplete one, since the earlier of those mostly overlap
// with the rest.
func (m *Machine) countHalving(t roundCounter) {
	p := int(m.ranks)
	blocks := numOwners(p)
	for mask := 1; mask < p; mask *= 2 {
		r := &m.halve
		if 2*mask > p {
			r = &m.remainder
		}
		t.add(r, func(rank int) (int, int) {
			mine, other, both := siblings(rank, p, mask)
			offset, owners := rank-mine.First, numOwners(mine.Size)
			switch {
			case offset >= owners || both.Size < min(2*mask, p):
			case numOwners(both.Size) > mask:
				return rank ^ mask, blocks / both.Size
			case mine.First > other.First:
				return other.First + offset, blocks / owners
			}
			return rank, 0
		})
		m.halveFolds += int64(2 * blocks / numOwners(min(2*mask, p)))
	}
	if rest := p - 1<<(bits.Len(uint(p))-1); rest > 0 && m.hosts > 1 { // each of them serves several ranks
		m.remainder.fixed += int64(blocks/numOwners(rest)-1) * m.InterNode.Message
	}
}

func when(condition bool, n int) int {
	if condition {
		return n
	}
	return 0
}

// A roundCounter works out how long rounds take on a placement.
type roundCounter struct {
	Network
	hostOf  []int
	out, in []int64 // blocks, by host
}

// add adds to r a round that lasts as long as its slowest message. send gives each rank's
// destination and number of blocks. For a rank that sends nothing, it returns that rank.
func (t roundCounter) add(r *rounds, send func(rank int) (to, blocks int)) {
	clear(t.out)
	clear(t.in)
	var fixed, perByte int64
	for rank, here := range t.hostOf {
		to, blocks := send(rank)
		link, queue := t.IntraNode, int64(blocks)
		if there := t.hostOf[to]; there != here {
			t.out[here] += queue
			t.in[there] += queue
			link, queue = t.InterNode, max(t.out[here], t.in[there])
		}
		packing := 2 * int64(when(blocks > 1, blocks)) * t.Fold
		fixed, perByte = max(fixed, link.Latency+link.Message), max(perByte, queue*link.Byte+packing)
	}
	r.count, r.fixed, r.perByte = r.count+1, r.fixed+fixed, r.perByte+perByte
}
