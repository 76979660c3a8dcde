package communicator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/executor"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/offload"
)

// enqueuer queues a communicator's collectives on streams. All that a collective needs of the driver is done before
// Enqueue returns. A goroutine of the stream later takes the collective's turn, and works on words and host memory.
type enqueuer struct {
	used atomic.Bool

	mu         sync.Mutex          // held from when a call takes its sequence number until it has been queued
	neighbours *intranode.Enqueuer // nil until it is needed
	alone      offload.Recording
	latest     queuedAt
	streams    map[*offload.Device]*offload.Stream // for started collectives

	planner

	spareMu sync.Mutex
	spare   []*enqueuedRun
}

// queuedAt is where a collective has been enqueued.
type queuedAt struct {
	stream *offload.Operation
	seq    uint64
}

var errUnbound = fmt.Errorf("a plan that has not been bound %w, since the ranks agree on each of its runs anew: call Bind first", offload.ErrNotCapturable)

// enqueue queues a run of a plan that is not bound, or of one whose communicator is its own. taken is its sequence
// number, or 0 if it has none yet.
func (p *Plan) enqueue(s *offload.Stream, taken uint64) (seq uint64, err error) {
	switch {
	case p.delegates() && s.Device() != offload.DeviceFor(p.call.Src, p.call.Dst):
		return p.enqueueOnOwnDevice(s)
	case s.Reaches(p.call.Dst, p.call.Src):
		return p.enqueueOn(s, taken)
	}
	return p.enqueueByDetour(s)
}

// enqueueOnOwnDevice is for a plan whose neighbours' operands are mapped on the device of its own.
func (p *Plan) enqueueOnOwnDevice(s *offload.Stream) (seq uint64, err error) {
	err = s.On(offload.DeviceFor(p.call.Src, p.call.Dst), func(s *offload.Stream) (err error) {
		seq, err = p.enqueueOn(s, 0)
		return err
	})
	return seq, err
}

func (p *Plan) enqueueByDetour(s *offload.Stream) (seq uint64, err error) {
	isDst := func(i int) bool { return i == 0 }
	err = s.Detour([]offload.View{p.call.Dst, p.call.Src}, isDst, func(s *offload.Stream, views []offload.View) (err error) {
		reached := p
		if views[0] != p.call.Dst || views[1] != p.call.Src {
			reached = &Plan{comm: p.comm, call: p.call}
			reached.call.Dst, reached.call.Src = views[0], views[1]
		}
		seq, err = reached.enqueueOn(s, 0)
		return err
	})
	return seq, err
}

func (p *Plan) enqueueOn(s *offload.Stream, taken uint64) (seq uint64, err error) {
	c, q := p.comm, &p.comm.enqueuer
	if err := c.acquire(context.Background()); err != nil {
		return 0, err
	}
	defer c.release()
	o, err := s.Begin(p.call.Dst, p.call.Src)
	if err != nil {
		return 0, err
	}
	defer o.End()
	b := c.serves.Load()
	switch {
	case o.Captured() && b == nil:
		return 0, errUnbound
	case o.Captured():
		return 0, o.Replay(&b.replayed)
	}
	if err := o.Reserve(nil); err != nil {
		return 0, err
	}
	q.used.Store(true)
	q.mu.Lock()
	defer q.mu.Unlock()
	run := q.newRun(p)
	seq = taken
	if seq == 0 && (b == nil || !b.replayed.Foreign()) {
		seq = c.nextSeq(&p.call)
	}
	run.call.Seq = seq
	return seq, q.queue(o, p, run, b == nil)
}

