package communicator

import (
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
	offered, err = p.publish(o, c, args, offer)
	if offered && offer.Call.Delegation.Borrows { // without the lock, since it may wait for a full stream
		err = offer.Stage(o, executor.Staging(&offer.Call, steps, c.group.Rank, pipeline.Slab))
	}
	return offered && err == nil, err
}

func (p *planner) publish(o *offload.Operation, c *Comm, args *call.Call, offer *intranode.Offer) (offered bool, err error) {
	p.offering.Lock()
	defer p.offering.Unlock()
	if p.offers == nil {
		p.offers = c.stage.NewEnqueuer()
	}
	return p.offers.Publish(o, args, c.policy, c.lastEnded(), offer)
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
