package communicator

import (
	"context"
	"runtime/trace"
	"slices"

	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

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
		o.began = c.stopwatch.Start()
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
	span := tracing.Span{Begin: o.began, End: c.stopwatch.Start()}
	details := tracing.Details{Peer: int32(outcome.peer), Awaited: int32(outcome.awaited)}
	d := tracing.Description{Name: o.verb.String(), Class: tracing.Other}
	if o.verb.HasPeer() {
		d.Class = tracing.Message
	}
	if outcome.peer != noPeer {
		d.Transport = c.env.Endpoint.TransportName(outcome.peer)
	}
	if outcome.err != nil {
		c.traceFailure(d, span, int64(outcome.tag), outcome.bytes, details, outcome.err)
		return
	}
	c.track.Add(c.shapeOf(o.verb, d, outcome.bytes), span, int64(outcome.tag), int64(outcome.bytes), details)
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
