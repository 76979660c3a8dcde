package main

import (
	_ "embed"
	"math"

	"github.com/gompirun/gompi/accel"
)

//go:embed kernels.cl
var openCLSource string

// openCLKernels launches the kernels of kernels.cl.
type openCLKernels struct{ *clProgram }

func loadOpenCL(d *accel.Device) (kernels, error) {
	p, err := buildCLProgram(d, openCLSource, "draw", "activate", "score", "differentiate", "propagate", "update")
	return openCLKernels{p}, err
}

func (k openCLKernels) draw(s *accel.Stream, n *network, rank int) error {
	l := n.layers[0]
	return k.launch(s, "draw", l.batch, []uintptr{l.in.Addr(), n.targets.Addr(), n.step.Addr()}, uint32(rank))
}

func (k openCLKernels) activate(s *accel.Stream, l, above *layer) error {
	return k.launch(s, "activate", l.batch*l.outputs,
		[]uintptr{above.in.Addr(), l.in.Addr(), l.params.Addr()}, uint32(l.inputs), uint32(l.outputs))
}

func (k openCLKernels) score(s *accel.Stream, l *layer, targets accel.Buffer[float32]) error {
	return k.launch(s, "score", l.batch,
		[]uintptr{l.slope.Addr(), l.in.Addr(), l.params.Addr(), targets.Addr()}, uint32(l.inputs), uint32(l.batch))
}

func (k openCLKernels) differentiate(s *accel.Stream, l *layer) error {
	return k.launch(s, "differentiate", l.gradient.Len(),
		[]uintptr{l.gradient.Addr(), l.slope.Addr(), l.in.Addr()}, uint32(l.inputs), uint32(l.outputs), uint32(l.batch))
}

func (k openCLKernels) propagate(s *accel.Stream, l, below *layer) error {
	return k.launch(s, "propagate", l.batch*l.inputs,
		[]uintptr{below.slope.Addr(), l.slope.Addr(), l.in.Addr(), l.params.Addr()}, uint32(l.inputs), uint32(l.outputs))
}

func (k openCLKernels) update(s *accel.Stream, n *network) error {
	return k.launch(s, "update", n.params.Len(),
		[]uintptr{n.params.Addr(), n.velocity.Addr(), n.step.Addr(), n.gradient.Addr(), n.failed.Addr()},
		math.Float32bits(momentum), math.Float32bits(n.rate))
}
