package communicator

import (
	"testing"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/match"
)

func TestMessagesStayInTheirCommunicatorAndNameItsMembers(t *testing.T) {
	worlds := onOwnHosts(t, 3)
	children := split(t, worlds, reversed)
	succeeds(t, do(t.Context(), worlds[0], sendTo(2, []int64{1})))
	tagged := sendTo(0, []int64{2, 2})
	tagged.Tag = 9
	succeeds(t, do(t.Context(), children[0], tagged))

	got := make([]int64, 3)
	anything := recvFrom(match.AnyPeer, got)
	anything.Tag = match.AnyTag
	if s, err := children[2].Do(t.Context(), anything); err != nil || s != (Status{Source: 2, Tag: 9, Len: 2}) || got[0] != 2 {
		t.Errorf("the child got %v with %+v, %v", got, s, err)
	}
	if s, err := worlds[2].Do(t.Context(), anything); err != nil || s != (Status{Source: 0, Len: 1}) || got[0] != 1 {
		t.Errorf("the world got %v with %+v, %v", got, s, err)
	}
}

func TestATruncatedMessageDoesNotBreakTheCommunicator(t *testing.T) {
	worlds := onOwnHosts(t, 2)
	succeeds(t, do(t.Context(), worlds[0], sendTo(1, []int64{4, 5, 6})))
	got := make([]int64, 2)
	s, err := worlds[1].Do(t.Context(), recvFrom(0, got))
	failsWith(t, err, fault.ErrTruncated)
	if s.Len != 3 || got[1] != 5 {
		t.Errorf("got %v with %+v", got, s)
	}
	onAll(worlds, func(_ int, c *Comm) { checkSum(t, c) })
}

func TestTryProbeFindsAMessageOnlyOnceItHasArrived(t *testing.T) {
	worlds := onOwnHosts(t, 2)
	probe := &Message{Verb: Probe, Width: width}
	if _, found, err := worlds[1].TryProbe(probe); found || err != nil {
		t.Errorf("before the send, TryProbe returns %t, %v", found, err)
	}
	succeeds(t, do(t.Context(), worlds[0], sendTo(1, make([]int64, 3))))
	for range 2 {
		if s, found, err := worlds[1].TryProbe(probe); !found || err != nil || s.Len != 3 {
			t.Errorf("after the send, TryProbe returns %+v, %t, %v", s, found, err)
		}
	}
}

func TestSendrecvExchangesMessagesThatWaitForTheirReceives(t *testing.T) {
	onAll(onOwnHosts(t, 2), func(rank int, c *Comm) {
		src, dst := make([]int64, longMessage), make([]int64, longMessage)
		src[0] = int64(10 + rank)
		if s, err := c.Sendrecv(t.Context(), recvFrom(1-rank, dst), sendTo(1-rank, src)); err != nil || s.Len != longMessage || dst[0] != int64(11-rank) {
			t.Errorf("rank %d got %d with %+v, %v", rank, dst[0], s, err)
		}
	})
}

func TestWaitAnyReturnsEachRequestOnceAsItEnds(t *testing.T) {
	worlds := onOwnHosts(t, 3)
	requests := []Request{{}, start(t, worlds[0], recvFrom(1, nil)), start(t, worlds[0], recvFrom(2, nil))}
	for _, sender := range []int{2, 1} {
		succeeds(t, do(t.Context(), worlds[sender], sendTo(0, nil)))
		if i, s, err := WaitAny(t.Context(), requests); i != sender || s.Source != sender || err != nil {
			t.Errorf("after a send by rank %d, WaitAny returns %d, %+v, %v", sender, i, s, err)
		}
	}
	if i, _, err := WaitAny(t.Context(), requests); i != -1 || err != nil {
		t.Errorf("with no request left, WaitAny returns %d, %v", i, err)
	}
}
