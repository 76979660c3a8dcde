package p2p_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
)

func TestTheProgressGoroutineEndsTransfersThatNobodyWaitsFor(t *testing.T) {
	for _, route := range routes {
		t.Run(route.String(), func(t *testing.T) {
			p := newPair(t, route.where)
			dst := p.buffer(route.dst, blank[:route.size])
			r := p.recv(dst)
			p.to.Detach(r, 0)
			s := p.send(p.buffer(route.src, message[:route.size]))
			p.from.Detach(s, 0)
			for !s.Ended() || !r.Ended() {
				time.Sleep(100 * time.Microsecond)
			}
			p.checkSucceeded(s, r)
			if !p.holds(dst, message) {
				t.Error("the message is damaged")
			}
		})
	}
}

func TestAWaitingGoroutineAdvancesDetachedTransfers(t *testing.T) {
	p := newPair(t, self)
	p.from.Close() // so that there is no progress goroutine
	s, r := p.send(p.buffer(host, message[:long])), p.recv(p.buffer(host, blank[:long]))
	p.from.Detach(s, 0)
	p.from.Detach(r, 0)
	var wait p2p.Wait
	for range maxSteps {
		wait.Poll(p.from)
	}
	if !s.Ended() || !r.Ended() {
		t.Fatal("the transfers have not ended")
	}
	p.checkSucceeded(s, r)
}

func TestASendThatEndsAtOnceStartsNoGoroutine(t *testing.T) {
	p := newPair(t, remote)
	s := p.send(p.buffer(host, message[:short]))
	p.from.Detach(s, 0)
	if !s.Ended() || p.from.ProgressRunning() {
		t.Errorf("the send has ended: %t, and the goroutine runs: %t", s.Ended(), p.from.ProgressRunning())
	}
}

func TestDetachedTransfersAreListedByContextUntilTheyAreCancelled(t *testing.T) {
	p := newPair(t, neighbour)
	src := p.buffer(device, message[:short])
	sends := make([]*p2p.Detached, 2)
	for context := range sends {
		s := new(p2p.Detached)
		s.Peer, s.Context = p.receiver, uint64(context)
		s.Send(p.from, src)
		p.from.Detach(s, uint64(context))
		sends[context] = s
	}
	for context, s := range sends {
		if !slices.Equal(p.from.Pending(uint64(context)), sends[context:context+1]) {
			t.Errorf("context %d does not list exactly its own send", context)
		}
		if peer, sending := s.Receiver(); peer != p.receiver || !sending {
			t.Errorf("Receiver returns %d, %t", peer, sending)
		}
		p.from.CancelDetached(s)
		if !s.Ended() || !errors.Is(s.Err, match.ErrCancelled) || len(p.from.Pending(uint64(context))) != 0 {
			t.Errorf("the cancelled send is still pending, or has the error %v", s.Err)
		}
	}
	p.checkNoLoans()
	p.from.Close()
	if p.from.ProgressRunning() {
		t.Error("the progress goroutine has outlived Close")
	}
}
