package p2p

import (
	"errors"
	"testing"
	"time"
)

func progressRunning(e *Endpoint) bool { return locked(e, func() bool { return e.background.running }) }

func TestDetachedRequestsAdvanceWithNobodyWaiting(t *testing.T) {
	for _, route := range routes {
		t.Run(route.String(), func(t *testing.T) {
			j := newPair(t, route.where)
			dst := j.buffer(route.dst, blank[:route.size])
			s, r := &Request{Peer: j.receiver, Detached: true}, &Request{Detached: true}
			j.in.Recv(r, dst)
			j.out.Send(s, j.buffer(route.src, content[:route.size]))
			eventually(t, "both requests", func() bool { return s.Done() && r.Done() })
			j.finish(nil, s, r)
			if !j.holds(dst, content) {
				t.Error("the message is damaged")
			}
			j.checkReleased()
		})
	}
}

func TestAWaiterAdvancesTheRequestsOfOthers(t *testing.T) {
	j := newPair(t, self)
	s, r := j.send(0, source(long)), j.recv(0, space(long))
	last := &Request{Tag: 1, Waiter: new(Waiter)}
	j.in.Recv(last, space(2*long))
	j.send(1, source(2*long))
	wait(t, j.to, last)
	if !s.Done() || !r.Done() {
		t.Error("the earlier and shorter message has not arrived")
	}
}

func TestASendThatEndsAtOnceStartsNoGoroutine(t *testing.T) {
	j := newPair(t, remote)
	s := &Request{Peer: 1, Detached: true}
	j.out.Send(s, source(short))
	if !s.Done() || progressRunning(j.from) {
		t.Errorf("the send is done: %t, and the goroutine runs: %t", s.Done(), progressRunning(j.from))
	}
}

func TestTheProgressGoroutineEndsWhenItHasNoWork(t *testing.T) {
	j := newPair(t, remote)
	r := &Request{Detached: true}
	j.in.Recv(r, space(1))
	if !progressRunning(j.to) {
		t.Fatal("there is no progress goroutine")
	}
	j.send(0, source(1))
	eventually(t, "the goroutine to end", func() bool { return r.Done() && !progressRunning(j.to) })
}

func TestTheProgressGoroutineWritesAnAnswerThatFoundTheLinkFull(t *testing.T) {
	j := newPair(t, neighbour)
	j.fabric.Fill(1, 0)
	s := j.send(0, j.buffer(shared, content[:long]))
	r := j.recv(0, space(long))
	j.untilAnswering(r)
	j.to.Cancel(r)
	j.finish(nil, r)
	j.fabric.Resume(1, 0)
	eventually(t, "the send", func() bool { j.from.Progress(); return s.Done() })
	check(t, s.Err)
}

func TestDoneChanIsClosedWhenTheRequestIsDone(t *testing.T) {
	j := newPair(t, remote)
	for want, end := range map[error]func(*Request){nil: func(*Request) { j.send(0, source(1)) }, ErrCancelled: func(r *Request) { j.to.Cancel(r) }} {
		r := &Request{Detached: true}
		j.in.Recv(r, space(1))
		done := j.to.DoneChan(r)
		select {
		case <-done:
			t.Fatal("the channel is closed before the request is done")
		default:
		}
		if j.to.DoneChan(r) != done {
			t.Error("the second call returns another channel")
		}
		end(r)
		select {
		case <-done:
		case <-time.After(hangLimit):
			t.Fatal("the channel is not closed")
		}
		if !r.Done() || !errors.Is(r.Err, want) || j.to.DoneChan(r) != Closed {
			t.Errorf("the request is done: %t, with the error %v", r.Done(), r.Err)
		}
	}
}

func TestOnceDrainAllHasFoundAMessageTheLinkKeepsBeingRead(t *testing.T) {
	const messages = 20 // of which the link holds two
	j := newJob(t, options{capacity: 2 * (short + shortHeader)})
	j.finish(nil, j.send(0, source(0)), j.recv(0, space(0)))
	j.to.background.driven.Store(false) // as after a tick
	var sends []*Request
	for range messages {
		sends = append(sends, j.send(0, source(short)))
	}
	j.to.DrainAll()
	eventually(t, "the last send", func() bool {
		j.from.Progress()
		return sends[messages-1].Done()
	})
}
