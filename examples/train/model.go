package main

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/reduce"
)

const momentum float32 = 0.9

// A layer has a row of parameters for each output: a weight for each input, and a bias.
type layer struct {
	batch, inputs, outputs int

	start    int // of its parameters among the network's
	params   accel.Buffer[float32]
	gradient accel.Buffer[reduce.BFloat16]
	in       accel.Buffer[float32] // for each sample, the inputs and a 1 for the bias
	slope    accel.Buffer[float32] // for each sample, the derivative of the loss by each output's sum
}

// A network learns sin(3x)cos(2y) for x and y from -1 to 1. It has layers of tanh units, and a
// last layer with one linear unit. Its buffers are in device memory, until the device is closed.
type network struct {
	kernels kernels
	stream  *accel.Stream // on which it computes
	layers  []*layer
	rate    float32

	params, velocity accel.Buffer[float32]
	gradient         accel.Buffer[reduce.BFloat16]
	targets          accel.Buffer[float32] // for each sample, the output to learn
	step             accel.Buffer[uint32]  // counted on the device, since a graph's arguments are fixed
	failed           accel.Buffer[uint32]  // not 0 if the gradient must not be used
}

// newNetwork returns the same network on every rank.
func newNetwork(t task) (n *network, err error) {
	n = &network{kernels: t.kernels, rate: 1 / float32(max(t.width, 32))} // a wide layer's units add up their steps
	var initial []float32
	random := rand.New(rand.NewPCG(1, 1))
	for i, inputs := 0, 2; i <= t.layers; i, inputs = i+1, t.width {
		l := &layer{batch: t.batch, inputs: inputs, outputs: t.width, start: len(initial)}
		if i == t.layers {
			l.outputs = 1
		}
		for range l.outputs * (inputs + 1) {
			initial = append(initial, float32(random.NormFloat64()/math.Sqrt(float64(inputs))))
		}
		n.layers = append(n.layers, l)
	}
	d := t.device
	if err := cmp.Or(
		alloc(d, &n.params, len(initial), 0),
		alloc(d, &n.velocity, len(initial), 0),
		alloc(d, &n.gradient, len(initial), reduce.BFloat16{}),
		alloc(d, &n.targets, t.batch, 0),
		alloc(d, &n.step, 1, 0),
		alloc(d, &n.failed, 1, 0),
		accel.Copy(n.params, accel.Host(initial)),
	); err != nil {
		return nil, err
	}
	for _, l := range n.layers {
		end := l.start + l.outputs*(l.inputs+1)
		l.params, l.gradient = n.params.Slice(l.start, end), n.gradient.Slice(l.start, end)
		if err := cmp.Or(alloc(d, &l.in, l.batch*(l.inputs+1), 1), alloc(d, &l.slope, l.batch*l.outputs, 0)); err != nil {
			return nil, err
		}
	}
	n.stream, err = d.NewStream()
	return n, err
}

// alloc sets *b to count copies of value in device memory.
func alloc[T any](d *accel.Device, b *accel.Buffer[T], count int, value T) (err error) {
	if *b, err = accel.Alloc[T](d, count); err != nil {
		return err
	}
	return accel.Fill(*b, value)
}

// forward queues drawing a rank's batch, and passing it through the layers.
func (n *network) forward(rank int) error {
	last := len(n.layers) - 1
	err := n.kernels.draw(n.stream, n, rank)
	for i, l := range n.layers[:last] {
		err = cmp.Or(err, n.kernels.activate(n.stream, l, n.layers[i+1]))
	}
	return cmp.Or(err, n.kernels.score(n.stream, n.layers[last], n.targets))
}

// backward queues computing the gradient of the batch's loss, from the last layer to the first.
// After each layer it calls ready with the index from which the gradient will then be complete.
func (n *network) backward(ready func(from int) error) (err error) {
	for i := len(n.layers) - 1; i >= 0 && err == nil; i-- {
		l := n.layers[i]
		err = cmp.Or(n.kernels.differentiate(n.stream, l), ready(l.start))
		if i > 0 && err == nil {
			err = n.kernels.propagate(n.stream, l, n.layers[i-1])
		}
	}
	return err
}
