package communicator

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// waiter is one call's wait for messages.
type waiter struct {
	p2p.Waiter
	listed control.WaitState
	own    [2]operation   // those of a blocking call
	ticket history.Ticket // of the call, if the flight recorder has it
	last   *operation     // the latest for which it has paused, or nil
}

var waiters = sync.Pool{New: func() any { return new(waiter) }}

func newWaiter() *waiter { return waiters.Get().(*waiter) }

func (w *waiter) free() {
	if w.listed.Listed() {
		w.ticket.Resumes()
	}
	w.ticket, w.last = history.Ticket{}, nil
	w.listed.End()
	w.Reset()
	w.Expect(0)
	waiters.Put(w)
}

// pause returns once w has been notified, or ctx has ended. The first of the requests is pending.
func (w *waiter) pause(ctx context.Context, requests []Request, anyOne bool) {
	c := requests[0].comm()
	w.last = requests[0].op
	if c.env.Endpoint.Poll(ctx, &w.Waiter) || ctx.Err() != nil {
		return
	}
	w.list(ctx, requests, anyOne)
	c.env.Endpoint.Park(ctx, &w.Waiter, 0)
}

// awaited returns the rank in the job whose message has ended the wait, or noPeer. That message has ended.
func (w *waiter) awaited() int {
	if w.last == nil {
		return noPeer
	}
	return w.last.peerInJob()
}

// watchAll has w notified when all the messages among some started requests have ended, or one has failed.
func (w *waiter) watchAll(requests []Request, traced bool) {
	if !traced { // a trace says which came last
		w.Expect(len(requests))
	}
	for _, r := range requests {
		if !r.pendingMessage() || !r.comm().env.Endpoint.Watch(&r.op.transfer, &w.Waiter) {
			w.Notify(r.op != nil && r.op.transfer.Err != nil)
		}
	}
}

// awaitAll returns once the messages among some requests have ended. They notify w.
func (w *waiter) awaitAll(ctx context.Context, requests []Request) {
	for rest := requests; len(rest) > 0; {
		switch {
		case !rest[0].pendingMessage():
			rest = rest[1:]
		case w.TakeFailure():
			reportFailures(ctx, requests)
		case w.paused(ctx, rest):
		default:
			w.giveUp(ctx.Err(), rest)
		}
	}
}

// paused pauses, and reports false if the first request is still pending and ctx has ended. A context that
// has ended before still lets a message through that needs no waiting.
func (w *waiter) paused(ctx context.Context, requests []Request) bool {
	w.pause(ctx, requests, false)
	return !requests[0].pendingMessage() || ctx.Err() == nil
}

// reportFailures breaks the communicators of the messages that have failed. A peer may be waiting for that,
// and the other requests for the peer.
func reportFailures(ctx context.Context, requests []Request) {
	for _, r := range requests {
		if r.op != nil && r.ended() && r.op.transfer.Err != nil {
			_, _ = r.result(ctx) // the caller gets it when all have ended
		}
	}
}

// awaitAny returns the index of a started request that has ended. If ctx ends first, so do all of them.
func (w *waiter) awaitAny(ctx context.Context, requests []Request) int {
	active := withMessages(requests[slices.IndexFunc(requests, Request.active):])
	// What has already arrived is found without the cost of watching all the requests.
	if active[0].comm().env.Endpoint.Progress() >= p2p.Moved {
		if i := findEnded(requests, false); i >= 0 {
			return i
		}
	}
	w.watchEach(active)
	defer w.unwatchEach(active)
	for hasExchange := slices.ContainsFunc(requests, Request.isExchange); ; {
		if hasExchange {
			reportFailures(ctx, active) // an exchange ends only when its other messages have
		}
		if i := findEnded(requests, false); i >= 0 {
			return i
		}
		w.pause(ctx, active, true)
		if ctx.Err() != nil && findEnded(requests, false) < 0 {
			w.giveUp(ctx.Err(), active)
			for _, r := range active {
				if r.plan != nil {
					r.awaitPlan(ctx)
				}
			}
		}
	}
}

func (w *waiter) watchEach(requests []Request) {
	for _, r := range requests {
		switch {
		case r.op != nil:
			r.comm().env.Endpoint.Watch(&r.op.transfer, &w.Waiter)
		case r.plan != nil:
			w.Uncounted = true
			r.comm().worker.watch(r.seq, &w.Waiter)
		}
	}
}

func (w *waiter) unwatchEach(requests []Request) {
	w.Uncounted = false
	for _, r := range requests {
		switch {
		case r.pendingMessage():
			r.comm().env.Endpoint.Unwatch(&r.op.transfer, &w.Waiter)
		case r.plan != nil:
			r.comm().worker.unwatch(&w.Waiter)
		}
	}
}

// answerer is a member whose answer a cancelled message needs.
type answerer struct {
	comm   *Comm
	member int
}

// giveUp ends the messages among some requests because a context has ended with err. They notify w. Each is
// undone or completed, which its peer does whatever its program is doing. Only a peer that has stopped breaks
// the communicator.
func (w *waiter) giveUp(err error, requests []Request) {
	w.Expect(0)
	var unanswered map[answerer][]*operation
	for _, r := range slices.Backward(requests) { // so that no message passes one that has been undone
		if !r.pendingMessage() {
			continue
		}
		if member, done := r.op.cancel(err); !done {
			if unanswered == nil {
				unanswered = map[answerer][]*operation{}
			}
			a := answerer{r.comm(), member}
			unanswered[a] = append(unanswered[a], r.op)
		}
	}
	w.Reset()
	ctx, nextPoke := context.Background(), time.Duration(0)
	for pause := time.Millisecond; len(unanswered) > 0; {
		var e *p2p.Endpoint
		for a, ops := range unanswered {
			for len(ops) > 0 && ops[0].transfer.Done() {
				ops = ops[1:]
			}
			e, unanswered[a] = a.comm.env.Endpoint, ops
			if len(ops) == 0 {
				delete(unanswered, a)
			}
		}
		if len(unanswered) == 0 || e.Poll(ctx, &w.Waiter) {
			continue
		}
		if now := backoff.Now(); now >= nextPoke {
			pokeAll(unanswered, err)
			nextPoke, pause = now+pause, min(2*pause, backoff.MaxSleep)
		}
		e.Park(ctx, &w.Waiter, pause)
	}
}

func pokeAll(unanswered map[answerer][]*operation, err error) {
	for a := range unanswered {
		if silent := a.comm.watchdog.Poke(a.member); silent != nil {
			_ = a.comm.Fail(fmt.Errorf("%w, and %w", err, silent)) // the messages fail with it
		}
	}
}
