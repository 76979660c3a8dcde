package algorithm

import "github.com/gompirun/gompi/internal/coll/schedule"

// Link holds what messages cost, in picoseconds. They are integers so that every rank
// computes the same costs, on any processor.
type Link struct {
	Latency int64 // from a message's last byte leaving to its arrival
	Message int64 // between two messages that a rank sends, or two that it receives
	Byte    int64 // for each byte; the ranks of a host share its network port in each direction
}

// Network holds the costs of messages and of folds.
type Network struct {
	IntraNode, InterNode Link  // between neighbours, and between any others
	Fold                 int64 // for each byte of a source that is folded or copied
}

// DefaultNetwork has the approximate costs of shared memory within a host and TCP between hosts.
var DefaultNetwork = Network{IntraNode: Link{2e5, 1e5, 100}, InterNode: Link{2e6, 6e6, 300}, Fold: 20}

// Machine holds a network, and the figures that the cost functions need about a placement of
// ranks on it.
type Machine struct {
	Network
	ranks, hosts, subtrees int64
	slab                   int64
	rootHost               int64  // the ranks on rank 0's host; costs assume that rank 0 is the root
	host, subtree          minMax // the fewest and the most ranks in one

	// The most blocks that enter or leave one host, when each rank gets one from every
	// rank, subtree or host.
	fromRanks, fromSubtrees, fromHosts int64

	// The rounds of the algorithms in which a rank sends at most one message in a round.
	exchange, leaderBcast, bcast, gather, allgather, alltoall, halve, remainder rounds
	halveFolds                                                                  int64 // blocks
}

type minMax struct{ least, most int64 }

func (e *minMax) add(n int64) {
	e.most = max(e.most, n)
	if e.least == 0 || n < e.least {
		e.least = n
	}
}

// rounds holds the time of a number of rounds, as a linear function of the bytes in a block.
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
	t := roundCounter{Network: net, hostOf: p.HostOf, out: make([]int64, m.hosts), in: make([]int64, m.hosts)}
	m.countShifts(t)
	m.countDoubling(t)
	m.countHalving(t)
	return m
}
