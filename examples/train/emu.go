package main

import (
	"math"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/reduce"
)

// emuKernels is kernels.cu in Go, for the emulated device. It rounds differently from a GPU.
type emuKernels struct{}

func dot(n int, x []float32, xStride int, y []float32, yStride int) (sum float32) {
	for i := range n {
		sum += x[i*xStride] * y[i*yStride]
	}
	return sum
}

// mix is the output function of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (emuKernels) draw(s *accel.Stream, n *network, rank int) error {
	var in, targets []float32
	var step []uint32
	return emu.Launch(s, func() {
		for i := range targets {
			bits := mix(mix(uint64(rank)<<32|uint64(step[0])) + uint64(i))
			x, y := float32(int32(bits>>32))*0x1p-31, float32(int32(bits))*0x1p-31
			in[3*i], in[3*i+1] = x, y
			targets[i] = float32(math.Sin(3*float64(x)) * math.Cos(2*float64(y)))
		}
	}, emu.Slice(&in, n.layers[0].in), emu.Slice(&targets, n.targets), emu.Slice(&step, n.step))
}

func (emuKernels) activate(s *accel.Stream, l, above *layer) error {
	var out, in, params []float32
	return emu.Launch(s, func() {
		for t := range l.batch * l.outputs {
			i, o, row := t/l.outputs, t%l.outputs, l.inputs+1
			out[i*(l.outputs+1)+o] = float32(math.Tanh(float64(dot(row, params[o*row:], 1, in[i*row:], 1))))
		}
	}, emu.Slice(&out, above.in), emu.Slice(&in, l.in), emu.Slice(&params, l.params))
}

func (emuKernels) score(s *accel.Stream, l *layer, targets accel.Buffer[float32]) error {
	var slope, in, params, want []float32
	return emu.Launch(s, func() {
		row := l.inputs + 1
		for i := range slope {
			slope[i] = 2 * (dot(row, params, 1, in[i*row:], 1) - want[i]) / float32(l.batch)
		}
	}, emu.Slice(&slope, l.slope), emu.Slice(&in, l.in), emu.Slice(&params, l.params), emu.Slice(&want, targets))
}

func (emuKernels) differentiate(s *accel.Stream, l *layer) error {
	var gradient []reduce.BFloat16
	var slope, in []float32
	return emu.Launch(s, func() {
		row := l.inputs + 1
		for t := range gradient {
			o, k := t/row, t%row
			gradient[t] = reduce.NewBFloat16(dot(l.batch, slope[o:], l.outputs, in[k:], row))
		}
	}, emu.Slice(&gradient, l.gradient), emu.Slice(&slope, l.slope), emu.Slice(&in, l.in))
}

func (emuKernels) propagate(s *accel.Stream, l, below *layer) error {
	var out, slope, in, params []float32
	return emu.Launch(s, func() {
		for t := range out {
			i, k, row := t/l.inputs, t%l.inputs, l.inputs+1
			a := in[i*row+k]
			out[t] = (1 - a*a) * dot(l.outputs, slope[i*l.outputs:], 1, params[k:], row)
		}
	}, emu.Slice(&out, below.slope), emu.Slice(&slope, l.slope), emu.Slice(&in, l.in), emu.Slice(&params, l.params))
}

func (emuKernels) update(s *accel.Stream, n *network) error {
	var params, velocity []float32
	var step, failed []uint32
	var gradient []reduce.BFloat16
	return emu.Launch(s, func() {
		if failed[0] != 0 {
			return
		}
		for i, g := range gradient {
			velocity[i] = momentum*velocity[i] + g.Float32()
			params[i] -= n.rate * velocity[i]
		}
		step[0]++
	}, emu.Slice(&params, n.params), emu.Slice(&velocity, n.velocity), emu.Slice(&step, n.step),
		emu.Slice(&gradient, n.gradient), emu.Slice(&failed, n.failed))
}
