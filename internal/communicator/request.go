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

// Request is a message or a run of a plan that has been started. The zero Request is over.
type Request struct {
	message *message
	plan    *Plan
	seq     uint64
}

func (r Request) comm() *Comm {
	if r.message != nil {
		return r.message.comm
	}
	return r.plan.comm
}

func (r Request) active() bool { return r.message != nil || r.plan != nil }

func (r Request) over() bool {
	if r.message != nil {
		return r.message.over()
	}
	return r.plan != nil && r.plan.comm.worker.finished.Load() >= r.seq
}

func (r Request) look(ctx context.Context, waited time.Duration) {
	switch {
	case r.message != nil:
		r.message.look(ctx, waited)
	case r.plan != nil && ctx.Err() != nil && !r.over():
		_ = r.comm().group.Fail(ctx.Err()) // the worker passes it on
		_ = r.comm().worker.await(context.WithoutCancel(ctx), r.seq)
	}
}

// result returns the outcome of a request that is over.
func (r Request) result(ctx context.Context) (Status, error) {
	if r.message != nil {
		return r.message.result(ctx)
	}
	if r.plan != nil {
		if cause := r.comm().worker.outcome(r.seq); cause != nil {
			return Status{}, fault.Wrap(r.plan.call.Kind.String(), r.comm().group.Name, r.seq, cause)
		}
	}
	return Status{}, nil
}

// awaitAny returns the index of one of the wanted that is over, and meanwhile looks after
// the watched. Its caller visits a group of the office.
func awaitAny(ctx context.Context, o *p2p.Office, wanted, watched []Request) int {
	forPlan := slices.ContainsFunc(wanted, func(r Request) bool { return r.plan != nil })
	w := p2p.Wait{Uncounted: forPlan}
	defer w.Reset()
	for looked := false; ; {
		for i := range wanted {
			if wanted[i].over() {
				return i
			}
		}
		if looked {
			w.Rest(o, forPlan)
		}
		if looked = w.Poll(o); looked {
			for _, r := range watched {
				r.look(ctx, w.Lasted())
			}
		}
	}
}

// await is awaitAny for requests of which at least one is active, outside a visit.
func await(ctx context.Context, wanted, watched []Request) int {
	i := slices.IndexFunc(wanted, Request.active)
	if wanted[i].over() {
		return i
	}
	g := wanted[i].comm().group
	if g.Visit() == nil {
		defer g.Depart()
		return awaitAny(ctx, g.Job.Office, wanted, watched)
	}
	for !wanted[i].over() { // Close ends it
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
		if r.message != nil {
			await(ctx, requests[i:i+1], requests[i:])
			_, _ = r.result(ctx) // a failure must reach the other ranks now
		}
	}
	for _, r := range requests {
		if r.plan != nil && r.comm().worker.await(ctx, r.seq) != nil {
			r.look(ctx, 0)
		}
		_, err := r.result(ctx)
		first = cmp.Or(first, err)
	}
	return first
}

// WaitAny waits for one of the requests, and makes it the zero Request. The index is -1 if
// all are.
func WaitAny(ctx context.Context, requests []Request) (int, Status, error) {
	if ctx == nil {
		return -1, Status{}, fault.Wrap("wait", "", 0, errNoContext)
	}
	if !slices.ContainsFunc(requests, Request.active) {
		return -1, Status{}, nil
	}
	i := await(ctx, requests, requests)
	s, err := requests[i].result(ctx)
	requests[i] = Request{}
	return i, s, err
}

// Test reports whether the request is over, and if so its outcome.
func (r Request) Test() (bool, Status, error) {
	ctx := context.Background()
	if m := r.message; m != nil && !m.over() && m.comm.group.Visit() == nil {
		m.comm.group.Job.Office.Progress()
		m.comm.group.Depart()
		m.mu.Lock()
		m.since = cmp.Or(m.since, backoff.Now())
		waited := backoff.Now() - m.since
		m.mu.Unlock()
		m.look(ctx, waited)
	}
	if r.active() && !r.over() {
		return false, Status{}, nil
	}
	s, err := r.result(ctx)
	return true, s, err
}
