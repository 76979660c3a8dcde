package communicator

import (
	"context"
	"errors"
	"runtime/trace"
	"slices"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// regionPrefix begins the names of the regions in Go's execution trace.
const regionPrefix = "gompi."

// noPeer stands for a rank in the job where there is none.
const noPeer = tracing.NoRank

// observed reports whether the job is traced, or Go's execution tracer is on.
func (c *Comm) observed() bool { return c.track != nil || trace.IsEnabled() }

// tracedCollective is what the trace needs of the collective whose turn it is.
type tracedCollective struct {
	stopwatch backoff.Stopwatch
	costs     costmodel.Costs
	awaited   int // the rank in the job that it has last been seen waiting for, or noPeer

	// The latest shapes are kept, since a program's loop comes back to them.
	likes  [keptShapes]callLike
	shapes [keptShapes]*tracing.Shape
	oldest int
}

const keptShapes = 8

// callLike is all that decides the shape of a collective that has succeeded.
type callLike struct {
	signature           call.Signature
	kernel              *fold.Kernel
	bytes               int
	algorithm, operator string
}

// dispatchObserved dispatches a call that the meter, the trace or Go's execution tracer is to see, unless err says that it must stop.
func (c *Comm) dispatchObserved(ctx context.Context, args *call.Call, err error) error {
	if trace.IsEnabled() {
		defer trace.StartRegion(ctx, regionPrefix+args.Name()).End()
	}
	t, metered := &c.traced, c.env.Meter.Stopwatch()
	switch {
	case c.track != nil:
		t.stopwatch = c.track.Stopwatch()
	case metered != nil:
		t.stopwatch = *metered
	}
	t.costs, t.awaited = costmodel.Costs{}, noPeer
	began, onBoard := t.stopwatch.Start(), false
	if err == nil {
		onBoard, err = c.dispatch(ctx, args)
	}
	ended := t.stopwatch.Start()
	if c.track != nil {
		c.traceCollective(args, began, ended, err)
	}
	if metered != nil && err == nil {
		counted := meter.Call{
			Kind: args.Kind, Algorithm: c.route.Algorithm, Operator: c.route.Operator,
			Src: args.Src.Size(), Dst: args.Dst.Size(), Took: t.stopwatch.Between(began, ended),
		}
		if onBoard {
			counted.BoardTransport = c.transport
		}
		c.env.Meter.Count(&counted)
	}
	return err
}

func (c *Comm) traceCollective(args *call.Call, began, ended backoff.Lap, err error) {
	t, bytes := &c.traced, max(args.Src.Size(), args.Dst.Size())
	e := tracing.Event{
		Begin: int64(began), End: int64(ended), Number: int64(args.Seq), Bytes: int64(bytes), Peer: noPeer, Awaited: noPeer,
		HostEstimate: float32(t.costs.Host), DeviceEstimate: float32(t.costs.Device),
	}
	if err != nil {
		err = c.Fail(err)          // it gives the first cause, and the other ranks hear of that before the collector does
		c.watchdog.EndCollective() // or the report would also have it as unfinished
		e.Awaited = int32(t.awaited)
		c.traceFailure(c.describe(args, tracing.Collective), &e, err)
		return
	}
	like, at := callLike{args.Signature, args.Kernel, bytes, c.route.Algorithm, c.route.Operator}, 0
	for at < keptShapes && (t.likes[at].bytes != bytes || t.likes[at] != like) {
		at++
	}
	if at == keptShapes {
		at, t.oldest = t.oldest, (t.oldest+1)%keptShapes
		t.likes[at], t.shapes[at] = like, c.env.Tracer.Shape(c.describe(args, tracing.Collective), bytes)
	}
	c.track.Add(t.shapes[at], &e)
}

// describe returns what the trace says of a collective that has had its route chosen.
func (c *Comm) describe(args *call.Call, class tracing.Class) tracing.Description {
	d := tracing.Description{Name: args.Name(), Class: class, Route: tracing.Route(c.route)}
	d.Type, d.Op = args.Names()
	return d
}

// traceQueued traces a run that a device carries out without the host.
func (c *Comm) traceQueued(args *call.Call, number uint64) {
	if trace.IsEnabled() {
		trace.StartRegion(context.Background(), regionPrefix+args.Name()).End()
	}
	if c.track == nil {
		return
	}
	now, bytes := int64(c.track.Stopwatch().Start()), max(args.Src.Size(), args.Dst.Size())
	e := tracing.Event{Begin: now, End: now, Number: int64(number), Bytes: int64(bytes), Peer: noPeer, Awaited: noPeer}
	c.track.Add(c.env.Tracer.Shape(c.describe(args, tracing.Queued), bytes), &e)
}

// traceFailure traces a call that has failed, and sends the trace on, since the program may now exit.
func (c *Comm) traceFailure(d tracing.Description, e *tracing.Event, err error) {
	d.Route, d.Error = tracing.Route{}, causeOf(err).Error()
	c.track.Add(c.env.Tracer.Shape(d, int(e.Bytes)), e)
	c.env.Tracer.Failed(errors.Is(err, fault.ErrBroken))
}

// observation is a call other than a collective, as the trace and Go's execution tracer see it. The zero value is a
// call that neither sees.
type observation struct {
	comm   *Comm
	verb   history.Verb
	region *trace.Region
	began  backoff.Lap
}

func (o *observation) active() bool { return o.comm != nil }

func (o *observation) begin(ctx context.Context, c *Comm, verb history.Verb) {
	if c.observed() {
		o.start(ctx, c, verb)
	}
}

// beginWait counts a wait for the communicator of its first request.
func (o *observation) beginWait(ctx context.Context, requests []Request) {
	if i := slices.IndexFunc(requests, Request.active); i >= 0 {
		o.begin(ctx, requests[i].comm(), history.Wait)
	}
}

func (o *observation) start(ctx context.Context, c *Comm, verb history.Verb) {
	o.comm, o.verb = c, verb
	if trace.IsEnabled() {
		o.region = trace.StartRegion(ctx, regionPrefix+verb.String())
	}
	if c.track != nil {
		o.began = c.track.Stopwatch().Start()
	}
}

// messageOutcome is how such a call has ended. Its ranks are those in the job, or noPeer.
type messageOutcome struct {
	peer, awaited int
	tag, bytes    int
	err           error
}

// outcomeOf returns the outcome of one message. s counts only for a receive or a probe that has succeeded.
func (c *Comm) outcomeOf(m *Message, s Status, awaited int, err error) messageOutcome {
	member, outcome := m.Peer, messageOutcome{noPeer, awaited, m.Tag, m.Buffer.Size(), err}
	if m.Verb != Send && err == nil {
		member, outcome.tag, outcome.bytes = s.Source, s.Tag, s.Len*m.Width
	}
	if member >= 0 {
		outcome.peer = c.group.Members[member]
	}
	return outcome
}

func (o *observation) end(outcome messageOutcome) {
	if o.active() {
		o.finish(&outcome)
	}
}

func (o *observation) finish(outcome *messageOutcome) {
	c := o.comm
	if o.region != nil {
		o.region.End()
	}
	if c.track == nil {
		return
	}
	e := tracing.Event{
		Begin: int64(o.began), End: int64(c.track.Stopwatch().Start()), Number: int64(outcome.tag), Bytes: int64(outcome.bytes),
		Peer: int32(outcome.peer), Awaited: int32(outcome.awaited),
	}
	d := tracing.Description{Name: o.verb.String(), Class: tracing.Other}
	if o.verb.HasPeer() {
		d.Class = tracing.Message
	}
	if outcome.peer != noPeer {
		d.Transport = c.env.Endpoint.TransportName(outcome.peer)
	}
	if outcome.err != nil {
		c.traceFailure(d, &e, outcome.err)
		return
	}
	c.track.Add(c.shapeOf(o.verb, d, outcome.bytes), &e)
}

// shapeOf returns the shape of such a call. That of the latest with the same verb is likely to fit.
func (c *Comm) shapeOf(verb history.Verb, d tracing.Description, bytes int) *tracing.Shape {
	s := c.messageShapes[verb].Load()
	if s == nil || !s.Fits(d.Transport, bytes) {
		s = c.env.Tracer.Shape(d, bytes)
		c.messageShapes[verb].Store(s)
	}
	return s
}
