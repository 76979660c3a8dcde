package main

import (
	"math"
	"math/rand/v2"

	"github.com/gomlx/gomlx/pkg/core/tensors"
)

// samples returns the inputs and targets of samples lo to hi-1 of a step's batch. A sample
// depends only on its step and its index, so a batch is the same however it is divided.
func samples(step, lo, hi int) (x, y *tensors.Tensor) {
	var inputs, targets []float32
	for i := lo; i < hi; i++ {
		random := rand.New(rand.NewPCG(uint64(step), uint64(i)))
		a, b := 2*random.Float64()-1, 2*random.Float64()-1
		inputs = append(inputs, float32(a), float32(b))
		targets = append(targets, float32(math.Sin(2*a)+a*b))
	}
	return tensors.FromFlatDataAndDimensions(inputs, hi-lo, 2), tensors.FromFlatDataAndDimensions(targets, hi-lo, 1)
}