// queue queues a run that has taken its place. What goes wrong from here on breaks the communicator, and the stream
// reports it.
func (q *enqueuer) queue(o *offload.Operation, p *Plan, run *enqueuedRun, mayOffer bool) (err error) {
	c, seq := p.comm, run.call.Seq
	follows := seq != 0 && (q.latest == queuedAt{o, seq - 1} || c.lastEnded() == seq-1)
	q.latest = queuedAt{o, seq}
	var onDevice bool
	switch {
	case !mayOffer || c.Err() != nil:
	case c.board != nil:
		if onDevice, err = q.offer(o, c, &run.call, &run.offer); onDevice {
			run.call.Offer, run.call.Delegation = run.offer.Call.Offer, run.offer.Call.Delegation
			src, dst := run.offer.HasStandIns()
			return run.queueInTurn(o, src && !follows, dst, func() error { return run.offer.Queue(o, &p.call, run) })
		}
	case c.group.Size() == 1 && p.call.OnDevice():
		onDevice, err = recordAlone(&p.call, o.Device(), c.policy, &q.alone)
		if onDevice && err == nil {
			err = o.ReserveLaunch()
		}
		if onDevice && err == nil {
			return o.CallAndLaunch(run, &q.alone)
		}
	}
	staging := p.stagingLocked()
	if err == nil {
		err = o.Reserve(staging)
	}
	if err != nil {
		_, staging = c.Fail(err), nil
	}
	if p.delegates() { // all its device work is within its turn
		return o.Call(run, staging)
	}
	return run.queueInTurn(o, p.call.Src.OnDevice() && !follows, p.call.Dst.OnDevice(), func() error { return o.Call(run, staging) })
}

// offer tells the rank's neighbours that it enqueues a call, and reports whether it has filled in an offer of its operands.
func (q *enqueuer) offer(o *offload.Operation, c *Comm, args *call.Call, offer *intranode.Offer) (offered bool, err error) {
	if c.stage != nil {
		return q.offerToStage(o, c, args, offer)
	}
	if q.neighbours == nil {
		q.neighbours = c.intranode.NewEnqueuer()
	}
	return q.neighbours.Publish(o, args, c.policy, c.lastEnded(), offer)
}

// stagingLocked returns how the plan's device operands reach the host, or nil if it has none. The caller holds the
// enqueuer's lock.
func (p *Plan) stagingLocked() *offload.Staging {
	c, q := p.comm, &p.comm.enqueuer
	if p.staging != nil || p.delegates() || !p.call.OnDevice() {
		return p.staging
	}
	if c.group.Size() == 1 {
		p.staging = stagingAlone(&p.call)
	} else if c.intranode != nil {
		p.staging = c.intranode.Staging(&p.call)
	}
	if p.staging == nil {
		steps, pipeline := q.scheduleOf(c, &p.call, false)
		p.staging = executor.Staging(&p.call, steps, c.group.Rank, pipeline.Slab)
	}
	return p.staging
}

// outcome is a host function that reports how the work before it has ended.
type outcome chan error

var outcomes = sync.Pool{New: func() any { return make(outcome, 1) }}

func (o outcome) Call(_ *offload.Relay, streamFailure error) error {
	o <- streamFailure
	return nil
}

// await waits for the report. The outcome must not be used again.
func (o outcome) await() error {
	defer outcomes.Put(o)
	return <-o
}

// startOnStream enqueues a started collective on a stream of the communicator's own. On the worker's goroutine it
// would call the driver later, and a collective that is enqueued behind it would depend on that.
func (p *Plan) startOnStream(taken uint64) (seq uint64, _ outcome, err error) {
	s, err := p.comm.enqueuer.streamOf(p.comm.env.Probes.DeviceFor(&p.call))
	if err == nil {
		seq, err = p.enqueue(s, taken)
	}
	if err != nil {
		return 0, nil, err
	}
	ended := outcomes.Get().(outcome)
	if refusal := s.Call(ended); refusal != nil {
		ended = p.outcomeOfFailed(s, refusal) // a new one, since the stream may still report to the other
	}
	return seq, ended, nil
}

// outcomeOfFailed reports the failure of a stream once it has gone through what has been queued, which it does without
// waiting.
func (p *Plan) outcomeOfFailed(s *offload.Stream, err error) outcome {
	ended := make(outcome, 1)
	go func() { ended <- errors.Join(p.comm.Fail(err), s.Sync(context.Background())) }()
	return ended
}

func (q *enqueuer) streamOf(d *offload.Device) (s *offload.Stream, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.streams == nil {
		q.streams = map[*offload.Device]*offload.Stream{}
	}
	if q.streams[d] == nil {
		q.streams[d], err = d.NewPrivateStream()
	}
	return q.streams[d], err
}

// close is called when no collective has a turn or is being queued.
func (q *enqueuer) close() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range q.streams {
		if s != nil {
			_ = s.Close() // its requests report a failure, and its device may have closed it
		}
	}
	if q.neighbours == nil {
		return q.closeOffers()
	}
	return q.neighbours.Close()
}
