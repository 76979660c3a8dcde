package bench

import (
	"cmp"
	"context"
	"errors"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/offload"
)

// form is how a call is made.
type form string

const (
	blockingForm form = ""
	enqueueForm  form = "enqueue" // a plan or a group of transfers on a stream
	boundForm    form = "bound"   // the same after Bind
	graphForm    form = "graph"   // the same, captured
	runForm      form = "run"     // a bound plan, as a blocking call
)

func (f form) String() string { return cmp.Or(string(f), "blocking") }

func (f form) needsStream() bool { return f != blockingForm && f != runForm }

// callsInGraph is that of peers/nccl_bench.c too.
const callsInGraph = 16

func (elementOf[T]) plan(c *comm.Comm, call call) (*collective.Plan, error) {
	dst, src := bufferOf[T](call.dst), bufferOf[T](call.src)
	switch {
	case call.fused:
		return collective.PlanAllreduceMany(c, buffersOf[T](call.dst), buffersOf[T](call.src), call.op)
	case call.wide && call.kind == coll.Allreduce:
		return collective.PlanAllreduceWide(c, bufferOf[float32](call.dst), src, call.op)
	case call.wide:
		return collective.PlanReduceScatterWide(c, bufferOf[float32](call.dst), src, call.op)
	}
	switch call.kind {
	case coll.Allreduce:
		return collective.PlanAllreduce(c, dst, src, call.op)
	case coll.Reduce:
		return collective.PlanReduce(c, dst, src, call.op, 0)
	case coll.ReduceScatter:
		return collective.PlanReduceScatter(c, dst, src, call.op)
	case coll.Scan:
		return collective.PlanScan(c, dst, src, call.op)
	case coll.Exscan:
		return collective.PlanExscan(c, dst, src, call.op)
	case coll.Bcast:
		return collective.PlanBcast(c, dst, 0)
	case coll.Gather:
		return collective.PlanGather(c, dst, src, 0)
	case coll.Scatter:
		return collective.PlanScatter(c, dst, src, 0)
	case coll.Allgather:
		return collective.PlanAllgather(c, dst, src)
	case coll.Alltoall:
		return collective.PlanAlltoall(c, dst, src)
	}
	panic("bench: no plan for " + call.kind.String())
}

// planned returns the loop of a form that has a plan. The arena closes what it needs.
func (a *arena) planned(ctx context.Context, f form, e element, args call) (loop, error) {
	p, err := e.plan(a.comm, args)
	if err != nil {
		return nil, err
	}
	a.open = append(a.open, p)
	if f != enqueueForm {
		if err := p.Bind(ctx); err != nil {
			return nil, err
		}
	}
	if f == runForm {
		return producing(args, func() error { return p.Run(ctx) }), nil
	}
	return a.queued(ctx, f, args, p.Enqueue)
}

// queued returns a loop that queues all its calls on a new stream, and then waits once.
func (a *arena) queued(ctx context.Context, f form, args call, enqueue func(*accel.Stream) error) (loop, error) {
	s, err := a.device.NewStream() // ranks that are goroutines would share the default stream
	if err != nil {
		return nil, err
	}
	a.open = append(a.open, s)
	queue := func(calls int) (err error) {
		for ; calls > 0 && err == nil; calls-- {
			if args.produce {
				err = eachPart(args.src, func(part offload.View) error { return overwriteAsync(s, part, args.with) })
			}
			if err == nil {
				err = enqueue(s)
			}
		}
		return err
	}
	if f == graphForm {
		if queue, err = a.captured(s, queue); err != nil {
			return nil, err
		}
	}
	return func(calls int) error { return errors.Join(queue(calls), s.Sync(ctx)) }, nil
}

// captured returns a function that queues as many calls as queue would, by launching graphs.
func (a *arena) captured(s *accel.Stream, queue loop) (loop, error) {
	sizes := [...]int{callsInGraph, 1}
	var graphs [len(sizes)]*accel.Graph
	for i, calls := range sizes {
		var err error
		if graphs[i], err = s.Capture(func() error { return queue(calls) }); err != nil {
			return nil, err
		}
		a.open = append(a.open, graphs[i])
	}
	return func(calls int) (err error) {
		for i, size := range sizes {
			for ; calls >= size && err == nil; calls -= size {
				err = graphs[i].Launch(s)
			}
		}
		return err
	}, nil
}
