// Package algorithm holds the algorithms that run as schedules, and chooses among them.
//
// In each of them every rank hears, through others, from every rank. So no rank finishes
// a call that another has made differently. Everything here is pure.
package algorithm

import (
	"github.com/gompirun/gompi/internal/schedule"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shape"
)

// Algorithm is one way to carry out a collective.
type Algorithm struct {
	Name   string
	Record func(*schedule.Builder)
	// Cost returns its time in picoseconds, for blocks of n bytes.
	Cost func(m *Machine, n int64) int64
}

var (
	reductions = []*Algorithm{
		{settings.Doubling, doubling, doublingCost},
		{settings.Direct, apart(hierarchical), directCost},
		{settings.Hierarchical, hierarchical, hierarchicalCost},
	}
	reduceScatters = []*Algorithm{
		{settings.Doubling, doubling, scatteredDoublingCost},
		{settings.Direct, apart(hierarchical), scatteredDirectCost},
		{settings.Hierarchical, hierarchical, scatteredHierarchicalCost},
	}
	allgathers = []*Algorithm{
		{settings.Doubling, bruckAllgather, bruckAllgatherCost},
		{settings.Direct, pairwise, pairwiseCost},
		{settings.Hierarchical, hierarchicalAllgather, hierarchicalAllgatherCost},
	}
	scans  = []*Algorithm{{settings.Doubling, scan, doublingCost}}
	rooted = &Algorithm{settings.Direct, pairwise, rootedCost}
	paired = &Algorithm{settings.Direct, pairwise, pairwiseCost}

	byKind = [shape.Kinds][]*Algorithm{
		shape.Barrier:   {{settings.Doubling, agree, agreeCost}},
		shape.Allreduce: reductions,
		shape.Reduce:    reductions,
		shape.Bcast: {
			{settings.Doubling, binomialBcast, binomialBcastCost},
			{settings.Direct, apart(scatterBcast), directBcastCost},
			{settings.Hierarchical, scatterBcast, hierarchicalBcastCost},
		},
		shape.Gather:         {{settings.Doubling, binomialGather, binomialCost}, rooted},
		shape.Gatherv:        {rooted},
		shape.Scatter:        {{settings.Doubling, binomialScatter, binomialCost}, rooted},
		shape.Scatterv:       {rooted},
		shape.Allgather:      allgathers,
		shape.Allgatherv:     allgathers,
		shape.Alltoall:       {{settings.Doubling, bruckAlltoall, bruckAlltoallCost}, paired},
		shape.Alltoallv:      {paired},
		shape.ReduceScatter:  reduceScatters,
		shape.ReduceScatterv: reduceScatters,
		shape.Scan:           scans,
		shape.Exscan:         scans,
		shape.Split:          allgathers,
	}
)

// For returns the algorithms of a collective. The first takes O(log p) links, if any does.
func For(k shape.Kind) []*Algorithm { return byKind[k] }

// small is the size of a block up to which a collective keeps to O(log p) links, whatever
// the costs say: they leave out that a link takes a hundred messages' time to make.
const small = 256

// Choose returns the algorithm that a setting names, or else the cheapest for blocks of
// this many bytes.
func Choose(setting string, k shape.Kind, m *Machine, bytes int) *Algorithm {
	const largest = 1 << 40 // of all blocks together; keeps costs from overflowing
	n := min(int64(bytes), largest/m.ranks)
	best := byKind[k][0]
	for _, a := range byKind[k] {
		if a.Name == setting {
			return a
		}
	}
	for _, a := range byKind[k][1:] {
		if n > small && a.Cost(m, n) < best.Cost(m, n) {
			best = a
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
