package communicator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Request is a send, a receive or a run of a plan that has been started. The zero Request has
// completed.
type Request struct {
	op   *operation
	plan *Plan
	seq  uint64 // of the plan's run
}

func (r Request) comm() *Comm {
	if r.op != nil {
		return r.op.comm
	}
	return r.plan.comm
}

// active reports whether r is not the zero Request.
func (r Request) active() bool { return r.op != nil || r.plan != nil }

// ended reports whether an active request has completed or failed.
func (r Request) ended() bool {
	if r.op != nil {
		return r.op.ended()
	}
	return r.plan != nil && r.plan.comm.worker.finished.Load() >= r.seq
}

// check ends the request if ctx has ended, or if the request can never complete.
func (r Request) check(ctx context.Context, waited time.Duration) {
	switch {
	case r.op != nil:
		r.op.check(ctx, waited)
	case r.plan != nil && ctx.Err() != nil && !r.ended():
		_ = r.comm().Fail(ctx.Err()) // the worker's collective fails with it
		_ = r.comm().worker.await(context.WithoutCancel(ctx), r.seq)
	}
}

// result returns the outcome of a request that has ended.
func (r Request) result(ctx context.Context) (Status, error) {
	if r.op != nil {
		return r.op.result(ctx)
	}
	if r.plan != nil {
		if cause := r.comm().worker.outcome(r.seq); cause != nil {
			return Status{}, fault.Wrap(r.plan.call.Kind.String(), r.comm().group.Name, r.seq, cause)
		}
	}
	return Status{}, nil
}

// awaitAny blocks until a request in wanted has ended, and returns its index. Meanwhile it checks the
// requests in watched for failures. The caller holds a reference on one of the messenger's
// communicators, which keeps the links open.
func awaitAny(ctx context.Context, m *p2p.Messenger, wanted, watched []Request) int {
	forPlan := slices.ContainsFunc(wanted, func(r Request) bool { return r.plan != nil })
	wait := p2p.Wait{Uncounted: forPlan}
	defer wait.End()
	for checked := false; ; {
		for i := range wanted {
			if wanted[i].ended() {
				return i
			}
		}
		if checked {
			wait.Sleep(m, forPlan)
		}
		if checked = wait.Poll(m); checked {
			for _, r := range watched {
				r.check(ctx, wait.Elapsed())
			}
		}
	}
}

// acquireAndAwaitAny calls awaitAny for a caller that holds no reference. At least one of the wanted
// requests is active.
func acquireAndAwaitAny(ctx context.Context, wanted, watched []Request) int {
	i := slices.IndexFunc(wanted, Request.active)
	if wanted[i].ended() {
		return i
	}
	c := wanted[i].comm()
	if c.acquire(ctx) == nil {
		defer c.release()
		return awaitAny(ctx, c.env.Messenger, wanted, watched)
	}
	for !wanted[i].ended() { // Close is about to end it
		time.Sleep(time.Millisecond)
	}
	return i
}

var errNoContext = errors.New("the context is nil")

// WaitAll waits for all requests, and returns the error of the first that failed.
func WaitAll(ctx context.Context, requests []Request) (first error) {
	if ctx == nil {
		return fault.Wrap("wait", "", 0, errNoContext)
	}
	for i, r := range requests {
		if r.op != nil {
			acquireAndAwaitAny(ctx, requests[i:i+1], requests[i:])
			_, _ = r.result(ctx) // a failure must reach the other ranks now
		}
	}
	for _, r := range requests {
		if r.plan != nil && r.comm().worker.await(ctx, r.seq) != nil {
			r.check(ctx, 0)
		}
		_, err := r.result(ctx)
		first = cmp.Or(first, err)
	}
	return first
}

// WaitAny waits for one of the requests, replaces it with the zero Request, and returns its index and
// outcome. The index is -1 if all requests are zero.
func WaitAny(ctx context.Context, requests []Request) (int, Status, error) {
	if ctx == nil {
		return -1, Status{}, fault.Wrap("wait", "", 0, errNoContext)
	}
	if !slices.ContainsFunc(requests, Request.active) {
		return -1, Status{}, nil
	}
	i := acquireAndAwaitAny(ctx, requests, requests)
	s, err := requests[i].result(ctx)
	requests[i] = Request{}
	return i, s, err
}

// Test reports whether the request has ended, and if so its outcome.
func (r Request) Test() (bool, Status, error) {
	ctx := context.Background()
	if op := r.op; op != nil && !op.ended() && op.comm.acquire(ctx) == nil {
		op.comm.env.Messenger.Progress()
		op.comm.release()
		op.mu.Lock()
		op.firstTest = cmp.Or(op.firstTest, backoff.Now())
		waited := backoff.Now() - op.firstTest
		op.mu.Unlock()
		op.check(ctx, waited)
	}
	if r.active() && !r.ended() {
		return false, Status{}, nil
	}
	s, err := r.result(ctx)
	return true, s, err
}
