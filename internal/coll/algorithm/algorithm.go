// Package algorithm holds the algorithms that run as schedules, and chooses among them.
//
// In every algorithm, each host depends on a message from every other host, directly or
// through others. The ranks of a host compare their calls on its board. So no rank can finish a
// call that another rank made with different arguments.
//
// A Machine belongs to one goroutine at a time. Everything else may be used concurrently.
package algorithm

import (
	"slices"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/settings"
)

// Algorithm is one way to carry out a collective. Several may have the same name.
type Algorithm struct {
	Name   string
	record func(*schedule.Builder)
	traits traits
}

type traits uint8

const (
	byHost    traits = 1 << iota // it uses the hosts' boards; otherwise every rank counts as a host
	boardless                    // it is chosen only where the algorithms that use boards cannot
)

var (
	doublingAlgorithm     = &Algorithm{settings.Doubling, doubling, byHost}
	directAlgorithm       = &Algorithm{settings.Direct, hierarchical, boardless}
	hierarchicalAlgorithm = &Algorithm{settings.Hierarchical, hierarchical, byHost}
	halvingAlgorithm      = &Algorithm{settings.Halving, halving, byHost}
	pairwiseAlgorithm     = &Algorithm{settings.Direct, pairwise, 0}
	wholeAlgorithm        = &Algorithm{settings.Hierarchical, exchangeWhole, byHost}

	reduceScatters = []*Algorithm{doublingAlgorithm, directAlgorithm, hierarchicalAlgorithm}
	allgathers     = []*Algorithm{
		{settings.Doubling, bruckAllgather, byHost},
		{settings.Direct, pairwise, boardless},
		{settings.Hierarchical, hierarchicalAllgather, byHost},
	}
	scans = []*Algorithm{{settings.Doubling, scan, 0}}

	byKind = [coll.Kinds][]*Algorithm{
		coll.Barrier:   {{settings.Doubling, dissemination, byHost}},
		coll.Allreduce: {doublingAlgorithm, directAlgorithm, hierarchicalAlgorithm, halvingAlgorithm, wholeAlgorithm},
		coll.Reduce: {
			{settings.Doubling, binomialReduce, byHost}, directAlgorithm, hierarchicalAlgorithm, halvingAlgorithm, wholeAlgorithm,
		},
		coll.Bcast: {
			{settings.Doubling, binomialBcast, byHost},
			{settings.Direct, scatterBcast, boardless},
			{settings.Hierarchical, scatterBcast, byHost},
		},
		coll.Gather:     {{settings.Doubling, binomialGather, 0}, pairwiseAlgorithm},
		coll.Gatherv:    {pairwiseAlgorithm},
		coll.Scatter:    {{settings.Doubling, binomialScatter, 0}, pairwiseAlgorithm},
		coll.Scatterv:   {pairwiseAlgorithm},
		coll.Allgather:  allgathers,
		coll.Allgatherv: allgathers,
		coll.Alltoall: {
			{settings.Doubling, bruckAlltoall, 0}, pairwiseAlgorithm, {settings.Hierarchical, hierarchicalAlltoall, byHost},
		},
		coll.Alltoallv:      {pairwiseAlgorithm},
		coll.ReduceScatter:  reduceScatters,
		coll.ReduceScatterv: reduceScatters,
		coll.Scan:           scans,
		coll.Exscan:         scans,
		coll.Split:          allgathers,
		coll.Bind:           allgathers,
	}
)

// For returns the algorithms of a collective. If any of them has each rank talk to only O(log
// p) peers, the first does.
func For(k coll.Kind) []*Algorithm { return byKind[k] }

// Names returns the names of the algorithms.
func Names() (names []string) {
	for _, a := range slices.Concat(byKind[:]...) {
		if !slices.Contains(names, a.Name) {
			names = append(names, a.Name)
		}
	}
	return names
}

// The costs leave out connecting to a peer, which takes as long as a hundred messages. So for blocks of up to
// maxShortBytes, an algorithm in which each host talks to all others is chosen only on up to maxShortHosts.
const maxShortBytes, maxShortHosts = 256, 16

// Choose returns the cheapest algorithm for blocks of this many bytes, of those that a setting names if it names any.
func (m *Machine) Choose(setting string, k coll.Kind, bytes int) *Algorithm {
	all := byKind[k]
	if len(all) == 1 {
		return all[0]
	}
	if a := m.cheapest(k, bytes, func(a *Algorithm) bool { return a.Name == setting }); a != nil {
		return a
	}
	// Between two subtrees, the binomial tree is one message. The costs would miss that any other algorithm also sends data back.
	if k == coll.Reduce && len(m.placement(all[0], k).Subtrees) == 2 {
		return all[0]
	}
	return m.cheapest(k, bytes, func(a *Algorithm) bool {
		return !m.wastesBoards(a, k) && (bytes > maxShortBytes || a == all[0] || len(m.placement(a, k).Hosts) <= maxShortHosts)
	})
}

// wastesBoards reports whether an algorithm does rank by rank what another does through the boards. Its costs leave out
// that it loses zero copy, and that all ranks on a GPU then launch kernels.
func (m *Machine) wastesBoards(a *Algorithm, k coll.Kind) bool {
	return a.traits&boardless != 0 && m.placement(byKind[k][0], k) != m.flat
}

// cheapest returns nil if no algorithm is eligible.
func (m *Machine) cheapest(k coll.Kind, bytes int, eligible func(*Algorithm) bool) (best *Algorithm) {
	var least int64
	for _, a := range byKind[k] {
		if !eligible(a) {
			continue
		}
		if time := m.Cost(a, k, bytes); best == nil || time < least {
			best, least = a, time
		}
	}
	return best
}
