package launch

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func oneNode(int) int { return 0 }

func TestShareCores(t *testing.T) {
	twoThreads := []core{{0, 4}, {1, 5}, {2, 6}, {3, 7}}
	for _, c := range []struct {
		cores []core
		ranks int
		want  string
	}{
		{twoThreads, 1, "[[0 4 1 5 2 6 3 7]]"},
		{twoThreads, 2, "[[0 4 1 5] [2 6 3 7]]"},
		{twoThreads, 3, "[[0 4] [1 5] [2 6 3 7]]"},
		{twoThreads, 6, "[[0] [1] [2 6] [3 7] [4] [5]]"},
		{twoThreads, 10, "[[0] [1] [2] [3] [4] [5] [6] [7] [0] [1]]"},
		{[]core{{0, 1}, {2, 3}}, 2, "[[0 1] [2 3]]"},
		{[]core{{0, 1, 2, 3}, {4, 5, 6, 7}}, 4, "[[0 1] [4 5] [2 3] [6 7]]"},
		{[]core{{0, 1}, {2}, {3}}, 5, "[[0] [2] [3] [1] [0]]"},
		{[]core{{5}}, 3, "[[5] [5] [5]]"},
	} {
		if got := fmt.Sprint(shareByNode(c.cores, c.ranks, oneNode)); got != c.want {
			t.Errorf("%d ranks on %v: got %s, want %s", c.ranks, c.cores, got, c.want)
		}
	}
}

func TestSharesLoadEveryCPUEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var cores []core
		var load []int
		for _, threads := range rapid.SliceOfN(rapid.IntRange(1, 4), 1, 12).Draw(t, "threads") {
			var c core
			for range threads {
				c, load = append(c, len(load)), append(load, 0)
			}
			cores = append(cores, c)
		}
		ranks := rapid.IntRange(1, 100).Draw(t, "ranks")
		for rank, share := range shareByNode(cores, ranks, oneNode) {
			if len(share) == 0 {
				t.Fatalf("rank %d has no CPU", rank)
			}
			for _, cpu := range share {
				load[cpu]++
			}
		}
		if lo, hi := max(ranks/len(load), 1), (ranks+len(load)-1)/len(load); slices.Min(load) < lo || slices.Max(load) > hi {
			t.Fatalf("ranks per CPU: %v, want %d to %d", load, lo, hi)
		}
	})
}

func TestRanksAreSpreadOverNodes(t *testing.T) {
	cores := []core{{0}, {1}, {2}, {3}, {4}, {5}}
	for ranks, want := range map[int]string{1: "[[0 2 4]]", 2: "[[0 2 4] [1 3 5]]", 3: "[[0] [2 4] [1 3 5]]", 4: "[[0] [2 4] [1] [3 5]]"} {
		if got := fmt.Sprint(shareByNode(cores, ranks, func(cpu int) int { return cpu % 2 * 8 })); got != want {
			t.Errorf("%d ranks: got %s, want %s", ranks, got, want)
		}
	}
}

func TestSharesStayWithinANode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(rapid.IntRange(0, 3), 1, 20).Draw(t, "the node of each core")
		var cores []core
		for i := range nodes {
			cores = append(cores, core{2 * i, 2*i + 1})
		}
		nodeOf, ranks := func(cpu int) int { return nodes[cpu/2] }, rapid.IntRange(1, 50).Draw(t, "ranks")
		shares := shareByNode(cores, ranks, nodeOf)
		checkWithinNodes(t, shares, ranks, nodeOf)
		all := slices.Sorted(slices.Values(slices.Concat(shares...)))
		if ranks <= 2*len(cores) && len(slices.Compact(slices.Clone(all))) != len(all) {
			t.Fatalf("ranks share a CPU: %v", shares)
		}
	})
}

func checkWithinNodes(t rapid.TB, shares [][]int, ranks int, nodeOf func(cpu int) int) {
	if len(shares) != ranks {
		t.Fatalf("%d shares for %d ranks", len(shares), ranks)
	}
	for rank, share := range shares {
		if len(share) == 0 || slices.ContainsFunc(share, func(cpu int) bool { return nodeOf(cpu) != nodeOf(share[0]) }) {
			t.Fatalf("rank %d has CPUs %v", rank, share)
		}
	}
}
