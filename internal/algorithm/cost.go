package algorithm

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/schedule"
)

// Link holds what messages cost, in picoseconds. They are integers so that every rank
// computes the same costs, on any processor.
type Link struct {
	Latency int64 // from a message's last byte leaving to its arrival
	Message int64 // that the sender spends on each message
	Byte    int64 // for each byte; between hosts, a host's ranks take turns
}

// Network holds what algorithms pay.
type Network struct {
	Near, Far Link  // between neighbours, and between any others
	Fold      int64 // for each byte of a source that is folded
}

// Usual is about what shared memory and TCP cost.
var Usual = Network{Near: Link{2e5, 1e5, 100}, Far: Link{2e6, 6e6, 300}, Fold: 20}

// Machine is a network, and what costs need to know of a placement on it.
type Machine struct {
	Network
	ranks, hosts int64
	most         int64 // ranks on one host
	subtrees     int64
	smallest     int64 // ranks in a subtree, leaving out the last
}

// NewMachine returns the machine of a placement.
func NewMachine(net Network, p *schedule.Placement) *Machine {
	m := &Machine{Network: net, ranks: int64(p.Size()), hosts: int64(len(p.Hosts)), subtrees: int64(len(p.Subtrees))}
	for _, ranks := range p.Hosts {
		m.most = max(m.most, int64(len(ranks)))
	}
	m.smallest = int64(p.Subtrees[0].Size)
	for _, t := range p.Subtrees[:len(p.Subtrees)-1] {
		m.smallest = min(m.smallest, int64(t.Size))
	}
	return m
}

func log2(p int64) int64 { return int64(bits.Len64(uint64(p - 1))) }

// near is a round in which a rank sends its neighbours some messages, of n bytes in all.
func (m *Machine) near(messages, n int64) int64 {
	if messages == 0 {
		return 0
	}
	return m.Near.Latency + messages*m.Near.Message + n*m.Near.Byte
}

// far is a round in which a rank sends some messages to other hosts, and its host n bytes.
func (m *Machine) far(messages, n int64) int64 {
	if m.hosts == 1 {
		return m.near(messages, n/m.most)
	}
	return m.Far.Latency + messages*m.Far.Message + n*m.Far.Byte
}

// toAll is a round in which every rank sends n bytes to every other.
func (m *Machine) toAll(n int64) int64 {
	if m.hosts == 1 {
		return m.near(m.ranks-1, (m.ranks-1)*n)
	}
	remote := m.ranks - m.most
	return m.far(remote, remote*m.most*n) + (m.most-1)*(m.Near.Message+n*m.Near.Byte)
}

func agreeCost(m *Machine, _ int64) int64 { return log2(m.ranks) * m.far(1, 0) }

func doublingCost(m *Machine, n int64) int64 {
	rounds, near := log2(m.ranks)+int64(bits.Len64(uint64(m.ranks/(m.ranks&-m.ranks))))-1, log2(m.smallest)
	return near*m.near(1, n) + (rounds-near)*m.far(1, m.most*n) + rounds*2*n*m.Fold
}

func scatteredDoublingCost(m *Machine, n int64) int64 { return doublingCost(m, m.ranks*n) }

func scatteredDirectCost(m *Machine, n int64) int64 { return m.toAll(n) + m.ranks*n*m.Fold }

func scatteredHierarchicalCost(m *Machine, n int64) int64 {
	size := m.ranks / m.subtrees
	within := m.ranks - m.subtrees
	return m.near(within, within*n) + m.far(m.subtrees-1, m.most/size*(m.ranks-m.most)*n) + (m.ranks+m.subtrees)*n*m.Fold
}

func hierarchicalAllgatherCost(m *Machine, n int64) int64 {
	within := m.ranks - m.hosts
	return m.far(m.hosts-1, (m.ranks-m.most)*n) + m.near(within, within*n)
}

func directCost(m *Machine, n int64) int64 {
	return scatteredDirectCost(m, n/m.ranks) + m.toAll(n/m.ranks)
}

func hierarchicalCost(m *Machine, n int64) int64 {
	return scatteredHierarchicalCost(m, n/m.ranks) + hierarchicalAllgatherCost(m, n/m.ranks)
}

func pairwiseCost(m *Machine, n int64) int64 { return m.toAll(n) }

func fromRootCost(m *Machine, n int64) int64 {
	if m.hosts == 1 {
		return m.toAll(n)
	}
	return m.far(m.ranks-m.most, (m.ranks-m.most)*n) + m.near(m.most-1, (m.most-1)*n)
}

func rootedCost(m *Machine, n int64) int64 { return fromRootCost(m, n) + agreeCost(m, 0) }

func bruckAllgatherCost(m *Machine, n int64) int64 {
	return agreeCost(m, 0) + m.far(0, m.most*(m.ranks-1)*n) + 2*m.ranks*n*m.Fold
}

func bruckAlltoallCost(m *Machine, n int64) int64 {
	return log2(m.ranks) * (m.far(1, m.most*m.ranks/2*n) + m.ranks*n*m.Fold)
}

func binomialCost(m *Machine, n int64) int64 {
	return agreeCost(m, 0) + m.far(0, (m.ranks-1)*n) + 2*m.ranks*n*m.Fold
}

func binomialBcastCost(m *Machine, n int64) int64 {
	return agreeCost(m, 0) + log2(m.smallest)*n*m.Near.Byte + (log2(m.ranks)-log2(m.smallest))*m.most*n*m.Far.Byte
}

func directBcastCost(m *Machine, n int64) int64 {
	return fromRootCost(m, n/m.ranks) + m.toAll(n/m.ranks)
}

func hierarchicalBcastCost(m *Machine, n int64) int64 {
	return fromRootCost(m, n/m.ranks) + hierarchicalAllgatherCost(m, n/m.ranks)
}
