package algorithm

import (
	"math"
	"math/bits"
)

// A cost returns picoseconds for blocks of n bytes. Those named after an algorithm are for
// one slab.
type cost = func(m *Machine, n int64) int64

// slabs returns the cost of blocks of any length. It leaves out that two slabs overlap, and
// stops at the largest int64.
func slabs(one cost) cost {
	return func(m *Machine, n int64) int64 {
		if n <= m.slab {
			return one(m, n)
		}
		full := (n - 1) / m.slab
		over, time := bits.Mul64(uint64(full), uint64(one(m, m.slab)))
		if over != 0 || time > math.MaxInt64/2 {
			return math.MaxInt64
		}
		return int64(time) + one(m, n-full*m.slab)
	}
}

// cutSlabs is slabs for an algorithm that cuts a vector into a block for each rank.
func cutSlabs(one cost) cost {
	all := slabs(one)
	return func(m *Machine, n int64) int64 { return all(m, (n+m.ranks-1)/m.ranks) }
}

// burst is a round in which a rank sends or receives many messages of n bytes: near of them
// within its host and far beyond it, where the host passes on crossing of them in all.
func (m *Machine) burst(near, far, crossing, n int64) int64 {
	busy := near*(m.Near.Message+n*m.Near.Byte) + far*m.Far.Message
	switch {
	case far > 0:
		return m.Far.Latency + max(busy+n*m.Far.Byte, m.Far.Message+crossing*n*m.Far.Byte)
	case near > 0:
		return m.Near.Latency + busy
	}
	return 0
}

func (m *Machine) allToAll(n int64) int64 {
	on := func(host int64) int64 { return m.burst(host-1, m.ranks-host, m.fromRanks, n) }
	return max(on(m.host.least), on(m.host.most))
}

func (m *Machine) rootToAll(n int64) int64 {
	return m.burst(m.rootHost-1, m.ranks-m.rootHost, m.ranks-m.rootHost, n)
}

func agreeCost(m *Machine, _ int64) int64 { return m.allgather.fixed }

func doublingCost(m *Machine, n int64) int64 {
	return m.exchange.of(n) + m.carry.of(n) + 2*m.exchange.count*n*m.Fold
}

var halvingSlabs = slabs(func(m *Machine, n int64) int64 {
	oneWay := m.halve.of(n)
	return max(oneWay, m.remainder.of(n)) + oneWay + m.remainder.of(n) + m.halveFolds*n*m.Fold
})

func halvingCost(m *Machine, n int64) int64 {
	blocks := int64(holders(int(m.ranks)))
	return halvingSlabs(m, (n+blocks-1)/blocks)
}

func scatteredDoublingCost(m *Machine, n int64) int64 {
	return doublingCost(m, m.ranks*n) + 2*(m.exchange.count+m.carry.count)*m.ranks*n*m.Fold
}

func scanCost(m *Machine, n int64) int64 {
	time := m.exchange.of(n) + (4*m.exchange.count-2)*n*m.Fold
	if m.ranks&(m.ranks-1) != 0 {
		time += agreeCost(m, 0)
	}
	return time
}

func scatteredDirectCost(m *Machine, n int64) int64 { return m.allToAll(n) + m.ranks*n*m.Fold }

func scatteredHierarchicalCost(m *Machine, n int64) int64 {
	remote := m.ranks - m.host.least
	in := func(subtree int64) (time int64) {
		share := (m.ranks + subtree - 1) / subtree
		if subtree > 1 {
			time = m.burst(m.ranks-share, 0, 0, n) + m.ranks*n*m.Fold
		}
		far := min((remote+subtree-1)/subtree, share-1)
		return time + m.burst(share-1-far, far, m.fromSubtrees, n)
	}
	return max(in(m.subtree.least), in(m.subtree.most)) + m.subtrees*n*m.Fold
}

func distributeCost(m *Machine, n int64) int64 {
	on := func(host int64) int64 {
		carried := (m.ranks - 1) / host
		return m.burst(0, max(m.hosts-1, carried), m.fromHosts, n) + m.burst((carried+1)*(host-1), 0, 0, n)
	}
	return max(on(m.host.least), on(m.host.most))
}

func directCost(m *Machine, n int64) int64 { return scatteredDirectCost(m, n) + m.allToAll(n) }

func hierarchicalCost(m *Machine, n int64) int64 {
	return scatteredHierarchicalCost(m, n) + distributeCost(m, n)
}

func directReduceCost(m *Machine, n int64) int64 { return scatteredDirectCost(m, n) + m.rootToAll(n) }

func hierarchicalReduceCost(m *Machine, n int64) int64 {
	return scatteredHierarchicalCost(m, n) + m.rootToAll(n)
}

func pairwiseCost(m *Machine, n int64) int64 { return m.allToAll(n) + n*m.Fold }

func privatePairwiseCost(m *Machine, n int64) int64 { return pairwiseCost(m, n) + agreeCost(m, 0) }

func rootedCost(m *Machine, n int64) int64 { return m.rootToAll(n) + n*m.Fold + agreeCost(m, 0) }

func hierarchicalAllgatherCost(m *Machine, n int64) int64 { return distributeCost(m, n) + n*m.Fold }

func bruckAllgatherCost(m *Machine, n int64) int64 { return m.allgather.of(n) + n*m.Fold }

func bruckAlltoallCost(m *Machine, n int64) int64 { return m.alltoall.of(n) + m.ranks*n*m.Fold }

func binomialCost(m *Machine, n int64) int64 { return m.gather.of(n) + n*m.Fold }

func binomialBcastCost(m *Machine, n int64) int64 { return m.bcast.of(n) }

func directBcastCost(m *Machine, n int64) int64 { return m.rootToAll(n) + m.allToAll(n) }

func hierarchicalBcastCost(m *Machine, n int64) int64 { return m.rootToAll(n) + distributeCost(m, n) }
