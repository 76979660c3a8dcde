package communicator

import (
	"context"
	"errors"
	"runtime/trace"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

// regionPrefix begins the names of the regions in Go's execution trace.
const regionPrefix = "gompi."

// noPeer stands for a rank in the job where there is none.
const noPeer = tracing.NoRank

// observed reports whether the job is traced, or Go's execution tracer is on.
func (c *Comm) observed() bool { return c.track != nil || trace.IsEnabled() }

// tracedCollective is what the trace needs of the collective whose turn it is.
type tracedCollective struct {
	costs   costmodel.Costs
	awaited int // the rank in the job that it has last been seen waiting for, or noPeer

	// The latest shapes are kept, since a program's loop comes back to them.
	oldest int
	shapes [8]keptShape
}

// keptShape is a shape, with all that decides it for a collective that has succeeded.
type keptShape struct {
	bytes               int
	kernel              *fold.Kernel
	element             *fold.Type
	kind                coll.Kind
	variant             call.Variant
	algorithm, operator string
	shape               *tracing.Shape
}

// dispatchObserved dispatches a call that the meter, the trace or Go's execution tracer is to see, unless err says that it must stop.
func (c *Comm) dispatchObserved(ctx context.Context, args *call.Call, err error) error {
	if trace.IsEnabled() {
		defer trace.StartRegion(ctx, regionPrefix+args.Name()).End()
	}
	t, metered, stopwatch := &c.traced, c.env.Meter.Stopwatch(), c.stopwatch
	if metered != nil {
		stopwatch = *metered
	}
	t.costs, t.awaited = costmodel.Costs{}, noPeer
	span, onBoard := tracing.Span{Begin: stopwatch.Start()}, false
	if err == nil {
		onBoard, err = c.dispatch(ctx, args)
	}
	span.End = stopwatch.Start()
	if c.track != nil {
		c.traceCollective(args, span, err)
	}
	if metered != nil && err == nil {
		counted := meter.Call{
			Kind: args.Kind, Algorithm: c.route.Algorithm, Operator: c.route.Operator,
			Src: args.Src.Size(), Dst: args.Dst.Size(), Took: stopwatch.Between(span.Begin, span.End),
		}
		if onBoard {
			counted.BoardTransport = c.transport
		}
		c.env.Meter.Count(&counted)
	}
	return err
}

func (c *Comm) traceCollective(args *call.Call, span tracing.Span, err error) {
	t, bytes := &c.traced, max(args.Src.Size(), args.Dst.Size())
	details := tracing.Details{Peer: noPeer, Awaited: noPeer, HostEstimate: float32(t.costs.Host), DeviceEstimate: float32(t.costs.Device)}
	if err != nil {
		err = c.Fail(err)          // it gives the first cause, and the other ranks hear of that before the collector does
		c.watchdog.EndCollective() // or the report would also have it as unfinished
		details.Awaited = int32(t.awaited)
		c.traceFailure(c.describe(args, tracing.Collective), span, int64(args.Seq), bytes, details, err)
		return
	}
	if c.intranode != nil {
		if member, ok := c.intranode.LateReader(); ok {
			details.Awaited = int32(c.group.Members[member])
		}
	}
	var shape *tracing.Shape
	for i := 0; i < len(t.shapes) && shape == nil; i++ {
		k := &t.shapes[i]
		if k.bytes == bytes && k.kernel == args.Kernel && k.element == args.Type && k.kind == args.Kind && k.variant == args.Variant &&
			sameString(k.algorithm, c.route.Algorithm) && sameString(k.operator, c.route.Operator) {
			shape = k.shape
		}
	}
	if shape == nil {
		shape = c.env.Tracer.Shape(c.describe(args, tracing.Collective), bytes)
		t.shapes[t.oldest] = keptShape{bytes, args.Kernel, args.Type, args.Kind, args.Variant, c.route.Algorithm, c.route.Operator, shape}
		t.oldest = (t.oldest + 1) % len(t.shapes)
	}
	c.track.Add(shape, span, int64(args.Seq), int64(bytes), details)
}

// sameString reports whether two strings have the same memory. Unlike ==, it needs no call.
func sameString(a, b string) bool {
	return unsafe.StringData(a) == unsafe.StringData(b) && len(a) == len(b)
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
	now, bytes := c.stopwatch.Start(), max(args.Src.Size(), args.Dst.Size())
	shape := c.env.Tracer.Shape(c.describe(args, tracing.Queued), bytes)
	c.track.Add(shape, tracing.Span{Begin: now, End: now}, int64(number), int64(bytes), tracing.Details{Peer: noPeer, Awaited: noPeer})
}

// traceFailure traces a call that has failed, and sends the trace on, since the program may now exit.
func (c *Comm) traceFailure(d tracing.Description, span tracing.Span, number int64, bytes int, details tracing.Details, err error) {
	d.Route, d.Error = tracing.Route{}, causeOf(err).Error()
	c.track.Add(c.env.Tracer.Shape(d, bytes), span, number, int64(bytes), details)
	c.track.Failed(errors.Is(err, fault.ErrBroken))
}
