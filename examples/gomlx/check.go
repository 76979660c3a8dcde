package main

import (
	"context"
	"fmt"
	"io"
	"math"

	"github.com/gomlx/gomlx/backends/simplego"
	"github.com/gomlx/gomlx/pkg/core/graph"
	mlcontext "github.com/gomlx/gomlx/pkg/ml/context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
)

// check verifies the trained model. All ranks call it, and rank 0 reports the outcome.
func check(ctx context.Context, c *comm.Comm, t task, m *model, stdout io.Writer) error {
	weights := m.weights()
	n := len(weights)
	all := make([]float32, c.Size()*n)
	if err := collective.Gather(ctx, c, accel.Host(all), accel.Host(weights), 0); err != nil || c.Rank() != 0 {
		return err
	}
	for i, w := range all {
		if math.Float32bits(w) != math.Float32bits(weights[i%n]) {
			return fmt.Errorf("weight %d is %v on rank %d, and %v on rank 0", i%n, w, i/n, weights[i%n])
		}
	}
	loss, err := m.testLoss()
	if err != nil {
		return err
	}
	if !(loss < m.initialLoss) {
		return fmt.Errorf("the loss did not fall: it went from %.4g to %.4g", m.initialLoss, loss)
	}
	alone, err := trainAlone(t)
	if err != nil {
		return err
	}
	distance, tolerance := 0.0, formats[t.gradients].tolerance
	for i, w := range alone.weights() {
		distance = max(distance, math.Abs(float64(w-weights[i])))
	}
	if !(distance <= tolerance) {
		return fmt.Errorf("the weights differ from those of one process by up to %.2g, and the tolerance is %g", distance, tolerance)
	}
	_, err = fmt.Fprintf(stdout, "ranks: %d, steps: %d, batch: %d, gradients: %d %s values in %d tensors\n"+
		"the loss fell from %.4g to %.4g\nall ranks have bit-identical weights\n"+
		"they are within %.2g of those of one process (tolerance %g)\n",
		c.Size(), t.steps, t.batch, n, t.gradients, len(m.trainable), m.initialLoss, loss, distance, tolerance)
	return err
}

// trainAlone trains a model on the whole batches, as a GoMLX program without gompi does.
func trainAlone(t task) (*model, error) {
	m, err := newModel()
	if err != nil {
		return nil, err
	}
	update, err := mlcontext.NewExec(simplego.GetBackend(), m.vars, func(vars *mlcontext.Context, x, y *graph.Node) {
		sgd.UpdateGraph(vars, x.Graph(), meanLoss(vars, x, y))
	})
	for step := 0; step < t.steps && err == nil; step++ {
		_, err = update.Exec(samples(step, 0, t.batch))
	}
	return m, err
}
