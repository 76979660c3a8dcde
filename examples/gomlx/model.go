package main

import (
	"github.com/gomlx/gomlx/backends/simplego"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/tensors"
	mlcontext "github.com/gomlx/gomlx/pkg/ml/context"
	"github.com/gomlx/gomlx/pkg/ml/layers"
	"github.com/gomlx/gomlx/pkg/ml/train/optimizers"
)

var sgd = optimizers.StochasticGradientDescent().WithLearningRate(0.03).WithDecay(false)

// squaredErrors builds a perceptron with two hidden layers, and returns its loss on each sample.
func squaredErrors(vars *mlcontext.Context, x, y *graph.Node) *graph.Node {
	for layer := range 2 {
		x = graph.Tanh(layers.Dense(vars.Inf("hidden%d", layer), x, true, 16))
	}
	return graph.Square(graph.Sub(layers.Dense(vars.In("output"), x, true, 1), y))
}

func meanLoss(vars *mlcontext.Context, x, y *graph.Node) *graph.Node {
	return graph.ReduceAllMean(squaredErrors(vars, x, y))
}

// A model holds the variables of the perceptron.
type model struct {
	vars        *mlcontext.Context
	trainable   []*mlcontext.Variable // in the order of GoMLX's gradients
	initialLoss float32
}

// newModel returns an untrained model. The seed is fixed, so all ranks start with the same weights.
func newModel() (*model, error) {
	m := &model{vars: mlcontext.New().Checked(false)}
	err := m.vars.SetRNGStateFromSeed(1)
	if err != nil {
		return nil, err
	}
	// GoMLX creates and initializes the variables when it first runs a graph that uses them.
	if m.initialLoss, err = m.testLoss(); err != nil {
		return nil, err
	}
	for v := range m.vars.IterVariables() {
		if v.Trainable {
			m.trainable = append(m.trainable, v)
		}
	}
	return m, nil
}

// testLoss returns the mean loss on a batch that no step trains on.
func (m *model) testLoss() (float32, error) {
	x, y := samples(-1, 0, 256)
	loss, err := mlcontext.ExecOnce(simplego.GetBackend(), m.vars, meanLoss, x, y)
	if err != nil {
		return 0, err
	}
	return tensors.ToScalar[float32](loss), nil
}

// weights returns a copy of all trainable variables, one after the other.
func (m *model) weights() (all []float32) {
	for _, v := range m.trainable {
		all = append(all, tensors.MustCopyFlatData[float32](v.MustValue())...)
	}
	return all
}
