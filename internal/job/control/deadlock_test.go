package control

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/p2p/match"
)

func allOf(ranks ...int) need { return need{Ranks: ranks} }
func anyOf(ranks ...int) need { return need{Ranks: ranks, Any: true} }

// Each rank has one need for each of its goroutines. A rank that is not listed is running.
func TestTheCircleThroughRankZero(t *testing.T) {
	type needs = map[int][]need
	for name, c := range map[string]struct {
		needs needs
		want  []int
	}{
		"two ranks":                      {needs{0: {allOf(1)}, 1: {allOf(0)}}, []int{0, 1}},
		"a rank and itself":              {needs{0: {allOf(0)}}, []int{0}},
		"the shorter of two circles":     {needs{0: {allOf(1, 3)}, 1: {allOf(2)}, 2: {allOf(0)}, 3: {allOf(0)}}, []int{0, 3}},
		"a chain to a running rank":      {needs{0: {allOf(1)}, 1: {allOf(2)}, 2: {allOf(3)}}, nil},
		"a chain to a circle":            {needs{0: {allOf(1)}, 1: {allOf(2)}, 2: {allOf(1)}}, nil},
		"a collective and a late rank":   {needs{0: {allOf(1, 2)}, 1: {allOf(0)}}, []int{0, 1}},
		"a collective that all will end": {needs{0: {allOf(1, 2)}, 1: {allOf(2)}}, nil},
		"any source, and all are stuck":  {needs{0: {anyOf(1, 2)}, 1: {allOf(2)}, 2: {allOf(0)}}, []int{0, 2}},
		"any source, and one runs":       {needs{0: {anyOf(1, 2)}, 1: {allOf(0)}}, nil},
		"any source, and one will run":   {needs{0: {anyOf(1, 2)}, 1: {allOf(0)}, 2: {allOf(3)}, 3: {allOf(4)}}, nil},
		"another goroutine can go on":    {needs{0: {allOf(1)}, 1: {allOf(0), allOf(2)}}, nil},
		"all goroutines are stuck":       {needs{0: {allOf(1)}, 1: {allOf(0), allOf(2)}, 2: {anyOf(0, 1)}}, []int{0, 1}},
	} {
		graph := waitGraph{}
		for rank, n := range c.needs {
			graph[rank] = blockage{Needs: n}
		}
		graph.dropUnstuck()
		if got := graph.circle(0); !slices.Equal(got, c.want) {
			t.Errorf("%s: the circle is %v, want %v", name, got, c.want)
		}
	}
}

func (r *testRank) waitFor(call string, missing ...int) Wait {
	return Wait{Watchdog: r.world, Call: call + " on world", Missing: missing}
}

// block lists a call that waits for some members.
func (r *testRank) block(w Wait) *WaitState {
	s := new(WaitState)
	r.world.Block(s, w)
	return s
}

// deadlockReport returns what the rank logs if it searches for a deadlock now.
func (r *testRank) deadlockReport() string {
	r.reportDeadlock()
	return r.pendingReport()
}

// pendingReport returns the oldest line that the rank has logged and the test has not seen, if there is one.
func (r *testRank) pendingReport() string {
	if len(r.log) == 0 {
		return ""
	}
	return <-r.log
}

