package communicator

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/callers"
)

// Transfer is a send or a receive that has not been enqueued.
type Transfer struct {
	Comm    *Comm
	Message Message
	Err     error // about its element type
}

// transferGroup is transfers that proceed together, as a host function. Those of device memory use a slab of the
// stream, whole. That of a receive starts as a copy of its buffer, of which the message may fill only a part.
type transferGroup []Transfer

var errTransfersCaptured = fmt.Errorf("a message %w, since it is matched anew each time: bind an Alltoallv in its place", offload.ErrNotCapturable)

// Enqueue has some transfers carried out together, in the order of a stream's work.
func Enqueue(s *offload.Stream, transfers []Transfer) error {
	var first *Comm
	if len(transfers) > 0 {
		first = transfers[0].Comm
	}
	if s == nil || s.Device() == nil {
		return first.CallError("enqueue", errNoStream)
	}
	g := transferGroup(transfers)
	if err := g.check(); err != nil {
		return err
	}
	g = slices.DeleteFunc(g, func(t Transfer) bool { return t.Message.Peer == NoRank })
	if len(g) == 0 {
		return nil
	}
	buffers := make([]offload.View, len(g))
	for i := range g {
		buffers[i] = g[i].Message.Buffer
	}
	first.recordCall(history.Transfers, callers.Depth)
	return first.CallError("enqueue", s.Claim(first.env.Claimant, func() error {
		if s.Reaches(buffers...) {
			return g.queue(s, buffers)
		}
		return s.Detour(buffers, func(i int) bool { return g[i].Message.Verb == Recv }, g.queue)
	}))
}

func (g transferGroup) check() error {
	for i := range g {
		t, m := &g[i], &g[i].Message
		if t.Err != nil {
			return t.Err
		}
		if err := t.Comm.acquireFor(context.Background(), m); err != nil {
			return err
		}
		t.Comm.release()
		for j := 0; j < len(g) && m.Verb == Recv; j++ {
			if i != j && m.overlaps(&g[j].Message) {
				return t.Comm.CallError("enqueue", fmt.Errorf("the buffers of transfers %d and %d overlap, and the first is a receive", i, j))
			}
		}
	}
	return nil
}

func (g transferGroup) queue(s *offload.Stream, buffers []offload.View) error {
	const step = math.MaxInt32 << 16 // more than any buffer, so that there is one step
	staging := offload.NewStaging(step, step)
	for i, v := range buffers {
		var dst offload.View
		if g[i].Message.Verb == Recv {
			dst = v
		}
		staging.Add(dst, v)
		g[i].Message.Buffer = v
	}
	o, err := s.Begin(buffers...)
	if err != nil {
		return err
	}
	defer o.End()
	if o.Captured() {
		return errTransfersCaptured
	}
	if err := o.Reserve(staging); err != nil {
		return err
	}
	return o.Call(g, staging)
}

// Call carries out the transfers. If one breaks its communicator, so do the others.
func (g transferGroup) Call(r *offload.Relay, streamFailure error) (err error) {
	if streamFailure != nil {
		g.fail(streamFailure)
		return streamFailure
	}
	ctx := context.Background()
	for i := range g {
		c := g[i].Comm
		if err := c.acquire(ctx); err != nil {
			err = c.CallError(g[i].Message.Verb.String(), err)
			g.fail(err)
			return err
		}
		defer c.release()
	}
	var (
		w p2p.Waiter
		o observation
	)
	outcome := messageOutcome{peer: noPeer, awaited: noPeer}
	o.begin(ctx, g[0].Comm, history.Transfers)
	ops := make([]*operation, 0, len(g))
	for _, verb := range [...]Verb{Recv, Send} { // a message that finds its receive posted need not be copied
		for i, t := range g {
			if t.Message.Verb == verb {
				t.Message.Buffer, t.Message.relayed = r.OnHost(t.Message.Buffer, i, 0), true
				op := new(operation)
				op.start(t.Comm, &t.Message, &w)
				ops = append(ops, op)
				outcome.bytes += op.capacity
			}
		}
	}
	for pause := (backoff.Waiter{}); len(ops) > 0; {
		ops = slices.DeleteFunc(ops, func(op *operation) bool {
			if op.pending() {
				return false
			}
			_, result := op.result(ctx)
			if result != nil && op.comm.Err() != nil { // the others could wait for ranks that never hear of it
				g.fail(result)
			}
			err, outcome.awaited = cmp.Or(err, result), op.peerInJob()
			return true
		})
		pauseFor(ops, &pause)
	}
	outcome.err = err
	o.end(outcome)
	return err
}

// pauseFor polls once for some operations, and waits a while if nothing has moved.
func pauseFor(ops []*operation, pause *backoff.Waiter) {
	var polled *p2p.Endpoint
	for _, op := range ops {
		if e := op.comm.env.Endpoint; e != polled && e.ProgressWithoutDriver() >= p2p.Moved {
			pause.Reset()
			return
		}
		polled = op.comm.env.Endpoint
	}
	if len(ops) > 0 && pause.Pause() {
		ops[0].follow(followAfter)
		pause.Sleep()
	}
}

// fail breaks the communicators of transfers that will never complete, for which their peers would wait.
func (g transferGroup) fail(err error) {
	for _, t := range g {
		_ = t.Comm.failAfterStream(t.Message.Verb.String(), err) // the stream reports err
	}
}
