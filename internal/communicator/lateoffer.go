package communicator

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/offload"
)

// lateRun is a call that has its turn, as the host function of a stream.
type lateRun struct {
	run   func(*offload.Relay) error
	comm  *Comm
	ended chan error
}

func (l *lateRun) Call(r *offload.Relay, streamFailure error) error {
	err := streamFailure
	if err == nil {
		err = l.run(r)
	}
	if err != nil {
		err = l.comm.Fail(err) // before the stream is released
	}
	l.ended <- err
	return err
}

// joinOffers carries out a call that has its turn, and has found that neighbours have offered their operands. It enqueues the
// call as they have, on a stream of the communicator's own, and waits for it.
func (c *Comm) joinOffers(ctx context.Context, args call.Call) error {
	defer context.AfterFunc(ctx, func() { _ = c.Fail(ctx.Err()) })() // the stream may be queued behind one that is held
	var offer intranode.Offer
	defer offer.ReturnLoans()
	late := &lateRun{comm: c, ended: make(chan error, 1), run: func(r *offload.Relay) error {
		delegated := args
		delegated.Relay, delegated.Delegation = r, offer.Call.Delegation
		_, _, err := c.scheduler.run(ctx, &delegated, &c.hostPolicy, false)
		return err
	}}
	o, err := c.enqueuer.beginLate(c.env.Probes.DeviceFor(&args), &args)
	if err != nil {
		return fmt.Errorf("%w: %w", intranode.ErrOffered, err)
	}
	offered, err := c.enqueuer.offerToStage(o, c, &args, &offer)
	if !offered {
		o.End()
		return cmp.Or(err, intranode.ErrOffered)
	}
	err = offer.Queue(o, &args, late)
	o.End()
	return cmp.Or(<-late.ended, err, c.enqueuer.late.Drain())
}

// beginLate begins an operation on the stream for joinOffers. d may be nil.
func (p *planner) beginLate(d *offload.Device, args *call.Call) (o *offload.Operation, err error) {
	if d == nil {
		return nil, offload.ErrClosed
	}
	if p.late != nil && p.late.Device() != d {
		_, p.late = p.late.Close(), nil // its device has closed it
	}
	if p.late == nil {
		if p.late, err = d.NewPrivateStream(); err != nil {
			return nil, err
		}
	}
	if o, err = p.late.Begin(args.Dst, args.Src); err != nil {
		return nil, err
	}
	if err := o.Reserve(nil); err != nil {
		o.End()
		return nil, err
	}
	return o, nil
}
