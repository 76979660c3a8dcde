package main

import (
	_ "embed"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
)

// ptx is compiled from kernels.cu, which gives the command.
//
//go:embed kernels.ptx
var ptx []byte

// cudaKernels launches the kernels of kernels.cu, which it holds by name.
type cudaKernels map[string]*cuda.Kernel

func loadCUDA(d *accel.Device) (kernels, error) {
	module, err := cuda.Load(d, ptx)
	if err != nil {
		return nil, err
	}
	k := cudaKernels{}
	for _, name := range []string{"draw", "activate", "score", "differentiate", "propagate", "update"} {
		if k[name], err = module.Kernel(name); err != nil {
			return nil, err
		}
	}
	return k, nil
}

// shape returns the argument for a struct Shape.
func shape(l *layer) cuda.Arg {
	return cuda.Val([3]int32{int32(l.batch), int32(l.inputs), int32(l.outputs)})
}

func (k cudaKernels) draw(s *accel.Stream, n *network, rank int) error {
	l := n.layers[0]
	return k["draw"].Launch(s, cuda.Cover(l.batch),
		cuda.Ptr(l.in), cuda.Ptr(n.targets), cuda.Ptr(n.step), cuda.Val(int32(rank)), cuda.Val(int32(l.batch)))
}

func (k cudaKernels) activate(s *accel.Stream, l, above *layer) error {
	return k["activate"].Launch(s, cuda.Cover(l.batch*l.outputs),
		cuda.Ptr(above.in), cuda.Ptr(l.in), cuda.Ptr(l.params), shape(l))
}

func (k cudaKernels) score(s *accel.Stream, l *layer, targets accel.Buffer[float32]) error {
	return k["score"].Launch(s, cuda.Cover(l.batch),
		cuda.Ptr(l.slope), cuda.Ptr(l.in), cuda.Ptr(l.params), cuda.Ptr(targets), shape(l))
}

func (k cudaKernels) differentiate(s *accel.Stream, l *layer) error {
	return k["differentiate"].Launch(s, cuda.Cover(l.gradient.Len()),
		cuda.Ptr(l.gradient), cuda.Ptr(l.slope), cuda.Ptr(l.in), shape(l))
}

func (k cudaKernels) propagate(s *accel.Stream, l, below *layer) error {
	return k["propagate"].Launch(s, cuda.Cover(l.batch*l.inputs),
		cuda.Ptr(below.slope), cuda.Ptr(l.slope), cuda.Ptr(l.in), cuda.Ptr(l.params), shape(l))
}

func (k cudaKernels) update(s *accel.Stream, n *network) error {
	return k["update"].Launch(s, cuda.Cover(n.params.Len()),
		cuda.Ptr(n.params), cuda.Ptr(n.velocity), cuda.Ptr(n.step), cuda.Ptr(n.gradient),
		cuda.Ptr(n.failed), cuda.Val(int32(n.params.Len())), cuda.Val(momentum), cuda.Val(n.rate))
}
