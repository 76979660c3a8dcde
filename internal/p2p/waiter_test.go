package p2p

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// wait waits for a request that has a Waiter, as a blocking call does.
func wait(t testing.TB, e *Endpoint, r *Request) {
	r.Waiter.Reset()
	for !r.Done() {
		if !e.Poll(context.Background(), r.Waiter) && !e.Park(context.Background(), r.Waiter, hangLimit) {
			t.Error("a waiter was not woken")
			return
		}
	}
	if r.Err != nil {
		t.Error(r.Err)
	}
}

func blockingSend(t testing.TB, c *Context, peer int, tag int64, v offload.View) {
	r := &Request{Peer: peer, Tag: tag, Waiter: new(Waiter)}
	c.Send(r, v)
	wait(t, c.endpoint, r)
}

func blockingRecv(t testing.TB, c *Context, peer int, tag int64, v offload.View) {
	r := &Request{Peer: peer, Tag: tag, Waiter: new(Waiter)}
	c.Recv(r, v)
	wait(t, c.endpoint, r)
}

// withProcessors runs a test with one processor, and with two.
func withProcessors(t *testing.T, test func(*testing.T)) {
	for _, processors := range []int{1, 2} {
		t.Run(fmt.Sprint("GOMAXPROCS=", processors), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(processors))
			test(t)
		})
	}
}

func TestIdleReceiversParkAndAreWokenOneByOne(t *testing.T) {
	const receivers = 200
	withProcessors(t, func(t *testing.T) {
		j := newJob(t, options{rings: true})
		var group sync.WaitGroup
		for tag := range int64(receivers) {
			group.Go(func() { blockingRecv(t, j.in, 0, tag, space(1)) })
		}
		parked := func(n int) func() bool { return func() bool { return j.to.Counts().Parked == n } }
		eventually(t, "all to park", parked(receivers))
		for tag := range int64(receivers) {
			blockingSend(t, j.out, 1, tag, source(1))
			eventually(t, "exactly one to leave", parked(receivers-1-int(tag)))
		}
		group.Wait()
		if wakes := j.to.Counts().Wakes; wakes == 0 || wakes > receivers {
			t.Errorf("%d messages have woken %d goroutines", receivers, wakes)
		}
	})
}

// standBy starts receivers while the test itself holds the place of the waiter that polls.
func (j *job) standBy(waiters int) (stopPolling func(), done *sync.WaitGroup) {
	s, done := &j.to.waiters, new(sync.WaitGroup)
	s.polling.Store(true)
	for tag := range int64(waiters) {
		done.Go(func() { blockingRecv(j.t, j.in, 0, tag, space(1)) })
	}
	eventually(j.t, "all to stand by", func() bool { return int(s.count.Load())+j.to.Counts().Parked == waiters })
	return func() {
		s.polling.Store(false)
		j.to.handOver()
	}, done
}

func TestWaitersDoNotPollWhileAnotherDoes(t *testing.T) {
	const waiters = 50
	withProcessors(t, func(t *testing.T) {
		j := newPair(t, remote)
		stopPolling, done := j.standBy(waiters)
		for tag := range int64(waiters) {
			j.send(tag, source(1))
		}
		if polls := j.to.Counts().Polls; polls != 0 {
			t.Errorf("the waiters have made %d passes", polls)
		}
		stopPolling()
		done.Wait()
	})
}

func TestWaitersThatHaveStoodByForLongDoNotTakeOverThePolling(t *testing.T) {
	const waiters = 50
	j := newPair(t, remote)
	stopPolling, done := j.standBy(waiters)
	j.to.lock()
	j.to.background.running = true // so that no progress goroutine starts
	j.to.mu.Unlock()
	time.Sleep(2 * pollFor)
	stopPolling()
	eventually(t, "all to park", func() bool { return j.to.Counts().Parked == waiters })
	if polls := j.to.Counts().Polls; polls != 0 {
		t.Errorf("the waiters have made %d passes", polls)
	}
	for tag := range int64(waiters) {
		j.send(tag, source(1))
	}
	j.settle()
	done.Wait()
}

