package backoff

import (
	"slices"
	"testing"
)

func TestCrowdedRanksHaveHomesThatShareTheCoresEvenly(t *testing.T) {
	for _, want := range [][]int{{-1, -1}, {3, 3, 7}, {3, 3, 7, 7}} {
		got := make([]int, len(want))
		for index := range got {
			got[index] = homeOf(index, len(want), []int{3, 7})
		}
		if !slices.Equal(got, want) {
			t.Errorf("the homes are %v, want %v", got, want)
		}
	}
}

func TestOnlyShortYieldsInARowSendARankHome(t *testing.T) {
	var h homeCore
	due := func(yields int) (times int) {
		for range yields {
			if h.isDue(0, longYield-1) {
				times++
			}
		}
		return times
	}
	if due(homeAfter) != 0 {
		t.Error("a rank that has no home is sent there")
	}
	h.core.Store(1)
	before := due(homeAfter - 1)
	h.isDue(0, longYield)
	if after, then := due(homeAfter-1), due(1); before != 0 || after != 0 || then != 1 {
		t.Errorf("it was due %d times before a long yield, %d times after, and then %d times", before, after, then)
	}
}
