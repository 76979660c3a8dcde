package communicator

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Request is a send, a receive, or a run of a plan or of an exchange that has been started. The zero Request has
// completed.
type Request struct {
	op       *operation
	exchange *exchangeRun
	plan     *Plan
	seq      uint64 // of the plan's run
}

func (r Request) comm() *Comm {
	switch {
	case r.op != nil:
		return r.op.comm
	case r.exchange != nil:
		return r.exchange.exchange.Comm
	}
	return r.plan.comm
}

// active reports whether r is not the zero Request.
func (r Request) active() bool { return r.op != nil || r.plan != nil || r.exchange != nil }

// ended reports whether r is active, and has completed or failed.
func (r Request) ended() bool {
	switch {
	case r.op != nil:
		return r.op.transfer.Done()
	case r.exchange != nil:
		return r.exchange.ended()
	}
	return r.plan != nil && r.plan.comm.worker.finished.Load() >= r.seq
}

// pendingMessage reports whether r is a send, a receive or a probe that has not ended.
func (r Request) pendingMessage() bool { return r.op != nil && !r.op.transfer.Done() }

// awaitPlan waits for the run of a plan. If ctx ends first, that breaks the communicator.
func (r Request) awaitPlan(ctx context.Context) {
	c := r.plan.comm
	if err := c.worker.await(ctx, r.seq); err != nil && !r.ended() {
		_ = c.Fail(err) // the worker's collective fails with it
		_ = c.worker.await(context.WithoutCancel(ctx), r.seq)
	}
}

// result returns the outcome of a request that has ended.
func (r Request) result(ctx context.Context) (Status, error) {
	if r.op != nil {
		return r.op.result(ctx)
	}
	if r.exchange != nil {
		return Status{}, r.exchange.result(ctx)
	}
	if r.plan != nil {
		if cause := r.comm().worker.outcome(r.seq); cause != nil {
			return Status{}, fault.Wrap(r.plan.call.Name(), r.comm().group.Name, r.seq, cause)
		}
	}
	return Status{}, nil
}

var errNoContext = errors.New("the context is nil")

// WaitAll waits for all requests, and returns the error of the first that failed.
func WaitAll(ctx context.Context, requests []Request) (first error) {
	if ctx == nil {
		return fault.Wrap("wait", "", 0, errNoContext)
	}
	var o observation
	o.beginWait(ctx, requests)
	messages, awaited := withMessages(requests), noPeer
	if slices.ContainsFunc(messages, Request.pendingMessage) {
		w := newWaiter()
		w.watchAll(messages, o.active())
		w.awaitAll(ctx, messages)
		awaited = w.awaited()
		w.free()
	}
	if slices.ContainsFunc(requests, func(r Request) bool { return r.plan != nil }) {
		reportFailures(ctx, messages) // before the wait for a collective, which they may hold up
	}
	for _, r := range requests {
		if r.plan != nil {
			r.awaitPlan(ctx)
		}
		_, err := r.result(ctx)
		first = cmp.Or(first, err)
	}
	o.end(messageOutcome{peer: noPeer, awaited: awaited, err: first})
	return first
}

// WaitAny waits for one of the requests, replaces it with the zero Request, and returns its index and
// outcome. The index is -1 if all requests are zero.
func WaitAny(ctx context.Context, requests []Request) (int, Status, error) {
	if ctx == nil {
		return -1, Status{}, fault.Wrap("wait", "", 0, errNoContext)
	}
	var o observation
	o.beginWait(ctx, requests)
	i, awaited := findEnded(requests, true), noPeer
	if i < 0 {
		if !slices.ContainsFunc(requests, Request.active) {
			return -1, Status{}, nil
		}
		w := newWaiter()
		i = w.awaitAny(ctx, requests)
		w.free()
		if op := requests[i].op; op != nil {
			awaited = op.peerInJob()
		}
	}
	s, err := requests[i].result(ctx)
	o.end(messageOutcome{peer: noPeer, awaited: awaited, err: err})
	requests[i] = Request{}
	return i, s, err
}

// Done returns a channel that is closed when the request has ended.
func (r Request) Done() <-chan struct{} {
	switch {
	case r.pendingMessage():
		r.op.follow(0)
		return r.op.comm.env.Endpoint.DoneChan(&r.op.transfer)
	case r.exchange != nil:
		return r.exchange.doneChan()
	case r.plan != nil:
		return r.plan.comm.worker.doneChan(r.seq)
	}
	return p2p.Closed
}

// Test reports whether the request has ended, and if so its outcome.
func (r Request) Test() (bool, Status, error) {
	switch {
	case !r.active() || r.ended():
	case r.op != nil:
		r.op.comm.makeProgress()
		r.op.follow(followAfter)
	case r.exchange != nil:
		r.exchange.advance()
	default:
		runtime.Gosched() // the worker may need this goroutine's processor
	}
	if r.active() && !r.ended() {
		return false, Status{}, nil
	}
	s, err := r.result(context.Background())
	return true, s, err
}

// connectSleep gives the processor to the goroutines that make a link.
const connectSleep = 50 * time.Microsecond

// makeProgress is one poll of a program that does not wait.
func (c *Comm) makeProgress() {
	switch c.env.Endpoint.Progress() {
	case p2p.Connecting:
		time.Sleep(connectSleep)
	case p2p.Idle, p2p.Woke:
		backoff.Gosched()
	}
}
