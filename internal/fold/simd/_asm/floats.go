package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A precision holds the instructions for float32 or float64 lanes.
type precision struct {
	size                    int
	add, mul, div, min, max instruction
	compare                 instruction
	testSigns               func(c *ctx, a, b operand.Op)
	fromInteger             func(c *ctx, integer, upper, to operand.Op)
	fromDouble              func(c *ctx, double, upper, to operand.Op)
	everywhere              instruction
}

var (
	single = precision{
		4, (*ctx).VADDPS, (*ctx).VMULPS, (*ctx).VDIVPS, (*ctx).VMINPS, (*ctx).VMAXPS, (*ctx).VCMPPS, (*ctx).VTESTPS,
		(*ctx).VCVTSI2SSQ, narrowDouble, (*ctx).VBROADCASTSS,
	}
	double = precision{
		8, (*ctx).VADDPD, (*ctx).VMULPD, (*ctx).VDIVPD, (*ctx).VMINPD, (*ctx).VMAXPD, (*ctx).VCMPPD, (*ctx).VTESTPD,
		(*ctx).VCVTSI2SDQ, loadDouble, (*ctx).VBROADCASTSD,
	}
)

func narrowDouble(c *ctx, double, upper, to operand.Op) { c.VCVTSD2SS(double, upper, to) }
func loadDouble(c *ctx, double, _, to operand.Op)       { c.VMOVSD(double, to) }

// floatMin is Go's min. The instruction gives its second source when either is
// NaN or both are zeros, so in those cases the two orders give both operands.
// The OR of a NaN with anything is a NaN, and that of -0 with +0 is -0.
func floatMin(f precision) operator {
	return operator{prefetches: true, combine: func(e *emitter, b, a operand.Op) {
		swapped := e.full(temp0)
		f.min(e.Context, a, b, swapped)
		f.min(e.Context, b, a, a)
		e.VORPS(swapped, a, a)
	}}
}

// floatMax is the negated minimum of the negated sources.
func floatMax(f precision) operator {
	o := flipSigns(f.size, floatMin(f))
	o.speculate = f.speculateMax
	return o
}

// floatAverage divides the sum by the number of ranks. The reciprocal of a power
// of two is exact, so there a multiplication gives the same bits, sooner. With no
// ranks, which pass for a power of two, it multiplies by the job's factor.
func floatAverage(f precision) operator {
	o := plain(f.add)
	o.setUp = func(e *emitter) {
		e.MOVQ(field("Ranks"), scratch)
		e.TESTQ(scratch, scratch)
		e.JNZ(e.ref("divisor"))
		f.fromDouble(e.Context, field("Factor"), constant.sized(16), constant.sized(16))
		f.everywhere(e.Context, constant.sized(16), e.full(constant))
		e.JMP(e.ref("ready"))
		e.label("divisor")
		f.convert(e, constant)
		e.unlessRanksIsPowerOfTwo("ready")
		e.MOVQ(operand.U32(1), scratch)
		f.convert(e, temp0)
		f.div(e.Context, e.full(constant), e.full(temp0), e.full(constant))
		e.label("ready")
	}
	o.finish = func(e *emitter, vectors []reg.Register) {
		e.unlessRanksIsPowerOfTwo("divide")
		for _, v := range vectors {
			f.mul(e.Context, e.full(constant), v, v)
		}
		e.JMP(e.ref("divided"))
		e.label("divide")
		for _, v := range vectors {
			f.div(e.Context, e.full(constant), v, v)
		}
		e.label("divided")
	}
	return o
}

// convert fills v with the integer in the scratch register.
func (f precision) convert(e *emitter, v vector) {
	f.fromInteger(e.Context, scratch, v.sized(16), v.sized(16))
	f.everywhere(e.Context, v.sized(16), e.full(v))
}

func (e *emitter) unlessRanksIsPowerOfTwo(label string) {
	e.MOVQ(field("Ranks"), scratch)
	e.DECQ(scratch)
	e.TESTQ(scratch, field("Ranks"))
	e.JNZ(e.ref(label))
}
