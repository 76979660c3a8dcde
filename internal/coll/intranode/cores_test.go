package intranode

import "testing"

func TestACrowdedRankSpinsOnlyIfNobodyOnItsCoreIsMissing(t *testing.T) {
	f := newFixture(t, 3)
	r := f.runners[0]
	flags, round := r.board.Publish()
	a := awaited{flags, 1, round}
	f.runners[1].board.SetCore(5)
	if r.noneIsMissingOn(4, a) {
		t.Error("rank 0 spins although it does not know where rank 2 runs")
	}
	f.runners[2].board.SetCore(4)
	if r.noneIsMissingOn(4, a) {
		t.Error("rank 0 spins although rank 2 needs its core")
	}
	f.runners[2].board.Publish()
	if !r.noneIsMissingOn(4, a) {
		t.Error("rank 0 yields although only a rank on another core is missing")
	}
}

func TestOnlyTheLastRankOfAnOverfullCoreMoves(t *testing.T) {
	f := newFixture(t, 4, func(cfg *Config) { cfg.Crowded = true })
	for _, c := range []struct{ cores, want [4]int }{
		{[4]int{0, 0, 0, -1}, [4]int{0, 0, 0, -1}},
		{[4]int{0, 0, 0, 1}, [4]int{0, 0, 1, 1}},
		{[4]int{1, 1, 1, 1}, [4]int{1, 1, 1, 0}},
		{[4]int{0, 1, 1, 0}, [4]int{0, 1, 1, 0}},
	} {
		var got [4]int
		for rank, r := range f.runners {
			r.cores.usable = []int{0, 1}
			r.board.SetCore(c.cores[rank])
		}
		for rank, r := range f.runners {
			got[rank] = r.emptierCore(c.cores[rank])
		}
		if got != c.want {
			t.Errorf("from the cores %v the ranks go to %v, want %v", c.cores, got, c.want)
		}
	}
}
