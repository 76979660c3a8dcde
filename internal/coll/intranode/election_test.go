package intranode

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/shmem"
)

// proposals returns slots in which each member names its GPU by a letter, and its place in the order
// of arrival by a digit.
func proposals(gpus, arrivals string) (slots []*shmem.Slot) {
	for member := range len(gpus) {
		s := new(struct {
			slot shmem.Slot
			body proposal
		})
		s.body.gpu[0], s.body.arrived = gpus[member], int64(arrivals[member])
		slots = append(slots, &s.slot)
	}
	return slots
}

func TestElectionRules(t *testing.T) {
	const ranks = 4
	elections := make([]election, ranks)
	for rank := range elections {
		elections[rank].launched = make([]bool, ranks)
	}
	// Each step follows on from the one before.
	for _, step := range []struct {
		name, gpus, arrivals string
		byArrival            bool
		leaders, contested   []int
	}{
		{"the last to arrive leads the first call", "aaaa", "1342", false, []int{2}, nil},
		{"the previous leader stays", "aaaa", "4123", false, []int{2}, []int{2}},
		{"both rules pick the same rank", "aaaa", "1243", false, []int{2}, nil},
		{"the last to arrive leads under the other rule", "aaaa", "1423", true, []int{1}, []int{1}},
		{"a GPU without a previous leader gets the last to arrive", "abab", "1234", false, []int{2, 1}, []int{1}},
		{"each GPU has its own last to arrive", "abab", "4123", true, []int{0, 3}, []int{0, 3}},
		{"a tie goes to the lowest rank", "abba", "1111", true, []int{0, 1}, []int{0}},
	} {
		var contested []int
		for rank := range elections {
			e := &elections[rank]
			e.byArrival = step.byArrival
			if e.elect(proposals(step.gpus, step.arrivals), rank) {
				contested = append(contested, rank)
			}
			if !slices.Equal(e.leaders, step.leaders) {
				t.Fatalf("%s: rank %d elected %v, want %v", step.name, rank, e.leaders, step.leaders)
			}
		}
		if !slices.Equal(contested, step.contested) {
			t.Errorf("%s: the contested leaders are %v, want %v", step.name, contested, step.contested)
		}
	}
}

func TestAWrongGuessChangesTheRuleOnAllRanks(t *testing.T) {
	const leader = 1
	f := newFixture(t, 3)
	for i, step := range []struct {
		outcome   outcome
		byArrival bool
	}{{wrongGuess, true}, {0, true}, {wrongGuess, false}} {
		colltest.AllAre(t, colltest.Each(3, func(rank int) error {
			r, own := f.runners[rank], outcome(0)
			if rank == leader {
				own = step.outcome
			}
			_, err := r.shareOutcomes(f.ctx, new(call.Call), own)
			if r.election.byArrival != step.byArrival {
				t.Errorf("after step %d, rank %d has byArrival %v", i, rank, r.election.byArrival)
			}
			return err
		}), nil)
	}
}

// runWithLast runs a call on two ranks, of which one arrives only once the other is waiting.
func (f *fixture) runWithLast(t *testing.T, last int, c colltest.Case) {
	calls, waiting := f.calls(c), make(chan struct{})
	signal := sync.OnceFunc(func() { close(waiting) })
	f.comms[last].OnWatch = nil
	f.comms[1-last].OnWatch = func([]int) error {
		signal()
		return nil
	}
	colltest.AllAre(t, colltest.Each(2, func(rank int) error {
		defer signal()
		if rank == last {
			<-waiting
		}
		return f.runRank(rank, calls[rank])
	}), nil)
	c.ExpectResults(t, calls)
}

func TestOnlyTheLastToArriveMapsTheOperands(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	f := onDevices(t, 2)
	f.runWithLast(t, 1, allreduce(400, gpu.Exportable))
	if early, late := f.runners[0].cfg.Imports.Len(), f.runners[1].cfg.Imports.Len(); early != 0 || late != 2 {
		t.Errorf("the first rank to arrive mapped %d operands and the last %d, want 0 and 2", early, late)
	}
}

func TestOnlyASlowKernelOfAContestedLeaderIsAWrongGuess(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	f := onDevices(t, 2)
	var clock, kernelTime time.Duration
	f.runners[1].now = func() time.Duration {
		clock += kernelTime
		return clock
	}
	// Rank 1 leads the first call, and so all that follow.
	for i, step := range []struct {
		last       int
		kernelTime time.Duration
		byArrival  bool
	}{{1, time.Second, false}, {0, 0, false}, {1, time.Second, false}, {0, time.Second, true}} {
		kernelTime = step.kernelTime
		f.runWithLast(t, step.last, allreduce(400, gpu.Exportable))
		if got := f.runners[0].election.byArrival; got != step.byArrival {
			t.Fatalf("after call %d, the leader is chosen by arrival: %t", i, got)
		}
	}
}

func TestIdleRanksAreNotElected(t *testing.T) {
	slots := proposals("aaa", "132")
	proposalIn(slots[1]).idle = true
	e := election{launched: make([]bool, len(slots))}
	e.elect(slots, 0)
	if !slices.Equal(e.leaders, []int{2}) {
		t.Errorf("the leaders are %v, want the last to arrive of those that have operands", e.leaders)
	}
}

// A new leader means that the GPU is switched to another process, which the hint on MPS counts.
func TestOnlyTheRanksOfAGPUSeeItsLeaderChange(t *testing.T) {
	for rank, want := range []bool{true, true, false} {
		e := election{launched: make([]bool, 3), byArrival: true}
		e.elect(proposals("aab", "123"), rank)
		first := e.changed
		e.elect(proposals("aab", "213"), rank)
		if first || e.changed != want {
			t.Errorf("rank %d saw a change in the first call: %t, and in the second: %t", rank, first, e.changed)
		}
	}
}