// Rank 1 does what a case says, and then rank 0 blocks on it. Rank 2 runs.
func TestWhichWaitsOfARankArePartOfADeadlock(t *testing.T) {
	inBarrier := func(t *testing.T, r *testRank) {
		if err := r.world.WatchCollective(signed(t, coll.Barrier), time.Time{}, firstPing, []int{0}); err != nil {
			t.Fatal(err)
		}
	}
	fromAny := func(r *testRank) Wait {
		w := r.waitFor("recv", 0, 2)
		w.Any = true
		return w
	}
	for name, c := range map[string]struct {
		wait     func(t *testing.T, r *testRank)
		deadlock bool
	}{
		"a receive":          {func(_ *testing.T, r *testRank) { r.block(r.waitFor("recv", 0)) }, true},
		"one that has ended": {func(_ *testing.T, r *testRank) { r.block(r.waitFor("recv", 0)).End() }, false},
		"a collective":       {inBarrier, true},
		"a collective, and a call that waits for its turn": {func(t *testing.T, r *testRank) {
			inBarrier(t, r)
			r.block(r.waitFor("bcast"))
		}, true},
		"a started collective that no call waits for": {func(t *testing.T, r *testRank) {
			r.comm.background.Store(true)
			inBarrier(t, r)
		}, false},
		"a request that is polled": {func(_ *testing.T, r *testRank) { r.world.Follow(new(WaitState), 0, r.waitFor("recv", 0)) }, false},
		"a receive, and one from the running rank": {func(_ *testing.T, r *testRank) {
			r.block(r.waitFor("recv", 0))
			r.block(r.waitFor("recv", 2))
		}, false},
		"a receive, and a polled request for the running rank": {func(_ *testing.T, r *testRank) {
			r.block(r.waitFor("recv", 0))
			r.world.Follow(new(WaitState), 0, r.waitFor("recv", 2))
		}, false},
		"a Close":    {func(_ *testing.T, r *testRank) { r.block(r.world.CloseWaiting([]int{0})) }, false},
		"any source": {func(_ *testing.T, r *testRank) { r.block(fromAny(r)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			ranks := newSteppedRanks(t, 3)
			c.wait(t, ranks[1])
			ranks[0].block(ranks[0].waitFor("recv", 1))
			if report := ranks[0].deadlockReport(); strings.Contains(report, `circle="0 -> 1 -> 0"`) != c.deadlock {
				t.Errorf("the report is %q", report)
			}
		})
	}

	t.Run("any source after the running rank has closed", func(t *testing.T) {
		ranks := newSteppedRanks(t, 3)
		ranks[2].world.Close()
		ranks[1].receive(match.AnyPeer, 0)
		ranks[1].stepUntil(t, "it knows", func() bool { return !ranks[1].world.maySend(2) })
		ranks[1].block(fromAny(ranks[1]))
		ranks[0].block(ranks[0].waitFor("recv", 1))
		if report := ranks[0].deadlockReport(); !strings.Contains(report, `circle="0 -> 1 -> 0"`) {
			t.Errorf("the report is %q", report)
		}
	})
}

// Nothing moves when a call gives up, but the rank may be stuck from then on.
func TestTheSearchIsMadeAgainAfterAWaitHasEnded(t *testing.T) {
	ranks := newSteppedRanks(t, 3)
	r := ranks[0]
	ranks[1].block(ranks[1].waitFor("recv", 0))
	r.block(r.waitFor("recv", 1))
	other := r.block(r.waitFor("probe", 2))
	r.tick(r.now) // it notes the progress so far
	r.step(2 * testStall)
	expectWords(t, r.nextReport(t), "has waited")
	other.End()
	r.step(busyTick)
	expectWords(t, r.nextReport(t), `circle="0 -> 1 -> 0"`)
}

func TestOnlyTheLastRankToArriveFindsACircleAndFoldsIt(t *testing.T) {
	const size = maxListed + 3
	ranks := newSteppedRanks(t, size)
	for i := range ranks {
		r := ranks[(i+5)%size]
		r.block(r.waitFor("recv", (r.rank+1)%size))
	}
	// The monitors would begin to search a stall time after the arrivals, and so in their order.
	for i := range ranks {
		r := ranks[(i+5)%size]
		r.waits.mu.Lock()
		r.waits.blockedSince -= testStall * (size - time.Duration(i))
		r.waits.mu.Unlock()
	}
	for _, r := range ranks {
		r.reportDeadlock()
		report := ranks[0].pendingReport()
		if r.rank != 4 && report != "" {
			t.Errorf("rank %d finds %q", r.rank, report)
		}
		if r.rank == 4 {
			expectWords(t, report, `circle="0 -> 1 -> 2 -> 3 -> 4 -> 5 -> 6 -> 7 -> 3 more -> 0"`,
				`waits="world rank 0 is in recv on world at deadlock_test.go:`, ` for rank 8; 3 more"`)
		}
	}
}

func TestACircleThatSeveralRanksFindIsLoggedOnceByTheLowest(t *testing.T) {
	ranks := newSteppedRanks(t, 2)
	for rank, r := range ranks {
		r.block(r.waitFor("recv", 1-rank))
	}
	ranks[1].waits.blockedSince = ranks[0].waits.blockedSince // they have arrived at the same moment
	ranks[1].reportDeadlock()
	if len(ranks[0].log) != 1 {
		t.Fatal("rank 0 has not logged what rank 1 has found")
	}
	ranks[0].reportDeadlock()
	if len(ranks[0].log) != 1 || len(ranks[1].log) != 0 {
		t.Errorf("ranks 0 and 1 have logged %d and %d lines", len(ranks[0].log), len(ranks[1].log))
	}
}
