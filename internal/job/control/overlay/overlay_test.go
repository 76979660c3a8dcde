package overlay

import (
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
)

const size, levels = 1 << 16, 16

// traffic records who has talked to whom in a job of the largest size.
type traffic struct {
	state func(rank int) Outcome // Done for a rank that runs

	mu        sync.Mutex
	reached   [size]int
	out, in   [size]int // connections between ranks that run
	outOfEdge int       // those that are not edges of the graph
}

// spread has a rank cover some spans of the ranks from origin on.
func (tr *traffic) spread(origin, from int, parts []Span) {
	Cover(parts, func(s Span) Outcome {
		rank := (origin + 1 + s.First) % size
		outcome := tr.state(rank)
		tr.mu.Lock()
		if outcome != Stuck || s.Len() == 1 {
			tr.reached[rank]++
		}
		if outcome == Done {
			tr.out[from]++
			tr.in[rank]++
			tr.outOfEdge += min(len(Hops(from, rank, size)), 1)
		}
		tr.mu.Unlock()
		if outcome == Done {
			tr.spread(origin, rank, s.Children())
		}
		return outcome
	})
}

func TestATreeReachesEachRankOnceWithFewConnections(t *testing.T) {
	failing := func(how Outcome, fails func(rank int) bool) func(int) Outcome {
		return func(rank int) Outcome {
			if fails(rank) {
				return how
			}
			return Done
		}
	}
	hosts := func(rank int) bool { return slices.Contains([]int{0, 1, 200, 713}, rank/64) }
	order := rand.New(rand.NewPCG(1, 2)).Perm(size)
	for name, c := range map[string]struct {
		state  func(rank int) Outcome
		most   int
		random bool
	}{
		"all run":                     {func(int) Outcome { return Done }, levels, false},
		"four hosts are dead":         {failing(Gone, hosts), levels, false},
		"half of the ranks are dead":  {failing(Gone, func(rank int) bool { return order[rank]%2 == 0 }), levels, true},
		"four hosts are stopped":      {failing(Stuck, hosts), 3 * levels, false},
		"one in a hundred is stopped": {failing(Stuck, func(rank int) bool { return order[rank]%100 == 0 }), 3 * levels, true},
	} {
		if c.random && os.Getenv("GOMPI_TEST_SCALE") == "" {
			continue
		}
		const origin = size - 3
		tr := &traffic{state: c.state}
		tr.reached[origin]++
		tr.spread(origin, origin, Parts(size-1))
		if least, most := slices.Min(tr.reached[:]), slices.Max(tr.reached[:]); least != 1 || most != 1 {
			t.Errorf("%s: ranks are reached from %d to %d times", name, least, most)
		}
		out, in := slices.Max(tr.out[:]), slices.Max(tr.in[:])
		t.Logf("%s: a rank makes %d connections at most", name, out)
		if out > c.most || in > 1 {
			t.Errorf("%s: a rank makes %d connections, and one accepts %d", name, out, in)
		}
		if name == "all run" && tr.outOfEdge > 0 {
			t.Errorf("%d connections are not edges of the graph", tr.outOfEdge)
		}
	}
}

func TestAllRanksReachOneThroughFewOthers(t *testing.T) {
	for _, size := range []int{Direct, Direct + 1, 1000, size} {
		const to = 7
		last := map[int]bool{}
		for from := range size {
			at, steps := from, 1
			for hops := Hops(at, to, size); hops != nil; hops = Hops(at, to, size) {
				if Hops(at, hops[0], size) != nil {
					t.Fatalf("of %d ranks, %d is not joined to its hop %d", size, at, hops[0])
				}
				at, steps = hops[0], steps+1
			}
			last[at] = true
			if steps > levels {
				t.Fatalf("of %d ranks, %d needs %d steps", size, from, steps)
			}
		}
		delete(last, to)
		if len(last) > levels {
			t.Errorf("of %d ranks, %d connect to one", size, len(last))
		}
	}
}

func TestFewRanksHaveTheSameParent(t *testing.T) {
	children := make([]int, size)
	for rank := 1; rank < size; rank++ {
		if Parent(rank) >= rank {
			t.Fatalf("the parent of %d is %d", rank, Parent(rank))
		}
		children[Parent(rank)]++
	}
	if most := slices.Max(children); most > levels {
		t.Errorf("a rank has %d children", most)
	}
}

func TestASmallGroupNeedsNoRelay(t *testing.T) {
	if parts := Parts(Direct - 1); len(parts) != Direct-1 {
		t.Errorf("the parts are %v", parts)
	}
}
