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
