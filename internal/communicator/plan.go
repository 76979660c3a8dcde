package communicator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/offload"
)

// Plan is a checked call that can be carried out again and again.
type Plan struct {
	_      [0]func() // not comparable, so that any field may be added
	comm   *Comm
	call   call.Call
	closed atomic.Bool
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
	return p.comm.CallError(p.call.Kind.String(), err)
}

// Run carries out the call.
func (p *Plan) Run(ctx context.Context) error {
	var bad error
	if ctx == nil {
		bad = errNoComm
	}
	if err := p.ready(bad); err != nil {
		return err
	}
	return p.comm.holdAndRun(ctx, &p.call)
}

// Start gives the call its sequence number, and has a goroutine carry it out.
func (p *Plan) Start() (Request, error) {
	if err := p.ready(nil); err != nil {
		return Request{}, err
	}
	if err := p.call.Hold(); err != nil {
		return Request{}, p.ready(err)
	}
	seq, err := p.comm.worker.push(p)
	if err != nil {
		p.call.Drop()
		return Request{}, p.ready(err)
	}
	return Request{plan: p, seq: seq}, nil
}

// Enqueue gives the call its sequence number, and has it carried out in the order of a stream's work.
func (p *Plan) Enqueue(s *offload.Stream) error {
	var bad error
	if s == nil || s.Device() == nil {
		bad = errors.New("the stream is nil, or does not belong to a device")
	}
	if err := p.ready(bad); err != nil {
		return err
	}
	return p.comm.CallError(p.call.Kind.String(), s.Call((*queuedPlan)(p), p.call.Dst, p.call.Src))
}

// queuedPlan is a plan as a stream sees it.
type queuedPlan Plan

func (q *queuedPlan) Queued() uint64 { return q.comm.nextSeq() }

func (q *queuedPlan) Call(seq uint64, streamFailure error) error {
	if streamFailure != nil {
		_ = q.comm.Fail(fmt.Errorf("a stream failed before its %v: %w", q.call.Kind, streamFailure)) // run returns it
	}
	return q.comm.runRecovering(seq, &q.call)
}

// Close makes later runs an error.
func (p *Plan) Close() {
	if p != nil {
		p.closed.Store(true)
	}
}
