package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// download waits for the work on s, and returns the elements of b.
func download[T any](ctx context.Context, s *accel.Stream, b accel.Buffer[T]) ([]T, error) {
	elems := make([]T, b.Len())
	return elems, cmp.Or(s.Sync(ctx), accel.Copy(accel.Host(elems), b))
}

type digest = [sha256.Size]byte

func (n *network) digest(ctx context.Context) (digest, error) {
	view, err := accel.View[byte](n.params)
	if err != nil {
		return digest{}, err
	}
	bits, err := download(ctx, n.stream, view)
	return sha256.Sum256(bits), err
}

// loss returns the mean squared error on a rank's batch.
func (n *network) loss(ctx context.Context, rank int) (loss float64, err error) {
	if err := n.forward(rank); err != nil {
		return 0, err
	}
	slopes, err := download(ctx, n.stream, n.layers[len(n.layers)-1].slope)
	batch := float64(len(slopes))
	for _, slope := range slopes {
		miss := float64(slope) * batch / 2
		loss += miss * miss / batch
	}
	return loss, err
}

// testLoss returns the mean squared error on batches that no rank trains on. It sets the step
// counter to 0, so they are the same each time.
func (n *network) testLoss(ctx context.Context) (mean float64, err error) {
	batches := 1 + 256/n.targets.Len()
	err = accel.FillAsync(n.stream, n.step, 0)
	for i := 0; i < batches && err == nil; i++ {
		var loss float64
		loss, err = n.loss(ctx, -1-i)
		mean += loss / float64(batches)
	}
	return mean, err
}

// trainAlone trains in this process alone, on the batches of all ranks.
func trainAlone(ctx context.Context, t task, ranks int) (*network, error) {
	n, err := newNetwork(t)
	gradients := make([]accel.Buffer[reduce.BFloat16], ranks)
	for rank := 0; rank < ranks && err == nil; rank++ {
		gradients[rank], err = accel.Alloc[reduce.BFloat16](t.device, n.gradient.Len())
	}
	if err != nil {
		return nil, err
	}
	_, err = repeat(ctx, n.stream, t.steps, func() (err error) {
		for rank, g := range gradients {
			err = cmp.Or(err, n.forward(rank), n.backward(func(int) error { return nil }), accel.CopyAsync(n.stream, g, n.gradient))
		}
		return cmp.Or(err, accel.ReduceAsync(n.stream, reduce.Avg, n.gradient, gradients...), n.kernels.update(n.stream, n))
	})
	return n, err
}

// compare returns an error on rank 0 unless every rank's digest is that of a run in one process.
// All ranks must have the same kind of device and host, since floating-point results differ between kinds.
func compare(ctx context.Context, world *comm.Comm, t task, mine digest) error {
	all := make([]digest, world.Size())
	if err := collective.Gather(ctx, world, accel.Host(all), accel.Host([]digest{mine}), 0); err != nil || world.Rank() != 0 {
		return err
	}
	for rank, d := range all {
		if d != mine {
			return fmt.Errorf("ranks 0 and %d have different parameters", rank)
		}
	}
	alone, err := trainAlone(ctx, t, world.Size())
	if err != nil {
		return err
	}
	want, err := alone.digest(ctx)
	if err == nil && mine != want {
		err = errors.New("the ranks' parameters are not those of a run in one process")
	}
	return err
}
