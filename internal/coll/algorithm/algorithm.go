// Package algorithm holds the algorithms that run as schedules, and chooses among them.
//
// In each of them every rank hears, through others, from every rank. So no rank finishes
// a call that another has made differently. Everything here is pure.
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
	halved         = &Algorithm{settings.Halving, halving, halvingCost}
	doubled        = &Algorithm{settings.Doubling, doubling, slabs(doublingCost)}
	reduceScatters = []*Algorithm{
		{settings.Doubling, doubling, slabs(scatteredDoublingCost)},
		{settings.Direct, apart(hierarchical), slabs(scatteredDirectCost)},
		{settings.Hierarchical, hierarchical, slabs(scatteredHierarchicalCost)},
	}
	paired     = &Algorithm{settings.Direct, pairwise, slabs(pairwiseCost)}
	allgathers = []*Algorithm{
		{settings.Doubling, bruckAllgather, slabs(bruckAllgatherCost)},
		paired,
		{settings.Hierarchical, hierarchicalAllgather, slabs(hierarchicalAllgatherCost)},
	}
	scans  = []*Algorithm{{settings.Doubling, scan, slabs(scanCost)}}
	rooted = &Algorithm{settings.Direct, pairwise, slabs(rootedCost)}

	byKind = [coll.Kinds][]*Algorithm{
		coll.Barrier: {{settings.Doubling, agree, agreeCost}},
		coll.Allreduce: {
			doubled,
			{settings.Direct, apart(hierarchical), cutSlabs(directCost)},
			{settings.Hierarchical, hierarchical, cutSlabs(hierarchicalCost)},
			halved,
		},
		coll.Reduce: {
			doubled,
			{settings.Direct, apart(hierarchical), cutSlabs(directReduceCost)},
			{settings.Hierarchical, hierarchical, cutSlabs(hierarchicalReduceCost)},
			halved,
		},
		coll.Bcast: {
			{settings.Doubling, binomialBcast, slabs(binomialBcastCost)},
			{settings.Direct, apart(scatterBcast), cutSlabs(directBcastCost)},
			{settings.Hierarchical, scatterBcast, cutSlabs(hierarchicalBcastCost)},
		},
		coll.Gather:         {{settings.Doubling, binomialGather, slabs(binomialCost)}, rooted},
		coll.Gatherv:        {rooted},
		coll.Scatter:        {{settings.Doubling, binomialScatter, slabs(binomialCost)}, rooted},
		coll.Scatterv:       {rooted},
		coll.Allgather:      allgathers,
		coll.Allgatherv:     allgathers,
		coll.Alltoall:       {{settings.Doubling, bruckAlltoall, slabs(bruckAlltoallCost)}, paired},
		coll.Alltoallv:      {{settings.Direct, pairwise, slabs(privatePairwiseCost)}},
		coll.ReduceScatter:  reduceScatters,
		coll.ReduceScatterv: reduceScatters,
		coll.Scan:           scans,
		coll.Exscan:         scans,
		coll.Split:          allgathers,
	}
)

// For returns the algorithms of a collective. The first takes O(log p) links, if any does.
func For(k coll.Kind) []*Algorithm { return byKind[k] }

// Names returns the names of the algorithms.
func Names() (names []string) {
	for _, a := range byKind[coll.Allreduce] { // which has one of each
		names = append(names, a.Name)
	}
	return names
}

// small is the size of a block up to which a collective keeps to O(log p) links, whatever
// the costs say: they leave out that a link takes a hundred messages' time to make.
const small = 256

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
	if bytes <= small || len(all) == 1 {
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

// apart returns an algorithm that pays no heed to which ranks are neighbours.
func apart(algorithm func(*schedule.Builder)) func(*schedule.Builder) {
	return func(b *schedule.Builder) {
		b.Placement = schedule.Apart(b.Size())
		algorithm(b)
	}
}
