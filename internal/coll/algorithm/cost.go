package algorithm

import (
	"math"
	"math/bits"
)

// A cost returns a time in picoseconds, for blocks of n bytes. The functions that are named
// after an algorithm give the time of one slab.
type cost = func(m *Machine, n int64) int64

// perSlab extends the cost of one slab to blocks of any length, by adding up their slabs. It
// ignores that the executor overlaps two slabs. The sum saturates at the largest int64.
func perSlab(one cost) cost {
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

// perSlabOfVector returns the cost of a whole vector of n bytes, for an algorithm that divides
// the vector into a block for each rank and then works slab by slab.
func perSlabOfVector(one cost) cost {
	all := perSlab(one)
	return func(m *Machine, n int64) int64 { return all(m, (n+m.ranks-1)/m.ranks) }
}

// fanOut returns the time of a round in which a rank sends, or receives, many messages of n
// bytes. Of these, near stay within its host and far go to other hosts. All the ranks of its
// host together put crossing messages on the network.
func (m *Machine) fanOut(near, far, crossing, n int64) int64 {
	busy := near*(m.IntraNode.Message+n*m.IntraNode.Byte) + far*m.InterNode.Message
	switch {
	case far > 0:
		return m.InterNode.Latency + max(busy+n*m.InterNode.Byte, m.InterNode.Message+crossing*n*m.InterNode.Byte)
	case near > 0:
		return m.IntraNode.Latency + busy
	}
	return 0
}

func (m *Machine) allToAll(n int64) int64 {
	on := func(host int64) int64 { return m.fanOut(host-1, m.ranks-host, m.fromRanks, n) }
	return max(on(m.host.least), on(m.host.most))
}

func (m *Machine) rootToAll(n int64) int64 {
	return m.fanOut(m.rootHost-1, m.ranks-m.rootHost, m.ranks-m.rootHost, n)
}

func disseminationCost(m *Machine, _ int64) int64 { return m.allgather.fixed }

func doublingCost(m *Machine, n int64) int64 {
	return m.exchange.of(n) + m.leaderBcast.of(n) + 2*m.exchange.count*n*m.Fold
}

var halvingSlabs = perSlab(func(m *Machine, n int64) int64 {
	oneWay := m.halve.of(n)
	return max(oneWay, m.remainder.of(n)) + oneWay + m.remainder.of(n) + m.halveFolds*n*m.Fold
})

func halvingCost(m *Machine, n int64) int64 {
	blocks := int64(numOwners(int(m.ranks)))
	return halvingSlabs(m, (n+blocks-1)/blocks)
}

func reduceScatterDoublingCost(m *Machine, n int64) int64 {
	return doublingCost(m, m.ranks*n) + 2*(m.exchange.count+m.leaderBcast.count)*m.ranks*n*m.Fold
}

func scanCost(m *Machine, n int64) int64 {
	time := m.exchange.of(n) + (4*m.exchange.count-2)*n*m.Fold
	if m.ranks&(m.ranks-1) != 0 {
		time += disseminationCost(m, 0)
	}
	return time
}

func reduceScatterDirectCost(m *Machine, n int64) int64 { return m.allToAll(n) + m.ranks*n*m.Fold }

func reduceScatterHierarchicalCost(m *Machine, n int64) int64 {
	remote := m.ranks - m.host.least
	in := func(subtree int64) (time int64) {
		share := (m.ranks + subtree - 1) / subtree
		if subtree > 1 {
			time = m.fanOut(m.ranks-share, 0, 0, n) + m.ranks*n*m.Fold
		}
		far := min((remote+subtree-1)/subtree, share-1)
		return time + m.fanOut(share-1-far, far, m.fromSubtrees, n)
	}
	return max(in(m.subtree.least), in(m.subtree.most)) + m.subtrees*n*m.Fold
}

func allgatherByHostCost(m *Machine, n int64) int64 {
	on := func(host int64) int64 {
		carried := (m.ranks - 1) / host
		return m.fanOut(0, max(m.hosts-1, carried), m.fromHosts, n) + m.fanOut((carried+1)*(host-1), 0, 0, n)
	}
	return max(on(m.host.least), on(m.host.most))
}

func directCost(m *Machine, n int64) int64 { return reduceScatterDirectCost(m, n) + m.allToAll(n) }

func hierarchicalCost(m *Machine, n int64) int64 {
	return reduceScatterHierarchicalCost(m, n) + allgatherByHostCost(m, n)
}

func directReduceCost(m *Machine, n int64) int64 {
	return reduceScatterDirectCost(m, n) + m.rootToAll(n)
}

func hierarchicalReduceCost(m *Machine, n int64) int64 {
	return reduceScatterHierarchicalCost(m, n) + m.rootToAll(n)
}

func pairwiseCost(m *Machine, n int64) int64 { return m.allToAll(n) + n*m.Fold }

func alltoallvCost(m *Machine, n int64) int64 { return pairwiseCost(m, n) + disseminationCost(m, 0) }

func linearCost(m *Machine, n int64) int64 {
	return m.rootToAll(n) + n*m.Fold + disseminationCost(m, 0)
}

func hierarchicalAllgatherCost(m *Machine, n int64) int64 {
	return allgatherByHostCost(m, n) + n*m.Fold
}

func bruckAllgatherCost(m *Machine, n int64) int64 { return m.allgather.of(n) + n*m.Fold }

func bruckAlltoallCost(m *Machine, n int64) int64 { return m.alltoall.of(n) + m.ranks*n*m.Fold }

func binomialCost(m *Machine, n int64) int64 { return m.gather.of(n) + n*m.Fold }

func binomialBcastCost(m *Machine, n int64) int64 { return m.bcast.of(n) }

func directBcastCost(m *Machine, n int64) int64 { return m.rootToAll(n) + m.allToAll(n) }

func hierarchicalBcastCost(m *Machine, n int64) int64 {
	return m.rootToAll(n) + allgatherByHostCost(m, n)
}
