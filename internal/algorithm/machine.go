package algorithm

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/schedule"
)

// Link holds what messages cost, in picoseconds. They are integers so that every rank
// computes the same costs, on any processor.
type Link struct {
	Latency int64 // from a message's last byte leaving to its arrival
	Message int64 // between two messages that a rank sends, or two that it receives
	Byte    int64 // for each byte; between hosts, a host's ranks take turns in each direction
}

// Network holds what algorithms pay.
type Network struct {
	Near, Far Link  // between neighbours, and between any others
	Fold      int64 // for each byte of a source that is folded or copied
}

// Usual is about what shared memory and TCP cost.
var Usual = Network{Near: Link{2e5, 1e5, 100}, Far: Link{2e6, 6e6, 300}, Fold: 20}

// Machine is a network, and what costs need to know of a placement on it.
type Machine struct {
	Network
	ranks, hosts, subtrees int64
	slab                   int64
	rootHost               int64    // ranks on the host of rank 0, which costs take for the root
	host, subtree          extremes // of their ranks

	// The most blocks that enter or leave one host, when each rank gets one from every
	// rank, subtree or host.
	fromRanks, fromSubtrees, fromHosts int64

	// The algorithms in which a rank sends at most one message in a round.
	exchange, carry, bcast, gather, allgather, alltoall rounds
}

type extremes struct{ least, most int64 }

func (e *extremes) add(n int64) {
	if e.most = max(e.most, n); e.least == 0 || n < e.least {
		e.least = n
	}
}

// rounds is the time of some rounds, as a function of the bytes in a block.
type rounds struct{ count, fixed, perByte int64 }

func (r *rounds) of(n int64) int64 { return r.fixed + n*r.perByte }

// NewMachine returns the machine of a placement. It takes O(p log p) time.
func NewMachine(net Network, p *schedule.Placement) *Machine {
	m := &Machine{
		Network: net, ranks: int64(p.Size()), hosts: int64(len(p.Hosts)), subtrees: int64(len(p.Subtrees)),
		slab: int64(schedule.Slab(p.Size())), rootHost: int64(len(p.Hosts[0])),
	}
	subtreesOn := make([]int64, m.hosts)
	for _, t := range p.Subtrees {
		m.subtree.add(int64(t.Size))
		subtreesOn[p.HostOf[t.First]]++
	}
	for host, ranks := range p.Hosts {
		here, subtrees := int64(len(ranks)), subtreesOn[host]
		others := m.ranks - here
		m.host.add(here)
		m.fromRanks = max(m.fromRanks, here*others)
		m.fromSubtrees = max(m.fromSubtrees, subtrees*others, here*(m.subtrees-subtrees))
		m.fromHosts = max(m.fromHosts, others, here*(m.hosts-1))
	}
	t := tally{Network: net, hostOf: p.HostOf, out: make([]int64, m.hosts), in: make([]int64, m.hosts)}
	m.tallyShifts(t)
	m.tallyDoubling(t)
	return m
}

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
