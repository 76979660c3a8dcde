package algorithm

import (
	"fmt"
	"math/rand/v2"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// world holds one collective call, and the schedules of all its hosts.
type world struct {
	schedule.Problem // with the placement that the schedules are for
	*coll.Shape
	schedules []*schedule.Schedule
}

// build records the schedules that an algorithm has on the problem's placement.
func build(a *Algorithm, p schedule.Problem) *world {
	p.Placement = NewMachine(usual, p.Placement, schedule.MaxSlab).placement(a, p.Kind)
	w := &world{Problem: p, Shape: p.Kind.Shape()}
	for _, ranks := range p.Hosts {
		// Each host decides for itself whether it merges beforehand.
		p.Rank, p.Merged = ranks[0], w.Merged && ranks[0]%3 != 2
		w.schedules = append(w.schedules, schedule.Build(a.record, p))
	}
	return w
}

func (w *world) String() string {
	return fmt.Sprintf("%v on hosts %v, root %d, in place %t, merged %t", w.Kind, w.HostOf, w.Root, w.InPlace, w.Merged)
}

var (
	usual   = NetworkWith(Link{2e6, 6e6, 300})
	slow    = NetworkWith(Link{5e7, 6e6, 8000})
	fast    = NetworkWith(Link{1e6, 5e5, 40})
	distant = NetworkWith(Link{1e9, 6e6, 800})
)

func isRooted(k coll.Kind) bool {
	return k.Shape().Flow == coll.ToRoot || k.Shape().Flow == coll.FromRoot
}

// eachAlgorithm yields every algorithm of every collective.
func eachAlgorithm(yield func(coll.Kind, *Algorithm) bool) {
	for k := coll.Barrier; k < coll.Kinds; k++ {
		for _, a := range For(k) {
			if !yield(k, a) {
				return
			}
		}
	}
}

func placed(ranks int, hostOf func(rank int) int) *schedule.Placement {
	labels := make([]int, ranks)
	for rank := range labels {
		labels[rank] = hostOf(rank)
	}
	return schedule.Place(labels)
}

func inBlocks(ranks, perHost int) *schedule.Placement {
	return placed(ranks, func(rank int) int { return rank / perHost })
}

func cyclic(ranks, hosts int) *schedule.Placement {
	return placed(ranks, func(rank int) int { return rank % hosts })
}

// uneven puts from 1 to 12 consecutive ranks on each host.
func uneven(ranks int, seed uint64) *schedule.Placement {
	random, end := rand.New(rand.NewPCG(uint64(ranks), seed)), 0
	return placed(ranks, func(rank int) int {
		if rank == end {
			end += 1 + random.IntN(12)
		}
		return end
	})
}

// atRandom puts each rank on the host of the rank before it, or on a random one of a few
// hosts.
func atRandom(ranks int, seed uint64) *schedule.Placement {
	random, host := rand.New(rand.NewPCG(uint64(ranks), seed)), 0
	hosts := 2 + random.IntN(6)
	return placed(ranks, func(int) int {
		if random.IntN(2) == 0 {
			host = random.IntN(hosts)
		}
		return host
	})
}

func placements(ranks int) []*schedule.Placement {
	return []*schedule.Placement{
		schedule.OnePerHost(ranks), inBlocks(ranks, ranks), inBlocks(ranks, 2), inBlocks(ranks, 6), inBlocks(ranks, 8),
		cyclic(ranks, 2), cyclic(ranks, 5), uneven(ranks, 1), uneven(ranks, 2), atRandom(ranks, 1), atRandom(ranks, 2),
	}
}
