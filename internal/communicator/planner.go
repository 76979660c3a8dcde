package communicator

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/executor"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
)

// planner prepares the device work of calls that will run by a schedule while a stream is held. It does not use the
// enqueuer's lock, whose holder may be waiting for a full stream, and that for a call which needs the planner.
type planner struct {
	choosing sync.Mutex
	chooser  *chooser // nil until it is needed

	offering sync.Mutex
	offers   *intranode.StageEnqueuer // nil until it is needed

	late *offload.Stream // for joinOffers; it belongs to the collective whose turn it is
}

// scheduleOf returns how a call will run, with a delegation or without.
func (p *planner) scheduleOf(c *Comm, args *call.Call, delegated bool) (*schedule.Schedule, schedule.Pipeline) {
	p.choosing.Lock()
	defer p.choosing.Unlock()
	if p.chooser == nil {
		p.chooser = newChooser(c)
	}
	chosen, steps := p.chooser.choose(args, p.chooser.setting, delegated)
	return steps, chosen.pipeline
}

// offerToStage is enqueuer.offer for a communicator that spans hosts.
func (p *planner) offerToStage(o *offload.Operation, c *Comm, args *call.Call, offer *intranode.Offer) (offered bool, err error) {
	steps, pipeline := p.scheduleOf(c, args, true)
	if !executor.WorthDelegating(args, steps) {
		return false, nil
	}
	p.offering.Lock()
	defer p.offering.Unlock()
	if p.offers == nil {
		p.offers = c.stage.NewEnqueuer()
	}
	return p.offers.Publish(o, args, c.policy, c.lastEnded(), offer, func(delegated *call.Call) *offload.Staging {
		return executor.Staging(delegated, steps, c.group.Rank, pipeline.Slab)
	})
}

// closeOffers is called when no collective has a turn or is being queued.
func (p *planner) closeOffers() error {
	if p.late != nil {
		_ = p.late.Close() // its calls have reported a failure, and its device may have closed it
	}
	if p.offers == nil {
		return nil
	}
	return p.offers.Close()
}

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
	var offer intranode.Offer
	defer offer.ReturnLoans()
	late := &lateRun{comm: c, ended: make(chan error, 1), run: func(r *offload.Relay) error {
		delegated := args
		delegated.Relay, delegated.Delegation = r, offer.Call.Delegation
		_, _, err := c.scheduler.run(ctx, &delegated, &c.hostPolicy, false)
		return err
	}}
	o, err := c.enqueuer.beginLate(&args)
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
	return cmp.Or(<-late.ended, err, c.enqueuer.late.Sync(context.Background()))
}

// beginLate begins an operation on the stream for joinOffers.
func (p *planner) beginLate(args *call.Call) (o *offload.Operation, err error) {
	d := offload.DeviceFor(args.Src, args.Dst)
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
