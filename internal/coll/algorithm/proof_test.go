package algorithm

import (
	"math/bits"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/test/seed"
)

// exhaustive asks for every root on every placement, which takes minutes.
var exhaustive = os.Getenv("GOMPI_TEST_EXHAUSTIVE") != ""

const maxRanks = 64

// placementsOf computes the placements of each number of ranks once, for all algorithms.
var placementsOf = func() (all [maxRanks + 1]func() []*schedule.Placement) {
	for ranks := range all {
		all[ranks] = sync.OnceValue(func() []*schedule.Placement { return placements(ranks) })
	}
	return all
}()

// problems returns the problems to check on the given number of ranks. Beyond a few ranks it
// returns a sample: two problems that are always the same, and one that the fresh seed picks.
func problems(k coll.Kind, a *Algorithm, ranks int, fresh uint64) (all []schedule.Problem) {
	const few = 10
	places, roots, s := placementsOf[ranks](), 1, k.Shape()
	if a.traits&byHost == 0 { // no other looks at the placement
		places = places[len(places)-1:]
	}
	if isRooted(k) {
		roots = ranks
	}
	for _, p := range places {
		for root := range roots {
			all = append(all, schedule.Problem{Placement: p, Kind: k, Root: root})
			if s.Folds && a.traits&byHost != 0 && len(p.Subtrees) < ranks {
				all = append(all, schedule.Problem{Placement: p, Kind: k, Root: root, Merged: true})
			}
			if s.SrcCut && s.DstCut { // the checker tries the others both ways at once
				all = append(all, schedule.Problem{Placement: p, Kind: k, InPlace: true})
			}
		}
	}
	if exhaustive || ranks <= few {
		return all
	}
	rand.New(rand.NewPCG(uint64(k), uint64(ranks))).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	const fixed = 2
	if len(all) <= fixed {
		return all
	}
	random := rand.New(rand.NewPCG(fresh, uint64(k)<<8+uint64(ranks)))
	return append(all[:fixed], all[fixed+random.IntN(len(all)-fixed)])
}

// The tests allocate gigabytes and keep a few megabytes. At its usual pace the collector
// would take a third of their time.
func TestMain(m *testing.M) {
	debug.SetGCPercent(1000)
	m.Run()
}

func TestEveryScheduleIsRight(t *testing.T) {
	limit := maxRanks
	if testing.Short() {
		limit = 16
	}
	for k, a := range eachAlgorithm {
		t.Run(k.String()+"/"+a.Name, func(t *testing.T) {
			t.Parallel()
			fresh := seed.Fresh(t)
			for ranks := 1; ranks <= limit; ranks++ {
				for _, p := range problems(k, a, ranks, fresh) {
					w := build(a, p)
					if err := check(w); err != nil {
						t.Fatalf("%v: %v", w, err)
					}
				}
			}
		})
	}
}

func TestHalvingOnMoreRanksThanBlocks(t *testing.T) {
	for ranks, k := range map[int]coll.Kind{maxBlocks + 1: coll.Reduce, 2 * maxBlocks: coll.Allreduce, 3*maxBlocks + 3: coll.Allreduce} {
		if err := check(build(halvingAlgorithm, schedule.Problem{Placement: schedule.OnePerHost(ranks), Kind: k})); err != nil {
			t.Errorf("%v on %d ranks: %v", k, ranks, err)
		}
	}
}

func TestMorePeersThanARoundHas(t *testing.T) {
	place := inBlocks(2*maxRoundPeers+6, 2)
	for _, c := range []struct {
		kind      coll.Kind
		algorithm int
	}{{coll.Allreduce, 2}, {coll.Reduce, 2}, {coll.Allreduce, 4}, {coll.Bcast, 2}, {coll.Allgather, 2}, {coll.Gatherv, 0}} {
		if err := check(build(For(c.kind)[c.algorithm], schedule.Problem{Placement: place, Kind: c.kind})); err != nil {
			t.Errorf("%v: %v", c, err)
		}
	}
	w := build(pairwiseAlgorithm, schedule.Problem{Placement: schedule.OnePerHost(maxRoundPeers + 2), Kind: coll.Alltoallv, InPlace: true})
	if err, first := check(w), w.schedules[0].Rounds[0]; err != nil || len(first.Sends) > maxRoundPeers {
		t.Errorf("the first round of an alltoallv has %d sends: %v", len(first.Sends), err)
	}
}

func TestTheFirstAlgorithmHasFewPeers(t *testing.T) {
	for k := coll.Barrier; k < coll.Kinds; k++ {
		if k.Shape().Lengths == coll.Private {
			continue
		}
		for _, ranks := range []int{2, 3, 31, 32, 33, 63, 64, 127, 1000, 1023, 1024} {
			// A scan has one peer for each bit, and two more to agree.
			limit := 3 * bits.Len(uint(ranks-1))
			m := NewMachine(usual, inBlocks(ranks, 8), schedule.MaxSlab)
			p := schedule.Problem{Kind: k, Root: when(isRooted(k), ranks/3)}
			for ; p.Rank < ranks; p.Rank += 1 + ranks/100*7 {
				if peers := m.Schedule(For(k)[0], p).Peers(); len(peers) > limit || len(peers) == 0 {
					t.Fatalf("%v: rank %d of %d has the peers %v", k, p.Rank, ranks, peers)
				}
			}
		}
	}
}
