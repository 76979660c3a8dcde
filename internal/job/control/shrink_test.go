package control

import (
	"reflect"
	"sync"
	"testing"
)

// shrink shrinks the world. If the rank is the coordinator, it provides the context 100 plus its rank.
func (r *testRank) shrink(t *testing.T) (Survivors, error) {
	return r.Shrink(t.Context(), ShrinkCall{
		Group: r.world.group, NewContext: 100 + uint64(r.rank),
		ReserveBoard: func(ranks []int) int64 { return int64(len(ranks)) }, Closing: func() bool { return false },
	})
}

func expectShrunk(t *testing.T, want Survivors, ranks ...*testRank) {
	var shrinking sync.WaitGroup
	for _, r := range ranks {
		shrinking.Go(func() {
			if got, err := r.shrink(t); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("rank %d got %+v and the error %v, want %+v", r.rank, got, err, want)
			}
		})
	}
	shrinking.Wait()
}

func TestTheFirstSurvivorCoordinatesAndLeavesOutTheDeadAndTheClosed(t *testing.T) {
	ranks := newRanks(t, 5)
	ranks[0].exit()
	ranks[3].world.Close()
	expectShrunk(t, Survivors{Context: 101, BoardAt: 3, Members: []int{1, 2, 4}}, ranks[1], ranks[2], ranks[4])
	if _, err := ranks[2].shrink(t); err == nil {
		t.Error("a communicator was shrunk twice")
	}
}

// Rank 0 has sent its decision to rank 2, and dies before it sends it to rank 1.
func TestADecisionThatOneRankHasAcceptedHoldsForAll(t *testing.T) {
	ranks := newRanks(t, 3)
	decided := Survivors{Context: 77, Members: []int{0, 1, 2}}
	ranks[0].request(2, message{kind: decision, number: ballotOf(0), body: encodeDecision(ranks[0].world.group, decided)})
	ranks[0].exit()
	expectShrunk(t, decided, ranks[1])
	expectShrunk(t, decided, ranks[2])
}

func TestADecisionWithAnOutdatedBallotIsIgnored(t *testing.T) {
	ranks := newRanks(t, 3)
	ranks[1].request(2, message{kind: prepare, number: ballotOf(1)})
	outdated := encodeDecision(ranks[0].world.group, Survivors{Context: 77, Members: []int{0, 2}})
	if reply := ranks[0].request(2, message{kind: decision, number: ballotOf(0), body: outdated}); reply.kind != ack {
		t.Errorf("the reply is of kind %d", reply.kind)
	}
}
