package control

import (
	"errors"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// receive posts a receive on the world that nobody waits for.
func (r *testRank) receive(peer int, tag int64) *p2p.Request {
	request := &p2p.Request{Peer: peer, Tag: tag}
	r.world.messages.Recv(request, offload.View{})
	return request
}

// send sends an empty message on the world.
func (r *testRank) send(peer int, tag int64) {
	r.world.messages.Send(&p2p.Request{Peer: peer, Tag: tag}, offload.View{})
}

// stepUntil runs the monitor until a condition holds.
func (r *testRank) stepUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	until(t, what, func() bool {
		r.step(busyTick)
		r.cfg.Endpoint.DrainAll()
		return condition()
	})
}

// A communicator closes its messages some time before its watchdog.
func TestTheMonitorDoesNotBreakACommunicatorThatIsClosing(t *testing.T) {
	r := newSteppedRanks(t, 2)[0]
	r.world.messages.Close()
	r.step(busyTick)
	r.exit() // it waits for all that the monitor has started
	if cause := r.comm.Cause(); cause != nil {
		t.Error("the communicator is broken:", cause)
	}
}

func TestTheMonitorBreaksACommunicatorWhoseMessagesHaveFailed(t *testing.T) {
	r, failure := newSteppedRanks(t, 2)[0], errors.New("a device has failed")
	r.world.messages.Fail(failure)
	r.step(busyTick)
	r.exit()
	if cause := r.comm.Failure(); !errors.Is(cause, failure) {
		t.Error("the cause is", cause)
	}
}

func TestAReceiveLearnsOfAClosedCommunicatorBehindItsMessages(t *testing.T) {
	ranks := newSteppedRanks(t, 2)
	ranks[1].send(0, 1)
	ranks[1].world.Close()
	never := ranks[0].receive(1, 2)
	ranks[0].stepUntil(t, "the receive ends", never.Done)
	if sent := ranks[0].receive(1, 1); !errors.Is(never.Err, p2p.ErrPeerClosed) || !sent.Done() || sent.Err != nil {
		t.Errorf("the receives have the errors %v and %v", never.Err, sent.Err)
	}
}

// The monitor's time is the test's here, so the limit is one of steps.
func TestAnySourceFailsWithinASecondOfADeathWhileOthersKeepSending(t *testing.T) {
	ranks := newSteppedRanks(t, 3)
	master, worker := ranks[0], ranks[1]
	receiveOne := func() *p2p.Request {
		r := master.receive(match.AnyPeer, 0)
		master.step(busyTick)
		worker.send(0, 0)
		master.cfg.Endpoint.DrainAll()
		if !r.Done() {
			t.Fatal("a receive has neither its message nor an error")
		}
		return r
	}
	for range time.Second / busyTick {
		if r := receiveOne(); r.Err != nil {
			t.Fatal("while all ranks live:", r.Err)
		}
	}
	master.stepUntil(t, "there is a link", func() bool { return receiveOne().Err != nil || master.cfg.Endpoint.Linked(2) })
	ranks[2].die() // it has never sent anything
	until(t, "the link has shown the death", func() bool {
		master.cfg.Endpoint.DrainAll()
		return master.cfg.Endpoint.PeerState(2) == p2p.Died
	})
	died, r := master.now, receiveOne()
	for r.Err == nil && master.now-died < time.Second {
		r = receiveOne()
	}
	if took := master.now - died; !errors.Is(r.Err, p2p.ErrPeerGone) || r.Peer != 2 || took < grace {
		t.Errorf("after %v the receive names rank %d, and has the error %v", took, r.Peer, r.Err)
	}
}

func TestAnySourceFailsOnlyWhenAllOthersHaveClosed(t *testing.T) {
	ranks := newSteppedRanks(t, 3)
	r := ranks[0].receive(match.AnyPeer, 0)
	ranks[1].world.Close()
	ranks[0].stepUntil(t, "the first has closed", func() bool { return ranks[0].world.presence.hasEnded(1) })
	for range 3 * grace / busyTick {
		ranks[0].step(busyTick)
	}
	if r.Done() {
		t.Fatal("while a rank may still send, the receive has ended with the error", r.Err)
	}
	ranks[2].world.Close()
	ranks[0].stepUntil(t, "the receive ends", r.Done)
	if !errors.Is(r.Err, p2p.ErrPeerClosed) {
		t.Error("the error is", r.Err)
	}
}