func TestManyGoroutinesExchangeMessages(t *testing.T) {
	const pairs, rounds = 8, 20
	for name, open := range map[string]func(*testing.T) *job{
		"fabric": func(t *testing.T) *job { return newPair(t, remote) },
		"rings":  func(t *testing.T) *job { return newJob(t, options{rings: true}) },
		"tcp":    func(t *testing.T) *job { return newTCPPair(t) },
	} {
		t.Run(name, func(t *testing.T) {
			withProcessors(t, func(t *testing.T) {
				j := open(t)
				var group sync.WaitGroup
				for tag := range int64(pairs) {
					size, from := []int{8, short, 40 << 10, maxEager + 1}[tag%4], []int{0, match.AnyPeer}[tag/4]
					src, echo, dst := offload.BytesView(content[tag:][:size]), space(size), space(size)
					if tag == 1 {
						echo = j.buffer(device, blank[:size])
					}
					group.Go(func() {
						for range rounds {
							blockingRecv(t, j.in, from, tag, echo)
							blockingSend(t, j.in, 0, tag, echo)
						}
					})
					group.Go(func() {
						for range rounds {
							clear(dst.Bytes())
							blockingSend(t, j.out, 1, tag, src)
							blockingRecv(t, j.out, 1, tag, dst)
							if !j.holds(dst, src.Bytes()) {
								t.Errorf("a message with tag %d is damaged", tag)
							}
						}
					})
				}
				group.Wait()
				j.checkReleased()
			})
		})
	}
}

func TestAWaitEndsWithItsContextOrItsLimit(t *testing.T) {
	j := newPair(t, remote)
	r := &Request{Waiter: new(Waiter)}
	j.in.Recv(r, space(1))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	j.to.waiters.polling.Store(true)
	standingBy := j.to.Poll(ctx, r.Waiter)
	j.to.waiters.polling.Store(false)
	if standingBy || j.to.Poll(ctx, r.Waiter) || j.to.Park(ctx, r.Waiter, 0) || j.to.Park(t.Context(), r.Waiter, time.Microsecond) || r.Done() {
		t.Fatal("a wait reports a notification, or has ended its request")
	}
	j.send(0, source(1))
	wait(t, j.to, r)
}

func TestAWaiterThatExpectsSeveralRequestsIsNotifiedByTheLastOrByAFailure(t *testing.T) {
	j := newPair(t, remote)
	var w Waiter
	requests := make([]Request, 6)
	for i := range requests {
		requests[i].Tag, requests[i].Waiter = int64(i), &w
		j.in.Recv(&requests[i], space(1))
	}
	w.Expect(3)
	for i := range 3 {
		j.finish(nil, j.send(int64(i), source(1)), &requests[i])
		j.to.Counts() // which waits until the pass that ended the request is over
		if notified := w.takeNotification(); notified != (i == 2) || w.TakeFailure() {
			t.Errorf("after request %d, the waiter is notified: %t", i, notified)
		}
	}
	w.Expect(4)
	j.to.Cancel(&requests[3])
	if w.takeNotification() || w.TakeFailure() {
		t.Error("a cancelled request counts as a failure")
	}
	j.in.Fail(errTest)
	if !w.takeNotification() || !w.TakeFailure() || w.TakeFailure() {
		t.Error("the failure was not reported exactly once")
	}
}

func TestEveryWatcherOfARequestIsNotified(t *testing.T) {
	j := newPair(t, remote)
	r := j.recv(0, space(1))
	var waiters [4]Waiter
	for i := range waiters {
		if !j.to.Watch(r, &waiters[i]) {
			t.Fatal("Watch says that the request is done")
		}
	}
	j.to.Unwatch(r, &waiters[0])
	j.to.Unwatch(r, &waiters[2])
	j.finish(nil, j.send(0, source(1)), r)
	if j.to.Watch(r, &waiters[0]) {
		t.Error("Watch says that the request is not done")
	}
	for i := range waiters {
		if notified := waiters[i].takeNotification(); notified != (i%2 == 1) {
			t.Errorf("waiter %d is notified: %t", i, notified)
		}
	}
}

// The limit of these sleeps is so long that a lost wake-up fails the test.
func TestASleeperIsWokenByAMessageOnAnyLink(t *testing.T) {
	for _, rings := range []bool{false, true} {
		for _, from := range []int{0, match.AnyPeer} {
			j := newJob(t, options{rings: rings})
			r := recv(j.in, from, 0, space(5))
			woken := make(chan struct{})
			go func() {
				defer close(woken)
				for j.to.Progress(); !r.Done(); j.to.Progress() {
					j.to.sleep(backoff.For(time.Hour), func() bool { return !r.Done() })
				}
			}()
			eventually(t, "the rank to sleep", func() bool { return locked(j.to, func() bool { return j.to.sleeping }) })
			j.send(0, source(5))
			eventually(t, "the sleeper to receive", r.Done)
			<-woken
			j.finish(nil, r)
		}
	}
}
