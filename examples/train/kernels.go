package main

import "github.com/gompirun/gompi/accel"

// kernels is the arithmetic of a network on one kind of device. Each method queues one kernel on
// s, which must give the same bits whenever it gets the same input.
type kernels interface {
	// draw sets the first layer's inputs, and the targets, to a rank's batch for the present step.
	draw(s *accel.Stream, n *network, rank int) error
	// activate computes the outputs of a hidden layer, which are the inputs of the one above.
	activate(s *accel.Stream, l, above *layer) error
	// score computes the slopes of the last layer from how far its output is from the targets.
	score(s *accel.Stream, l *layer, targets accel.Buffer[float32]) error
	// differentiate computes a layer's gradient from its slopes.
	differentiate(s *accel.Stream, l *layer) error
	// propagate computes the slopes of the layer below l from those of l.
	propagate(s *accel.Stream, l, below *layer) error
	// update moves the parameters against the gradient, with momentum, and counts the step. It
	// does nothing if n.failed is set.
	update(s *accel.Stream, n *network) error
}

func loadKernels(d *accel.Device) (kernels, error) {
	switch d.Info().Backend {
	case "cuda":
		return loadCUDA(d)
	case "opencl":
		return loadOpenCL(d)
	}
	return emuKernels{}, nil
}
