package control

import (
	"context"
	"errors"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control/agreement"
)

// shrinkCall returns a call on the world. The place of its board is the number of survivors.
func (r *testRank) shrinkCall() ShrinkCall {
	return ShrinkCall{
		Group:        r.world.group,
		ReserveBoard: func(ranks []int) Board { return Board{At: int64(len(ranks))} },
		Closing:      func() bool { return false },
		Watch:        func(time.Duration, []int) error { return nil },
	}
}

// firstContextOf returns the first context that a rank provides.
func firstContextOf(rank uint64) uint64 { return rank<<40 | 1 }

func expectShrunk(t *testing.T, want Survivors, ranks ...*testRank) {
	var shrinking sync.WaitGroup
	for _, r := range ranks {
		shrinking.Go(func() {
			if got, err := r.Shrink(t.Context(), r.shrinkCall()); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("rank %d got %+v and the error %v, want %+v", r.rank, got, err, want)
			}
		})
	}
	shrinking.Wait()
}

// callAndCancel has a rank call Shrink with a context that has ended.
func (r *testRank) callAndCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Shrink(ctx, r.shrinkCall()); !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled call of rank %d gave the error %v", r.rank, err)
	}
}

// expectPingReply checks the kind of a peer's reply to a ping.
func (r *testRank) expectPingReply(t *testing.T, peer int, context uint64, want kind) {
	t.Helper()
	if got := r.request(peer, message{kind: presenceQuery, context: context}).kind; got != want {
		t.Errorf("the reply of rank %d about context %#x is of kind %d, want %d", peer, context, got, want)
	}
}

func TestTheFirstSurvivorProposesAndLeavesOutTheDeadAndTheClosed(t *testing.T) {
	ranks := newRanks(t, 5)
	ranks[0].exit()
	ranks[3].world.Close()
	expectShrunk(t, Survivors{Context: firstContextOf(1), BoardAt: 3, Members: []int{1, 2, 4}}, ranks[1], ranks[2], ranks[4])
	if _, err := ranks[2].Shrink(t.Context(), ranks[2].shrinkCall()); !errors.Is(err, errShrunk) {
		t.Errorf("a second Shrink gave the error %v", err)
	}
}

func TestACancelledRankIsExpectedInTheResultUntilItClosesTheParent(t *testing.T) {
	ranks := newRanks(t, 3)
	ranks[0].callAndCancel(t)
	ranks[2].callAndCancel(t)
	want := Survivors{Context: firstContextOf(1), BoardAt: 3, Members: []int{0, 1, 2}}
	expectShrunk(t, want, ranks[1])
	ranks[1].expectPingReply(t, 2, want.Context, ack)
	ranks[1].expectPingReply(t, 2, want.Context+1, commClosed)
	ranks[2].world.Close()
	ranks[1].expectPingReply(t, 2, want.Context, commClosed)

	ranks[1].exit()
	expectShrunk(t, want, ranks[0])
}

// Rank 0 is stopped at each of the points at which it checks whether to go on. Some of those are between
// its proposals to the others.
func TestTheOthersFinishWhereverTheProposerStops(t *testing.T) {
	for _, ending := range []string{"retries", "closes", "dies"} {
		for checks := 0; ; checks++ {
			ranks := newRanks(t, 3)
			ranks[1].callAndCancel(t)
			ranks[2].callAndCancel(t)
			c, left, freed := ranks[0].shrinkCall(), checks, make(chan struct{})
			reserved := false
			c.Closing = func() bool { left--; return left < 0 }
			c.ReserveBoard = func([]int) Board {
				reserved = true
				return Board{At: 3, Free: func() { close(freed) }}
			}
			_, err := ranks[0].Shrink(t.Context(), c)
			if err == nil {
				break
			}
			switch ending {
			case "closes":
				ranks[0].world.Close()
			case "dies":
				ranks[0].exit()
			}
			got, err := ranks[2].Shrink(t.Context(), ranks[2].shrinkCall())
			if err != nil || !slices.Contains(got.Members, 1) {
				t.Fatalf("rank 0 %s after %d checks, and rank 2 got %+v and the error %v", ending, checks, got, err)
			}
			expectShrunk(t, got, ranks[1])
			switch ending {
			case "retries":
				expectShrunk(t, got, ranks[0])
			case "closes":
				ranks[1].expectPingReply(t, 0, got.Context, commClosed)
				ranks[1].world.Close()
				ranks[2].world.Close()
				if reserved {
					<-freed
				}
			}
		}
	}
}

func TestWatchIsCalledInEveryWaitAndEndsTheCall(t *testing.T) {
	silence := (*testRank).stop
	silenceOnProposal := func(r *testRank) {
		r.callAndCancel(t)
		r.network.Listen(r.rank, func(peer int, c net.Conn) {
			for {
				m, err := readMessage(c)
				if err != nil || decodeStep(m).Kind != agreement.Propose && r.handle(peer, m).write(c) != nil {
					return
				}
			}
		})
	}
	for name, c := range map[string]struct {
		caller int
		other  func(*testRank)
	}{
		"a later rank has not called":    {0, func(*testRank) {}},
		"an earlier rank has not called": {1, func(*testRank) {}},
		"a later rank is silent":         {0, silence},
		"an earlier rank is silent":      {1, silence},
		"a proposal has no reply":        {0, silenceOnProposal},
	} {
		t.Run(name, func(t *testing.T) {
			ranks, errWatch := newRanks(t, 2), errors.New("it has waited long enough")
			r, other, calls := ranks[c.caller], 1-c.caller, 0
			c.other(ranks[other])
			var wait WaitState
			defer wait.End()
			call := r.shrinkCall()
			call.Watch = func(waited time.Duration, missing []int) error {
				if slices.Equal(missing, []int{other}) {
					calls++
				}
				if calls == 3 {
					return errWatch
				}
				return r.world.WatchShrink(&wait, waited, missing)
			}
			if _, err := r.Shrink(t.Context(), call); !errors.Is(err, errWatch) {
				t.Errorf("the error is %v", err)
			}
			if status := r.Status(); !strings.HasPrefix(status, "in shrink on world at shrink_test.go:") {
				t.Errorf("the status is %q", status)
			}
		})
	}
}

func TestARankThatWasTakenForGoneIsToldSo(t *testing.T) {
	ranks := newRanks(t, 2)
	ranks[1].network.StopListening(1)
	expectShrunk(t, Survivors{Context: firstContextOf(0), BoardAt: 1, Members: []int{0}}, ranks[0])
	if _, err := ranks[1].Shrink(t.Context(), ranks[1].shrinkCall()); !errors.Is(err, fault.ErrPeerLost) {
		t.Errorf("the error is %v", err)
	}
}
