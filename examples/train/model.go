package main

import (
	"math"
	"math/rand/v2"

	"github.com/gompirun/gompi/reduce"
)

// The network learns a function of a point in the square from -1 to 1.
const inputs = 2

func target(x, y float64) float64 { return math.Sin(3*x) * math.Cos(2*y) }

// A layer has a row of parameters for each output: a weight for each input, and a bias.
type layer struct {
	start int       // of its parameters among the network's
	in    []float32 // for each sample, the inputs and a 1 for the bias
	slope []float32 // for each sample, the derivative of the loss by each output's sum

	inputs, outputs int
}

func (l *layer) row(params []float32, output int) []float32 {
	return params[l.start+output*(l.inputs+1):][:l.inputs+1]
}

func (l *layer) sample(i int) []float32 { return l.in[i*(l.inputs+1):][:l.inputs+1] }

// A network has layers of tanh units, and a last layer with one linear unit.
type network struct {
	layers                     []layer
	batch                      int
	params, gradient, velocity []float32
}

// newNetwork returns the same network on every rank.
func newNetwork(t task) *network {
	n, random := &network{batch: t.batch}, rand.New(rand.NewPCG(1, 1))
	for i, in := 0, inputs; i <= t.layers; i, in = i+1, t.width {
		out := t.width
		if i == t.layers {
			out = 1
		}
		n.layers = append(n.layers, layer{len(n.params), make([]float32, t.batch*(in+1)), make([]float32, t.batch*out), in, out})
		for range out * (in + 1) {
			n.params = append(n.params, float32(random.NormFloat64()/math.Sqrt(float64(in))))
		}
	}
	n.gradient, n.velocity = make([]float32, len(n.params)), make([]float32, len(n.params))
	return n
}

// forward draws the batch that a rank sees at a step, and returns its mean squared error.
func (n *network) forward(rank, step int) (loss float64) {
	random := rand.New(rand.NewPCG(uint64(rank), uint64(step)))
	last := len(n.layers) - 1
	for i := range n.batch {
		x, y := 2*random.Float64()-1, 2*random.Float64()-1
		copy(n.layers[0].sample(i), []float32{float32(x), float32(y), 1})
		for j, l := range n.layers[:last] {
			next := n.layers[j+1].sample(i)
			for o := range l.outputs {
				next[o] = float32(math.Tanh(float64(dot(l.row(n.params, o), l.sample(i)))))
			}
			next[l.outputs] = 1
		}
		l := &n.layers[last]
		miss := float64(dot(l.row(n.params, 0), l.sample(i))) - target(x, y)
		l.slope[i] = float32(2 * miss / float64(n.batch))
		loss += miss * miss / float64(n.batch)
	}
	return loss
}

// backward computes the gradient of the latest batch's loss, from the last layer to the first.
// After each layer it calls ready with the index from which the gradient is complete.
func (n *network) backward(ready func(from int) error) error {
	clear(n.gradient)
	for j := len(n.layers) - 1; j >= 0; j-- {
		l := &n.layers[j]
		for i := range n.batch {
			for o := range l.outputs {
				addScaled(l.row(n.gradient, o), l.slope[i*l.outputs+o], l.sample(i))
			}
		}
		if err := ready(l.start); err != nil {
			return err
		}
		if j > 0 {
			n.propagate(&n.layers[j-1], l)
		}
	}
	return nil
}

// propagate finds the slopes of a layer from those of the one above it.
func (n *network) propagate(below, l *layer) {
	clear(below.slope)
	for i := range n.batch {
		slope := below.slope[i*l.inputs:][:l.inputs]
		for o := range l.outputs {
			addScaled(slope, l.slope[i*l.outputs+o], l.row(n.params, o))
		}
		for k, a := range l.sample(i)[:l.inputs] {
			slope[k] *= 1 - a*a
		}
	}
}

// descend moves the parameters from some index on against their mean gradient, with momentum.
func (n *network) descend(from int, mean []reduce.BFloat16) {
	const momentum = 0.9
	rate := 1 / float32(max(n.layers[0].outputs, 32)) // a wide layer's units add up their steps
	for i, g := range mean {
		n.velocity[from+i] = momentum*n.velocity[from+i] + g.Float32()
		n.params[from+i] -= rate * n.velocity[from+i]
	}
}

func narrow(dst []reduce.BFloat16, src []float32) {
	for i := range dst {
		dst[i] = reduce.NewBFloat16(src[i])
	}
}

func dot(x, y []float32) (sum float32) {
	for i := range x {
		sum += x[i] * y[i]
	}
	return sum
}

func addScaled(dst []float32, scale float32, src []float32) {
	for i := range dst {
		dst[i] += scale * src[i]
	}
}
