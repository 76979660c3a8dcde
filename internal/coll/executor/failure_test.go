package executor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/settings"
)

var errGaveUp = errors.New("the test gave up")

// The link from rank 2 to rank 0 is held up until rank 0 waits for nobody else.
func TestADelayedOrFullLinkOnlyHoldsTheCallUp(t *testing.T) {
	for name, holdUp := range map[string]func(*linktest.Fabric, int, int){"delayed": (*linktest.Fabric).Delay, "full": (*linktest.Fabric).Fill} {
		t.Run(name, func(t *testing.T) {
			f, resumed := newFixture(t, p2ptest.OnOwnHosts, 3, slab), false
			holdUp(f.fabric, 2, 0)
			f.comms[0].OnWatch = func(missing []int) error {
				if slices.Equal(missing, []int{2}) {
					resumed = true
					f.fabric.Resume(2, 0)
				}
				return nil
			}
			f.run(colltest.Case{Kind: coll.Alltoall, Count: 5 * slab / width}, named(coll.Alltoall, settings.Direct))
			if !resumed {
				t.Error("rank 0 never waited for rank 2 alone")
			}
		})
	}
}

func TestACutLinkIsBlamedOnItsPeer(t *testing.T) {
	f := newFixture(t, p2ptest.OnOwnHosts, 2, slab)
	f.comms[0].OnWatch = func([]int) error {
		f.fabric.Cut(0, 1)
		return nil
	}
	err := f.runRank(0, f.calls(allreduce(5 * slab))[0], doubling)
	if lost, ok := errors.AsType[*fault.Fault](err); !ok || lost.Rank != 1 || !errors.Is(f.comms[1].Err(), fault.ErrPeerLost) {
		t.Errorf("the error is %v and the communicator's is %v, want the loss of rank 1", err, f.comms[1].Err())
	}
}

// sendToRankZero returns a broadcast from rank 1, whose message holds the source some number of times.
// Rank 1 waits for nothing.
func sendToRankZero(copies int) recorder {
	record := func(b *schedule.Builder) {
		if b.Rank == 0 {
			b.Recv(1, b.Out(0))
		} else {
			b.Send(0, slices.Repeat([]schedule.Ref{b.In(0)}, copies)...)
		}
	}
	return func(p schedule.Problem) *schedule.Schedule { return schedule.Build(record, p) }
}

func bcastFromRankOne(bytes int) colltest.Case {
	return colltest.Case{Kind: coll.Bcast, Count: bytes / width, Root: 1}
}

func TestCallsThatDifferAreAMismatch(t *testing.T) {
	for text, cases := range map[string][2]colltest.Case{
		"rank 1 passed 200 elements, rank 0 passed 100": {allreduce(100 * width), allreduce(200 * width)},
		"rank 1 passed 0 elements, rank 0 passed 100":   {allreduce(100 * width), allreduce(0)},
		"rank 1 called scan, rank 0 called allreduce":   {allreduce(width), {Kind: coll.Scan, Count: 1}},
		// The lengths are private, and the first slabs of the two blocks are equally long.
		"rank 1 passed 400 elements, rank 0 passed 200": {{Kind: coll.Gatherv, Count: 100}, {Kind: coll.Gatherv, Count: 200}},
	} {
		f, record := newFixture(t, p2ptest.OnOwnHosts, 2, slab), doubling
		if cases[0].Kind == coll.Gatherv {
			record = named(coll.Gatherv, settings.Direct)
		}
		err := f.runAll([]*call.Call{cases[0].Calls(t, 2)[0], cases[1].Calls(t, 2)[1]}, record)[0]
		if !errors.Is(err, fault.ErrMismatch) || !strings.Contains(err.Error(), text) {
			t.Errorf("the error is %v, want it to contain %q", err, text)
		}
	}
}

func TestAMessageOfTheWrongLengthIsAnError(t *testing.T) {
	f := newFixture(t, p2ptest.OnOwnHosts, 2, slab)
	colltest.AllAre(t, f.runAll(f.calls(bcastFromRankOne(slab)), sendToRankZero(2))[:1], errLength)
}

func TestCancellationIsNoticedWhileWaitingAndBetweenSlabs(t *testing.T) {
	for rank := range 2 { // rank 0 waits for a message, and rank 1 never waits
		f := newFixture(t, p2ptest.OnOwnHosts, 2, slab)
		if rank == 1 {
			f.comms[rank].OnWatch = func([]int) error { return nil }
		}
		ctx, cancel := context.WithCancel(f.ctx)
		cancel()
		f.ctx = ctx
		c := f.calls(bcastFromRankOne((1 + rank) * slab))[rank]
		colltest.AllAre(t, []error{f.runRank(rank, c, sendToRankZero(1)), f.comms[1-rank].Err()}, context.Canceled)
	}
}

// Rank 0 posts its receive, gives up and returns. Only then does the message arrive.
func TestALateMessageLeavesTheBufferOfAFailedCallAlone(t *testing.T) {
	f, c := newFixture(t, p2ptest.OnOwnHosts, 2, slab), bcastFromRankOne(slab)
	calls := f.calls(c)
	f.comms[0].OnWatch = func([]int) error { return errGaveUp }
	colltest.AllAre(t, f.runAll(calls[:1], sendToRankZero(1)), errGaveUp)

	f.executors[1].comm = colltest.Comms(1)[0] // it has not heard of the failure
	if err := f.runRank(1, calls[1], sendToRankZero(1)); err != nil {
		t.Fatal(err)
	}
	endpoint := f.executors[0].endpoint
	endpoint.DrainAll()
	for endpoint.Progress() == p2p.Moved {
		endpoint.DrainAll()
	}
	if endpoint.Traffic()[0].Received < slab {
		t.Error("the message has not arrived")
	}
	c.ExpectUnwritten(t, calls)
}
