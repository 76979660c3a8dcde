package comm_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// awaitDone waits for a request without a call that makes progress, and returns its outcome.
func (p pair) awaitDone(r comm.Request, done <-chan struct{}) error {
	p.t.Helper()
	select {
	case <-done:
	case <-p.ctx.Done():
		p.t.Fatal("the channel of a request has not been closed")
	}
	over, err := r.Test()
	if !over || !isReady(r.Done()) {
		p.t.Fatal("the channel is closed, and the request is not over")
	}
	return err
}

// startedHalves start one rank's half of something that needs the other.
var startedHalves = map[string]func(p pair, rank int) comm.Request{
	"receive": func(p pair, rank int) comm.Request { return p.startLongMessage(rank, 1) },
	"send":    func(p pair, rank int) comm.Request { return p.startLongMessage(rank, 0) },
	"barrier": pair.startBarrier,
}

func (p pair) startLongMessage(rank, sender int) comm.Request {
	buf := accel.Host(make([]byte, overEager))
	if rank == sender {
		return p.started(comm.StartSend(p.ranks[rank], buf, 1-rank, 0))
	}
	return p.started(comm.StartRecv(p.ranks[rank], buf, 1-rank, 0))
}

func TestDoneIsClosedWithNobodyWaitingAndLeavingASelectEndsNothing(t *testing.T) {
	onEachPair(t, func(p pair) {
		for name, start := range startedHalves {
			p.run(name, func(p pair) {
				r := start(p, 0)
				first, second := r.Done(), r.Done()
				select {
				case <-first:
					p.t.Fatal("the channel is closed before the peer has begun")
				case <-cancelledContext(p.ctx).Done():
				}
				theirs := start(p, 1)
				p.check(p.awaitDone(theirs, theirs.Done()), p.awaitDone(r, first), p.awaitDone(r, second))
				p.checkHealthy()
			})
		}
	})
}

func TestDoneOfEachStartedCollectiveIsClosedInItsTurn(t *testing.T) {
	onEachPair(t, func(p pair) {
		runs := []comm.Request{p.startBarrier(0), p.startBarrier(0), p.startBarrier(0)}
		channels := []<-chan struct{}{runs[0].Done(), runs[1].Done(), runs[2].Done()}
		for i, r := range runs {
			if isReady(channels[i]) {
				p.t.Fatalf("the channel of run %d is closed before the peer has begun it", i)
			}
			p.check(collective.Barrier(p.ctx, p.ranks[1]), p.awaitDone(r, channels[i]))
		}
	})
}

func TestDoneIsClosedHoweverARequestEnds(t *testing.T) {
	endings := []struct {
		name string
		end  func(p pair, r comm.Request) error
		want error
	}{
		{"its wait is cancelled", func(p pair, r comm.Request) error {
			return ranktest.Says(r.Wait(cancelledContext(p.ctx)), context.Canceled)
		}, context.Canceled},
		{"the peer breaks the communicator", func(p pair, _ comm.Request) error {
			return ranktest.Says(collective.Barrier(cancelledContext(p.ctx), p.ranks[1]), comm.ErrBroken)
		}, comm.ErrBroken},
		{"the peer closes", func(p pair, _ comm.Request) error { return p.ranks[1].Close() }, comm.ErrPeerLost},
	}
	onEachPair(t, func(world pair) {
		// All wait at the same time, since some of them end only at a tick of the monitor.
		var checks []func()
		for name, start := range startedHalves {
			for _, ending := range endings {
				p := world.reversed()
				r := start(p, 0)
				done := r.Done()
				p.check(ending.end(p, r))
				checks = append(checks, func() {
					if err := p.awaitDone(r, done); !errors.Is(err, ending.want) {
						p.t.Errorf("if %s, a %s ends with %v, want %v", ending.name, name, err, ending.want)
					}
				})
			}
		}
		for _, check := range checks {
			check()
		}
	})
}

func TestDoneOfTheZeroRequestIsClosed(t *testing.T) {
	if !isReady(comm.Request{}.Done()) {
		t.Error("the channel is open")
	}
}
