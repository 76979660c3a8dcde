package main

import (
	"cmp"
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// A bucket is a stretch of the gradient that one collective averages.
type bucket struct {
	start   int
	average *collective.Plan
}

// A trainer queues the steps of one rank, and averages the gradient over all ranks bucket by bucket.
// Its plans last until the communicator is closed.
type trainer struct {
	*network
	rank        int
	buckets     []bucket      // from the end of the gradient, which is complete first
	collectives *accel.Stream // the network's stream, or a second one
	event       *accel.Event
	status      accel.Buffer[uint32] // of the network's stream
}

// newTrainer is a collective call.
func newTrainer(ctx context.Context, world *comm.Comm, t task, n *network) (tr *trainer, err error) {
	tr = &trainer{network: n, rank: world.Rank(), collectives: n.stream}
	for end := n.gradient.Len(); end > 0; end -= t.bucket {
		b := bucket{start: max(end-t.bucket, 0)}
		part := n.gradient.Slice(b.start, end)
		if b.average, err = collective.PlanAllreduce(world, part, part, reduce.Avg); err != nil {
			return nil, err
		}
		if err := b.average.Bind(ctx); err != nil {
			return nil, err
		}
		tr.buckets = append(tr.buckets, b)
	}
	if t.streams == 2 {
		if tr.collectives, err = t.device.NewStream(); err != nil {
			return nil, err
		}
	}
	if tr.event, err = t.device.NewEvent(); err != nil {
		return nil, err
	}
	tr.status, err = n.stream.Status()
	return tr, err
}

// queueStep queues the training on one batch. It waits for nothing, so it can be captured. With two
// streams, the buckets of the last layers are averaged while the first layers' gradient is computed.
func (tr *trainer) queueStep() error {
	left := tr.buckets
	average := func(completeFrom int) (err error) {
		for ; len(left) > 0 && left[0].start >= completeFrom && err == nil; left = left[1:] {
			err = cmp.Or(tr.order(tr.stream, tr.collectives), left[0].average.Enqueue(tr.collectives))
		}
		return err
	}
	if err := cmp.Or(tr.forward(tr.rank), tr.backward(average), tr.order(tr.collectives, tr.stream)); err != nil {
		return err
	}
	// Work behind a failed collective still runs, so the update checks the stream's status. It
	// reads a copy, since the word is in host memory, which a GPU reads slowly.
	if err := accel.CopyAsync(tr.stream, tr.failed, tr.status); err != nil {
		return err
	}
	return tr.kernels.update(tr.stream, tr.network)
}

// order makes later work on second wait for the work queued on first so far. A wait is for the
// event's latest Record, so one event serves every time.
func (tr *trainer) order(first, second *accel.Stream) error {
	if first == second {
		return nil
	}
	return cmp.Or(first.Record(tr.event), second.WaitEvent(tr.event))
}
