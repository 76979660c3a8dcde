package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

type digest = [sha256.Size]byte

func (n *network) digest() digest {
	var bits []byte
	for _, p := range n.params {
		bits = binary.LittleEndian.AppendUint32(bits, math.Float32bits(p))
	}
	return sha256.Sum256(bits)
}

// testLoss returns the mean squared error on batches that no rank trains on.
func (n *network) testLoss() (loss float64) {
	batches := 1 + 256/n.batch
	for i := range batches {
		loss += n.forward(-1, i) / float64(batches)
	}
	return loss
}

// replay trains in this process alone, on the batches of all ranks.
func replay(t task, ranks int) (*network, error) {
	n, gradients := newNetwork(t), make([][]reduce.BFloat16, ranks)
	for rank := range gradients {
		gradients[rank] = make([]reduce.BFloat16, len(n.params))
	}
	for step := range t.steps {
		for rank, g := range gradients {
			n.forward(rank, step)
			if err := n.backward(func(int) error { return nil }); err != nil {
				return nil, err
			}
			narrow(g, n.gradient)
		}
		if err := reduce.Apply(reduce.Avg, gradients[0], gradients...); err != nil {
			return nil, err
		}
		n.descend(0, gradients[0])
	}
	return n, nil
}

// compare returns an error on rank 0 unless every rank has the same parameters as the replay.
// All hosts must have the same architecture, since Go's floating-point results differ between
// architectures.
func compare(ctx context.Context, world *comm.Comm, t task, n *network) error {
	all := make([]digest, world.Size())
	if err := collective.Gather(ctx, world, accel.Host(all), accel.Host([]digest{n.digest()}), 0); err != nil || world.Rank() != 0 {
		return err
	}
	for rank, d := range all {
		if d != all[0] {
			return fmt.Errorf("ranks 0 and %d have different parameters", rank)
		}
	}
	alone, err := replay(t, world.Size())
	if err == nil && alone.digest() != all[0] {
		err = errors.New("the ranks' parameters are not those of a run in one process")
	}
	return err
}
