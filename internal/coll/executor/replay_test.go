package executor

import (
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/settings"
)

func TestOnlyShortCallsOnTheHostReplayAScript(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	f := newFixture(t, p2ptest.OnOwnHosts, 2, 2*maxScriptedBlock)
	for _, c := range []struct {
		colltest.Case
		replays [2]int
	}{
		{allreduce(maxScriptedBlock), [2]int{1, 1}},
		{allreduce(maxScriptedBlock + width), [2]int{0, 0}},
		{allreduce(64, colltest.Heap, gpu.Exportable), [2]int{1, 0}}, // a script and a lane send the same messages
		{colltest.Case{Kind: coll.Allreduce, Count: 16, Buffers: 2}, [2]int{0, 0}},
	} {
		before := [2]int{f.executors[0].replays, f.executors[1].replays}
		f.run(c.Case, doubling)
		if got := [2]int{f.executors[0].replays - before[0], f.executors[1].replays - before[1]}; got != c.replays {
			t.Errorf("%v made the ranks replay %v scripts, want %v", c.Case, got, c.replays)
		}
	}
}

// Each case runs twice on new operands, and there are more cases than scripts are kept.
func TestAScriptServesEveryCallWithItsSignature(t *testing.T) {
	const ranks = 3
	f := newFixture(t, p2ptest.OnOwnHosts, ranks, slab)
	for _, kind := range []coll.Kind{coll.Allreduce, coll.Reduce, coll.Bcast, coll.Alltoall, coll.ReduceScatter, coll.Scan} {
		for _, a := range algorithm.For(kind) {
			var kept [ranks]*schedule.Schedule
			record := func(p schedule.Problem) *schedule.Schedule {
				if kept[p.Rank] == nil {
					kept[p.Rank] = recorderOf(a)(p)
				}
				return kept[p.Rank]
			}
			for _, count := range []int{1, 7} {
				c := colltest.Case{Kind: kind, Count: count}
				f.run(c, record)
				recorded := f.executors[0].scripts.oldest
				f.run(c, record)
				if f.executors[0].scripts.oldest != recorded {
					t.Errorf("%v by %s has been recorded again", c, a.Name)
				}
			}
		}
	}
}

func TestAMessageOfSeveralBlocksTakesALane(t *testing.T) {
	f := newFixture(t, p2ptest.OnOwnHosts, 4, slab)
	f.run(colltest.Case{Kind: coll.Allgather, Count: 3}, named(coll.Allgather, settings.Doubling))
	if replays := f.executors[0].replays; replays != 0 {
		t.Errorf("rank 0 has replayed %d scripts", replays)
	}
}
