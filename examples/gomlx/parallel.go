package main

import (
	"cmp"
	"context"

	"github.com/gomlx/gomlx/backends/simplego"
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/tensors"
	mlcontext "github.com/gomlx/gomlx/pkg/ml/context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// trainShare trains a model together with the other ranks, which exchange gradients of type T.
// This rank takes samples lo to hi-1 of each batch.
//
// A rank differentiates the sum of its samples' losses, and the reduction divides by the size of
// the whole batch. So every sample has the same weight, even if the shares are unequal or empty.
func trainShare[T dtypes.Supported](ctx context.Context, c *comm.Comm, t task, lo, hi int) (*model, error) {
	m, err := newModel()
	if err != nil {
		return nil, err
	}
	backward, backwardErr := mlcontext.NewExec(simplego.GetBackend(), m.vars, sumGradients[T])
	update, updateErr := mlcontext.NewExec(simplego.GetBackend(), m.vars, m.applyGradients)
	if err := cmp.Or(backwardErr, updateErr); err != nil {
		return nil, err
	}
	for step := range t.steps {
		var gradients []*tensors.Tensor
		if lo == hi {
			for _, v := range m.trainable {
				gradients = append(gradients, tensors.FromScalarAndDimensions(*new(T), v.Shape().Dimensions...))
			}
		} else if gradients, err = backward.Exec(samples(step, lo, hi)); err != nil {
			return nil, err
		}
		if err := allreduce[T](ctx, c, gradients, reduce.ScaledSum(1/float64(t.batch))); err != nil {
			return nil, err
		}
		if _, err := update.Exec(gradients); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// sumGradients builds the gradients of the summed loss, and converts them to T.
// A sum grows with the share, and float16 ends at 65504: for larger sums, scale the loss down
// here and the factor of ScaledSum up.
func sumGradients[T dtypes.Supported](vars *mlcontext.Context, x, y *graph.Node) []*graph.Node {
	gradients := vars.BuildTrainableVariablesGradientsGraph(graph.ReduceAllSum(squaredErrors(vars, x, y)))
	for i, g := range gradients {
		gradients[i] = graph.ConvertDType(g, dtypes.FromGenericsType[T]())
	}
	return gradients
}

// applyGradients builds the optimizer's update from the reduced gradients.
func (m *model) applyGradients(vars *mlcontext.Context, gradients []*graph.Node) {
	wide := make([]*graph.Node, len(gradients))
	for i, g := range gradients {
		wide[i] = graph.ConvertDType(g, dtypes.Float32)
		m.trainable[i].ValueGraph(g.Graph()) // The optimizer updates only variables that the graph uses.
	}
	sgd.UpdateGraphWithGradients(vars, wide, dtypes.Float32)
}

// allreduce replaces each tensor by its reduction over all ranks, with one collective call.
// It works on copies, because GoMLX allows access to a tensor's own memory only within a callback.
func allreduce[T dtypes.Supported](ctx context.Context, c *comm.Comm, all []*tensors.Tensor, op reduce.Op) error {
	buffers := make([]accel.Buffer[T], len(all))
	for i, tensor := range all {
		buffers[i] = accel.Host(tensors.MustCopyFlatData[T](tensor))
	}
	if err := collective.AllreduceMany(ctx, c, buffers, buffers, op); err != nil {
		return err
	}
	for i, tensor := range all {
		if err := tensors.AssignFlatData(tensor, buffers[i].Elems()); err != nil {
			return err
		}
	}
	return nil
}
