package algorithm

import "math/bits"

func (m *Machine) tallyShifts(t tally) {
	p := int(m.ranks)
	for reach := 1; reach < p; reach *= 2 {
		withBit := p/(2*reach)*reach + max(p%(2*reach)-reach, 0)
		t.add(&m.alltoall, func(rank int) (int, int) { return (rank + reach) % p, withBit })
		t.add(&m.allgather, func(rank int) (int, int) { return (rank + p - reach) % p, min(reach, p-reach) })
		t.add(&m.bcast, func(rank int) (int, int) { return (rank + reach) % p, when(rank < min(reach, p-reach), 1) })
		t.add(&m.gather, func(rank int) (int, int) {
			return (rank + p - reach) % p, when(rank&-rank == reach, min(reach, p-rank))
		})
	}
}

// tallyDoubling leaves out the carries among the smaller subtrees, which the largest outlasts.
func (m *Machine) tallyDoubling(t tally) {
	p := int(m.ranks)
	largest, carriers := 1<<(bits.Len(uint(p))-1), p&-p
	pair := func(reach int, among func(rank int) bool) func(int) (int, int) {
		return func(rank int) (int, int) {
			if rank^reach < p && among(rank) {
				return rank ^ reach, 1
			}
			return rank, 0
		}
	}
	for reach := 1; reach < largest; reach *= 2 {
		t.add(&m.exchange, pair(reach, func(int) bool { return true }))
	}
	if largest == p {
		return
	}
	t.add(&m.exchange, pair(largest, func(rank int) bool { return rank%largest < carriers }))
	for have := carriers; have < largest; have *= 2 {
		t.add(&m.carry, pair(have, func(rank int) bool { return rank%largest < have }))
	}
}

// tallyHalving counts one direction of the joins of complete subtrees, and the last of the
// others, which mostly overlap with them.
func (m *Machine) tallyHalving(t tally) {
	p := int(m.ranks)
	blocks := holders(p)
	for reach := 1; reach < p; reach *= 2 {
		r := &m.halve
		if 2*reach > p {
			r = &m.remainder
		}
		t.add(r, func(rank int) (int, int) {
			mine, other, both := halves(rank, p, reach)
			seat, seats := rank-mine.First, holders(mine.Size)
			switch {
			case seat >= seats || both.Size < min(2*reach, p):
			case holders(both.Size) > reach:
				return rank ^ reach, blocks / both.Size
			case mine.First > other.First:
				return other.First + seat, blocks / seats
			}
			return rank, 0
		})
		m.halveFolds += int64(2 * blocks / holders(min(2*reach, p)))
	}
	if rest := p - 1<<(bits.Len(uint(p))-1); rest > 0 && m.hosts > 1 { // each of them serves several ranks
		m.remainder.fixed += int64(blocks/holders(rest)-1) * m.Far.Message
	}
}

func when(condition bool, n int) int {
	if condition {
		return n
	}
	return 0
}

// tally times rounds on a placement.
type tally struct {
	Network
	hostOf  []int
	out, in []int64 // blocks, by host
}

// add counts a round as long as its slowest message. A rank that sends none names itself.
func (t tally) add(r *rounds, send func(rank int) (to, blocks int)) {
	clear(t.out)
	clear(t.in)
	var fixed, perByte int64
	for rank, here := range t.hostOf {
		to, blocks := send(rank)
		link, queue := t.Near, int64(blocks)
		if there := t.hostOf[to]; there != here {
			t.out[here] += queue
			t.in[there] += queue
			link, queue = t.Far, max(t.out[here], t.in[there])
		}
		bundling := 2 * int64(when(blocks > 1, blocks)) * t.Fold
		fixed, perByte = max(fixed, link.Latency+link.Message), max(perByte, queue*link.Byte+bundling)
	}
	r.count, r.fixed, r.perByte = r.count+1, r.fixed+fixed, r.perByte+perByte
}
