package main

import (
	"context"
	"errors"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// A bucket is a stretch of the gradient that one collective averages.
type bucket struct {
	start        int
	host, device accel.Buffer[reduce.BFloat16]
	average      *collective.Plan
	done         *accel.Event
}

// An averager averages a network's gradient over all ranks, bucket by bucket, on one stream.
// Its device memory is freed when the device is closed.
type averager struct {
	*network
	stream  *accel.Stream
	buckets []bucket // from the end of the gradient, which is complete first
	queued  int      // of them, in this step
}

func newAverager(world *comm.Comm, d *accel.Device, n *network, bucketLen int) (*averager, error) {
	stream, streamErr := d.NewStream()
	host, hostErr := accel.AllocPinned[reduce.BFloat16](d, len(n.params))
	device, deviceErr := accel.Alloc[reduce.BFloat16](d, len(n.params))
	err := errors.Join(streamErr, hostErr, deviceErr)
	a := &averager{network: n, stream: stream}
	for end := len(n.params); end > 0 && err == nil; end -= bucketLen {
		start := max(end-bucketLen, 0)
		b := bucket{start: start, host: host.Slice(start, end), device: device.Slice(start, end)}
		if b.average, err = collective.PlanAllreduce(world, b.device, b.device, reduce.Avg); err == nil {
			b.done, err = d.NewEvent()
		}
		a.buckets = append(a.buckets, b)
	}
	return a, err
}

// queue enqueues the buckets that are complete, and does not wait for them. A model that is
// computed on the device would launch its kernels on the stream in place of the two copies.
func (a *averager) queue(completeFrom int) error {
	for ; a.queued < len(a.buckets) && a.buckets[a.queued].start >= completeFrom; a.queued++ {
		b := &a.buckets[a.queued]
		narrow(b.host.Elems(), a.gradient[b.start:])
		if err := errors.Join(
			accel.CopyAsync(a.stream, b.device, b.host),
			b.average.Enqueue(a.stream),
			accel.CopyAsync(a.stream, b.host, b.device),
			a.stream.Record(b.done),
		); err != nil {
			return err
		}
	}
	return nil
}

// step trains on one batch. The buckets of the last layers are averaged while the host
// computes the gradient of the first layers. The buckets of the first layers are averaged
// while the host updates the parameters of the last.
func (a *averager) step(ctx context.Context, rank, step int) error {
	a.forward(rank, step)
	a.queued = 0
	if err := a.backward(a.queue); err != nil {
		return err
	}
	for _, b := range a.buckets {
		if err := b.done.Wait(ctx); err != nil {
			return err
		}
		a.descend(b.start, b.host.Elems())
	}
	return nil
}
