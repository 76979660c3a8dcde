package communicator

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/callers"
)

// Plan is a checked call that can be carried out again and again.
type Plan struct {
	_       [0]func() // not comparable, so that any field may be added
	comm    *Comm
	call    call.Call
	closed  atomic.Bool
	staging *offload.Staging // under the enqueuer's lock; nil until it is needed

	binding sync.Mutex // held during Bind
	bound   atomic.Pointer[boundPlan]
}

// Plan checks a call, and keeps it.
func (c *Comm) Plan(args *call.Call) (*Plan, error) {
	p := &Plan{comm: c, call: *args}
	if n := args.Counts; n != nil {
		p.call.Counts = &call.Counts{Dst: slices.Clone(n.Dst), Src: slices.Clone(n.Src)}
	}
	if err := c.check(context.Background(), &p.call); err != nil {
		return nil, err
	}
	c.env.Probes.NoteUse(&p.call, offload.DeviceFor(p.call.Src, p.call.Dst))
	return p, nil
}

var errNoPlan = errors.New("the plan is nil or uninitialised: get one from a Plan function")

// planClosed matches ErrClosed, and says that it is the plan that is closed.
type planClosed struct{}

func (planClosed) Error() string { return "the plan is closed" }
func (planClosed) Unwrap() error { return fault.ErrClosed }

// ready returns an error if the plan cannot begin a run. err is what is wrong with the caller's other
// arguments, or nil.
func (p *Plan) ready(err error) error {
	switch {
	case p == nil || p.comm == nil:
		return fault.Wrap("plan", "", 0, errNoPlan)
	case err != nil:
	case p.closed.Load():
		err = planClosed{}
	case p.comm.closing():
		err = fault.ErrClosed
	default:
		err = p.call.Usable()
	}
	if b := p.bound.Load(); b != nil && err == nil {
		err = b.Usable()
	}
	return p.comm.CallError(p.call.Name(), err)
}

// mayRunOnHost is the fast path of ready for a run of a bound plan that takes a turn. What it does not check, the
// run finds before it does anything.
func (p *Plan) mayRunOnHost(b *boundPlan) bool {
	return b != nil && !b.onDevices && !p.closed.Load() && !b.closed.Load() && !p.comm.closing() && b.own.Cause() == nil
}

// Run carries out the call.
func (p *Plan) Run(ctx context.Context) error {
	if ctx == nil {
		return p.ready(errNoContext)
	}
	if p == nil || !p.mayRunOnHost(p.bound.Load()) {
		if err := p.ready(nil); err != nil {
			return err
		}
	}
	switch b := p.bound.Load(); {
	case b == nil:
		return p.run(ctx)
	case b.plan.delegates():
		return p.startAndWait(ctx)
	case b.onDevices:
		return b.runOnDevices(ctx)
	default:
		b.noteRun()
		return b.plan.run(ctx)
	}
}

func (p *Plan) startAndWait(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		own := p.bound.Load().own
		return own.CallError(p.call.Name(), own.Fail(err))
	}
	r, err := p.Start()
	if err != nil {
		return err
	}
	r.awaitPlan(ctx)
	_, err = r.result(ctx)
	return err
}

func (p *Plan) run(ctx context.Context) error {
	args := p.call // a copy, since other runs may be reading it
	if r := p.comm.recorder; r != nil {
		var stack *callers.Stack
		args.Entry, stack = r.Begin()
		stack.Capture(nearFrames)
	}
	return p.comm.holdAndRun(ctx, &args)
}

// Start gives the call its sequence number, and has a goroutine carry it out.
func (p *Plan) Start() (r Request, err error) {
	if err := p.ready(nil); err != nil {
		return r, err
	}
	if err := p.call.Hold(); err != nil {
		return r, p.ready(err)
	}
	started := p
	if b := p.bound.Load(); b != nil {
		started = b.plan
	}
	seq, err := started.comm.worker.push(started)
	if err != nil {
		p.call.Drop()
		return r, p.ready(err)
	}
	return Request{plan: started, seq: seq}, nil
}

// begin does the part of Start that gives a run its place.
func (p *Plan) begin() (s startedPlan, err error) {
	c, b := p.comm, p.comm.serves.Load()
	s.plan = p
	if b != nil && !b.onDevices {
		b.noteRun()
	}
	switch {
	case b != nil && b.onDevices:
		s.seq, s.run, err = b.start()
	case p.startsOnStream(b):
		s.seq, s.outcome, err = p.startOnStream(0)
	default:
		s.seq = c.nextSeq(&p.call)
	}
	return s, err
}

// startsOnStream reports whether Start enqueues the plan on a stream. Otherwise the worker may call the driver later,
// on which a collective that is enqueued behind it must not depend. A communicator that has seen no Enqueue keeps to
// the worker, so that a program which holds no streams gets none held. b is nil unless the plan is bound.
func (p *Plan) startsOnStream(b *boundPlan) bool {
	c := p.comm
	if b != nil {
		return p.call.OnDevice() && !b.replayed.Foreign()
	}
	// A neighbour that offers its device memory has this rank use its own device too.
	mayUseDevice := p.call.OnDevice() || c.board != nil && p.call.Type != nil && offload.Default() != nil
	return mayUseDevice && c.enqueuer.used.Load()
}

// complete does the rest, on the worker's goroutine.
func (s *startedPlan) complete() error {
	c := s.plan.comm
	if s.outcome != nil {
		return s.outcome.await()
	}
	if b := c.serves.Load(); b != nil && b.onDevices {
		return b.wait(context.Background(), s.run)
	}
	if s.plan.delegates() {
		_, ended, err := s.plan.startOnStream(s.seq)
		if err != nil {
			return c.Fail(err) // later runs cannot have their turns
		}
		return ended.await()
	}
	args := s.plan.call
	args.HostOnly = c.enqueuer.used.Load() && !args.OnDevice() // an enqueued collective may come to wait for it
	return c.runRecovering(s.seq, &args)
}

// Enqueue gives the call its sequence number, and has it carried out in the order of a stream's work.
func (p *Plan) Enqueue(s *offload.Stream) error {
	var bad error
	if s == nil || s.Device() == nil {
		bad = errNoStream
	}
	if err := p.ready(bad); err != nil {
		return err
	}
	if !p.call.Group.Acquire() {
		return p.ready(planClosed{})
	}
	defer p.call.Group.Release()
	return p.comm.CallError(p.call.Name(), s.Claim(p.comm.env.Claimant, func() error {
		if b := p.bound.Load(); b != nil {
			return b.enqueue(s)
		}
		_, err := p.enqueue(s, 0)
		return err
	}))
}

var errNoStream = errors.New("the stream is nil, or does not belong to a device")

// Close makes later runs an error.
func (p *Plan) Close() {
	if p == nil {
		return
	}
	if !p.closed.Swap(true) {
		defer p.call.Group.Release()
	}
	if b := p.bound.Load(); b != nil {
		b.Close()
	}
}
