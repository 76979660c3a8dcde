package p2p

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/list"
)

// Of the goroutines that wait for requests, one polls for all, and the others park. When it stops, it wakes
// the one that came last to take its place. A goroutine is a candidate for that only during the first
// pollFor of its wait. It then parks for good, and the progress goroutine polls whenever nobody else does.
// So goroutines that wait for a long time cost the busy ones nothing.
const (
	pollFor = 2 * time.Millisecond
	// pollsPerCheck is the number of polls between two checks of a context.
	pollsPerCheck = 32
)

// waiters is the state of the goroutines that wait.
type waiters struct {
	polling atomic.Bool // one of them polls

	mu         sync.Mutex
	candidates list.List[Waiter]
	count      atomic.Int32 // of candidates
}

// The states of a Waiter.
const (
	awake = iota
	parked
	notified
)

// Waiter is one goroutine's wait for some requests. The zero value is ready. Notify may be called from any
// goroutine. A notification may be left over from an earlier wait, so the goroutine checks its requests
// after each.
type Waiter struct {
	state     atomic.Uint32
	remaining atomic.Int32
	failed    atomic.Bool
	wake      chan struct{}

	// Uncounted keeps the wait out of the endpoint's Waited, for a caller that waits for another
	// goroutine which counts its own waits.
	Uncounted bool

	candidate list.Link[Waiter]
	backoff   backoff.Waiter
	since     time.Duration // when it first met another waiter, or 0
	tired     bool          // it polls no more
	timer     *time.Timer
}

// Expect has the waiter notified only when this many more requests are done, or when one fails. A
// request that has been cancelled has not failed.
func (w *Waiter) Expect(requests int) { w.remaining.Store(int32(requests)) }

// TakeFailure reports whether a request has failed since its last call.
func (w *Waiter) TakeFailure() bool { return w.failed.Load() && w.failed.Swap(false) }

// Notify says that a request is done, and reports whether it has woken the goroutine.
func (w *Waiter) Notify(failed bool) bool {
	if failed {
		w.failed.Store(true)
	}
	if w.remaining.Load() > 1 && w.remaining.Add(-1) > 0 && !failed {
		return false
	}
	if w.state.Swap(notified) != parked {
		return false
	}
	signal(w.wake)
	return true
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Reset begins a new wait, or the wait anew after a part of it has ended.
func (w *Waiter) Reset() {
	w.backoff.Reset()
	w.since, w.tired = 0, false
}

// takeNotification reports whether the waiter has been notified since its last call.
func (w *Waiter) takeNotification() bool {
	if w.state.Load() != notified {
		return false
	}
	w.state.Store(awake)
	return true
}

// sleep parks the goroutine until it is woken, or until one of the channels is ready.
func (w *Waiter) sleep(done <-chan struct{}, expired <-chan time.Time) {
	if !w.state.CompareAndSwap(awake, parked) {
		return
	}
	if done == nil && expired == nil {
		<-w.wake
	} else {
		select {
		case <-w.wake:
		case <-done:
		case <-expired:
		}
	}
	w.state.CompareAndSwap(parked, awake)
}

func (w *Waiter) prepareToSleep() {
	if w.wake == nil {
		w.wake = make(chan struct{}, 1)
	}
}

// old reports whether pollFor has passed since its first call.
func (w *Waiter) old() bool {
	now := backoff.Now()
	if w.since == 0 {
		w.since = now
	}
	return now-w.since > pollFor
}

// Poll is the first part of a wait. It reports true once w has been notified. It reports false if ctx has
// ended, or if the wait has become long, and the caller then goes on with Park.
func (e *Endpoint) Poll(ctx context.Context, w *Waiter) bool {
	if !w.Uncounted {
		w.backoff.Counter = &e.Waited
	}
	for !w.tired && w.state.Load() != notified {
		switch {
		case e.waiters.polling.CompareAndSwap(false, true):
			e.poll(ctx, w)
			e.waiters.polling.Store(false)
		case w.old():
			w.tired = true
		default:
			e.standBy(ctx, w)
			w.tired = w.state.Load() != notified && w.old()
		}
		if w.state.Load() != notified && ctx.Err() != nil {
			break
		}
	}
	if e.waiters.count.Load() > 0 {
		e.handOver()
	}
	return w.takeNotification()
}

// poll makes progress for all waiters.
func (e *Endpoint) poll(ctx context.Context, w *Waiter) {
	e.noteDriven()
	for polls := 1; !w.tired; polls++ {
		result := e.progress()
		if w.state.Load() == notified {
			break
		}
		switch result {
		case Woke:
			w.backoff.Reset()
			w.tired = w.old()
			runtime.Gosched()
		case Moved:
			w.backoff.Reset()
		case Connecting:
			w.tired = true // the goroutines that make the link need an idle processor
		case Copying:
			w.tired = w.backoff.Pause()
		default:
			e.pause(w)
		}
		if polls%pollsPerCheck == 0 && ctx.Err() != nil {
			break
		}
	}
	e.noteDriven()
}

func (e *Endpoint) pause(w *Waiter) {
	switch w.backoff.Next() {
	case backoff.Nap:
		w.tired = !e.sleep(backoff.NapLimit(), func() bool { return w.state.Load() != notified })
	case backoff.Sleep:
		w.tired = true
	}
}

// standBy parks a waiter while another polls.
func (e *Endpoint) standBy(ctx context.Context, w *Waiter) {
	s := &e.waiters
	w.prepareToSleep()
	s.mu.Lock()
	s.candidates.Push(&w.candidate, w)
	s.count.Add(1)
	s.mu.Unlock()
	if s.polling.Load() { // otherwise the poller may have left before it could see this one
		w.sleep(ctx.Done(), nil)
	}
	s.mu.Lock()
	if w.candidate.Listed() {
		s.candidates.Remove(&w.candidate)
		s.count.Add(-1)
	}
	s.mu.Unlock()
}

// handOver wakes the latest candidate, unless somebody polls.
func (e *Endpoint) handOver() {
	s := &e.waiters
	s.mu.Lock()
	defer s.mu.Unlock()
	if next := s.candidates.Last(); next != nil && !s.polling.Load() {
		s.candidates.Remove(&next.candidate)
		s.count.Add(-1)
		signal(next.wake)
	}
}

// Park is the second part of a wait. It reports true once w has been notified, and false if ctx ends or the
// limit passes first. A limit of 0 is none.
func (e *Endpoint) Park(ctx context.Context, w *Waiter, limit time.Duration) bool {
	w.prepareToSleep()
	w.backoff.Reset()
	if !w.Uncounted {
		defer e.Waited.End(e.Waited.Begin())
	}
	e.lock()
	e.background.parked++
	e.attendNow()
	e.mu.Unlock()

	var expired <-chan time.Time
	deadline := backoff.Now() + limit
	if limit > 0 {
		if w.timer == nil {
			w.timer = time.NewTimer(limit)
		}
		w.timer.Reset(limit)
		defer w.timer.Stop()
		expired = w.timer.C
	}
	for w.state.Load() != notified && ctx.Err() == nil && (limit == 0 || backoff.Now() < deadline) {
		w.sleep(ctx.Done(), expired)
	}

	e.lock()
	e.background.parked--
	e.mu.Unlock()
	return w.takeNotification()
}
