// Package algorithm holds the algorithms that run as schedules, and chooses among them.
//
// In every algorithm, each rank depends on a message from every other rank, directly or
// through others. So no rank can finish a call that another rank made with different
// arguments.
//
// The functions have no side effects and may run concurrently.
package algorithm

import (
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/settings"
)

// Algorithm is one way to carry out a collective.
type Algorithm struct {
	Name   string
	Record func(*schedule.Builder)
	// Cost returns its time in picoseconds, for blocks of n bytes.
	Cost func(m *Machine, n int64) int64
}

var (
	halvingAlgorithm  = &Algorithm{settings.Halving, halving, halvingCost}
	doublingAlgorithm = &Algorithm{settings.Doubling, doubling, perSlab(doublingCost)}
	reduceScatters    = []*Algorithm{
		{settings.Doubling, doubling, perSlab(reduceScatterDoublingCost)},
		{settings.Direct, flat(hierarchical), perSlab(reduceScatterDirectCost)},
		{settings.Hierarchical, hierarchical, perSlab(reduceScatterHierarchicalCost)},
	}
	pairwiseAlgorithm = &Algorithm{settings.Direct, pairwise, perSlab(pairwiseCost)}
	allgathers        = []*Algorithm{
		{settings.Doubling, bruckAllgather, perSlab(bruckAllgatherCost)},
		pairwiseAlgorithm,
		{settings.Hierarchical, hierarchicalAllgather, perSlab(hierarchicalAllgatherCost)},
	}
	scans           = []*Algorithm{{settings.Doubling, scan, perSlab(scanCost)}}
	linearAlgorithm = &Algorithm{settings.Direct, pairwise, perSlab(linearCost)}

	byKind = [coll.Kinds][]*Algorithm{
		coll.Barrier: {{settings.Doubling, dissemination, disseminationCost}},
		coll.Allreduce: {
			doublingAlgorithm,
			{settings.Direct, flat(hierarchical), perSlabOfVector(directCost)},
			{settings.Hierarchical, hierarchical, perSlabOfVector(hierarchicalCost)},
			halvingAlgorithm,
		},
		coll.Reduce: {
			doublingAlgorithm,
			{settings.Direct, flat(hierarchical), perSlabOfVector(directReduceCost)},
			{settings.Hierarchical, hierarchical, perSlabOfVector(hierarchicalReduceCost)},
			halvingAlgorithm,
		},
		coll.Bcast: {
			{settings.Doubling, binomialBcast, perSlab(binomialBcastCost)},
			{settings.Direct, flat(scatterBcast), perSlabOfVector(directBcastCost)},
			{settings.Hierarchical, scatterBcast, perSlabOfVector(hierarchicalBcastCost)},
		},
		coll.Gather:         {{settings.Doubling, binomialGather, perSlab(binomialCost)}, linearAlgorithm},
		coll.Gatherv:        {linearAlgorithm},
		coll.Scatter:        {{settings.Doubling, binomialScatter, perSlab(binomialCost)}, linearAlgorithm},
		coll.Scatterv:       {linearAlgorithm},
		coll.Allgather:      allgathers,
		coll.Allgatherv:     allgathers,
		coll.Alltoall:       {{settings.Doubling, bruckAlltoall, perSlab(bruckAlltoallCost)}, pairwiseAlgorithm},
		coll.Alltoallv:      {{settings.Direct, pairwise, perSlab(alltoallvCost)}},
		coll.ReduceScatter:  reduceScatters,
		coll.ReduceScatterv: reduceScatters,
		coll.Scan:           scans,
		coll.Exscan:         scans,
		coll.Split:          allgathers,
		coll.Bind:           allgathers,
	}
)

// For returns the algorithms of a collective. If any of them has each rank talk to only O(log
// p) peers, it is the first.
func For(k coll.Kind) []*Algorithm { return byKind[k] }

// Names returns the names of the algorithms.
func Names() (names []string) {
	for _, a := range byKind[coll.Allreduce] { // Allreduce has an algorithm of every name
		names = append(names, a.Name)
	}
	return names
}

// Up to maxShortBytes in a block, Choose takes the algorithm with O(log p) peers and ignores
// the costs. The costs leave out connecting to a peer, which takes as long as a hundred
// messages.
const maxShortBytes = 256

// Choose returns the algorithm that a setting names, or else the cheapest for blocks of
// this many bytes.
func Choose(setting string, k coll.Kind, m *Machine, bytes int) *Algorithm {
	all := byKind[k]
	for _, a := range all {
		if a.Name == setting {
			return a
		}
	}
	best := all[0]
	if bytes <= maxShortBytes || len(all) == 1 {
		return best
	}
	least := best.Cost(m, int64(bytes))
	for _, a := range all[1:] {
		if time := a.Cost(m, int64(bytes)); time < least {
			best, least = a, time
		}
	}
	return best
}

// flat returns a variant of an algorithm that treats every rank as if it had its own host.
func flat(algorithm func(*schedule.Builder)) func(*schedule.Builder) {
	return func(b *schedule.Builder) {
		b.Placement = schedule.OnePerHost(b.Size())
		algorithm(b)
	}
}
