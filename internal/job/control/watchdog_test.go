package control

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
)

func signed(t *testing.T, kind coll.Kind) *call.Call {
	c := &call.Call{Kind: kind, Seq: 1}
	if err := c.Check(0, 2); err != nil {
		t.Fatal(err)
	}
	return c
}

// watchUntil has a rank wait in a collective for the other of two, until there is an error or done
// says so.
func (r *testRank) watchUntil(c *call.Call, done func() bool) error {
	for !done() {
		if err := r.world.WatchCollective(c, time.Time{}, firstPing, []int{1 - r.rank}); err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

func never() bool { return false }

func TestPingsFindCallsThatDiffer(t *testing.T) {
	ranks := newRanks(t, 2)
	if err := ranks[1].world.WatchCollective(signed(t, coll.Bcast), time.Time{}, firstPing, []int{0}); err != nil {
		t.Fatal(err)
	}
	err := ranks[0].watchUntil(signed(t, coll.Barrier), never)
	if !errors.Is(err, fault.ErrMismatch) || !strings.Contains(err.Error(), "rank 1 called bcast, rank 0 called barrier") {
		t.Errorf("got %v", err)
	}
}

func TestPingsFindAFaultAndAClosedCommunicator(t *testing.T) {
	ranks := newRanks(t, 2)
	ranks[1].comm.RecordFault(fault.Lost(1, 1, "has failed"))
	err := ranks[0].watchUntil(signed(t, coll.Barrier), func() bool { return ranks[0].comm.Cause() != nil })
	if cause := ranks[0].comm.Cause(); err != nil || cause.Rank != 1 || !errors.Is(cause, fault.ErrPeerLost) {
		t.Errorf("got the cause %v and the error %v", cause, err)
	}

	ranks = newRanks(t, 2)
	ranks[1].world.Close()
	if err := ranks[0].watchUntil(signed(t, coll.Barrier), func() bool { return ranks[0].world.PeerClosed(1) }); err != nil {
		t.Error(err)
	}
}

// The wait is not that of a request, so the monitor knows nothing of it, and sends no poke of its own.
func TestTheWatchOfACollectiveHasAClosedCommunicatorAnnouncedOnTheLink(t *testing.T) {
	ranks := newRanks(t, 2)
	ranks[1].world.Close()
	messages, giveUp := ranks[0].world.messages, time.Now().Add(hangTimeout)
	err := ranks[0].watchUntil(signed(t, coll.Barrier), func() bool { return messages.PeerErr(1) != nil || time.Now().After(giveUp) })
	if got := messages.PeerErr(1); err != nil || !errors.Is(got, p2p.ErrPeerClosed) {
		t.Errorf("the channel has the error %v, and the watch %v", got, err)
	}
}

func TestCloseLetsASlowMemberHearTheCauseFirst(t *testing.T) {
	ranks, announced := newRanks(t, 2), make(chan struct{})
	ranks[0].network.Listen(1, func(peer int, c net.Conn) {
		<-announced
		time.Sleep(announceWait) // a Close that does not wait returns meanwhile
		ranks[1].Serve(peer, c)
	})
	ranks[0].world.Announce(fault.Lost(0, 0, "has failed"))
	ranks[0].world.announced.Load().sentAt += hangTimeout // so that a slow machine does not end the wait
	close(announced)
	ranks[0].world.Close()
	if ranks[1].comm.Cause() == nil {
		t.Error("the communicator is closed before the other rank knows what has broken it")
	}
}

func TestALongWaitIsInTheStatusUntilItEnds(t *testing.T) {
	r := newRanks(t, 2)[0]
	err := r.world.WatchCollective(signed(t, coll.Barrier), time.Time{}, firstPing, []int{1})
	if status := r.Status(); err != nil || !strings.HasPrefix(status, "in barrier #1 on world, waiting") || !strings.HasSuffix(status, "for rank 1") {
		t.Errorf("the status is %q, and the error %v", status, err)
	}
	r.world.EndCollective()
	if status := r.Status(); !strings.HasPrefix(status, "in its own code") {
		t.Errorf("afterwards the status is %q", status)
	}
}
