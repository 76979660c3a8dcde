package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// An operator is the steps that a routine takes on its vectors. Only combine
// is required, and it must leave the integer flags alone.
type operator struct {
	setUp   func(e *emitter)
	prepare func(e *emitter, from, to operand.Op) // each source, which may be in memory
	combine func(e *emitter, b, a operand.Op)     // a = a op b
	finish  func(e *emitter, vectors []reg.Register)
	// speculate is a loop with which the binary form starts. It leaves the rest of the operands to combine.
	speculate func(e *emitter)

	fromMemory bool // combine reads b just once, and b may be in memory
	prefetches bool // in its binary form, where its instructions would leave too few loads in flight
	cold       bool // not worth the code of the widest loop
}

type (
	instruction func(*build.Context, ...operand.Op)
	ctx         = build.Context
)

// The float forms of the bitwise instructions serve all lanes, since they alone
// have the same names at both levels.
var (
	and instruction = (*ctx).VANDPS
	or  instruction = (*ctx).VORPS
	xor instruction = (*ctx).VXORPS
)

// Integer instructions, by the size of a lane. Only AVX-512 has those for size
// 8, other than addition.
var (
	integerAdd  = map[int]instruction{1: (*ctx).VPADDB, 2: (*ctx).VPADDW, 4: (*ctx).VPADDD, 8: (*ctx).VPADDQ}
	integerMul  = map[int]instruction{2: (*ctx).VPMULLW, 4: (*ctx).VPMULLD, 8: (*ctx).VPMULLQ}
	signedMin   = map[int]instruction{1: (*ctx).VPMINSB, 2: (*ctx).VPMINSW, 4: (*ctx).VPMINSD, 8: (*ctx).VPMINSQ}
	signedMax   = map[int]instruction{1: (*ctx).VPMAXSB, 2: (*ctx).VPMAXSW, 4: (*ctx).VPMAXSD, 8: (*ctx).VPMAXSQ}
	unsignedMin = map[int]instruction{1: (*ctx).VPMINUB, 2: (*ctx).VPMINUW, 4: (*ctx).VPMINUD, 8: (*ctx).VPMINUQ}
	unsignedMax = map[int]instruction{1: (*ctx).VPMAXUB, 2: (*ctx).VPMAXUW, 4: (*ctx).VPMAXUD, 8: (*ctx).VPMAXUQ}
)

// plain is an operator that is one instruction.
func plain(op instruction) operator {
	return operator{fromMemory: true, combine: func(e *emitter, b, a operand.Op) { op(e.Context, b, a, a) }}
}

// flipSigns inverts the top bit of each lane before o, and again after it.
func flipSigns(size int, o operator) operator {
	o.setUp = func(e *emitter) { e.broadcast(1<<(8*size-1), size, constant) }
	o.prepare = func(e *emitter, from, to operand.Op) { e.VXORPS(from, e.full(constant), to) }
	o.finish = func(e *emitter, vectors []reg.Register) {
		for _, v := range vectors {
			o.prepare(e, v, v)
		}
	}
	return o
}

func integerProduct(l level, size int) operator {
	switch {
	case size == 1:
		return operator{setUp: func(e *emitter) { e.broadcast(0x00ff, 2, constant) }, combine: multiplyBytes}
	case size == 8 && l == avx2:
		return operator{combine: multiplyByHalves, cold: true}
	default:
		return plain(integerMul[size])
	}
}

// multiplyBytes multiplies the low and the high bytes of 16-bit lanes separately.
func multiplyBytes(e *emitter, b, a operand.Op) {
	lowBytes, high, t := e.full(constant), e.full(temp0), e.full(temp1)
	e.VANDNPS(b, lowBytes, high)
	e.VPSRLW(operand.U8(8), a, t)
	e.VPMULLW(t, high, high)
	e.VPMULLW(b, a, a)
	e.VANDPS(lowBytes, a, a)
	e.VORPS(high, a, a)
}

// multiplyByHalves builds a 64-bit product from three of 32 by 32 bits.
func multiplyByHalves(e *emitter, b, a operand.Op) {
	cross, t := e.full(temp0), e.full(temp1)
	e.VPSRLQ(operand.U8(32), a, cross)
	e.VPSRLQ(operand.U8(32), b, t)
	e.VPMULUDQ(b, cross, cross)
	e.VPMULUDQ(a, t, t)
	e.VPADDQ(t, cross, cross)
	e.VPSLLQ(operand.U8(32), cross, cross)
	e.VPMULUDQ(b, a, a)
	e.VPADDQ(cross, a, a)
}

func integerExtreme(l level, size int, isSigned, largest bool) operator {
	switch {
	case size == 8 && l == avx2 && isSigned:
		return compareAndBlend(largest)
	case size == 8 && l == avx2:
		return flipSigns(size, compareAndBlend(largest))
	case isSigned && largest:
		return plain(signedMax[size])
	case isSigned:
		return plain(signedMin[size])
	case largest:
		return plain(unsignedMax[size])
	default:
		return plain(unsignedMin[size])
	}
}

// compareAndBlend is AVX2's minimum or maximum of signed 64-bit lanes.
func compareAndBlend(largest bool) operator {
	return operator{combine: func(e *emitter, b, a operand.Op) {
		aIsGreater := e.full(temp0)
		e.VPCMPGTQ(b, a, aIsGreater)
		if largest {
			e.VBLENDVPD(aIsGreater, a, b, a)
		} else {
			e.VBLENDVPD(aIsGreater, b, a, a)
		}
	}}
}

// logical turns each source into zeros and ones, and then works bitwise.
func logical(l level, size int, op instruction) operator {
	o := plain(op)
	o.cold = true
	o.setUp = func(e *emitter) { e.broadcast(1, size, constant) }
	o.prepare = func(e *emitter, from, to operand.Op) { unsignedMin[size](e.Context, from, e.full(constant), to) }
	if size == 8 && l == avx2 {
		zero := l.full(temp0)
		o.setUp = func(e *emitter) {
			e.broadcast(1, size, constant)
			e.VXORPS(zero, zero, zero)
		}
		o.prepare = func(e *emitter, from, to operand.Op) {
			e.VPCMPEQQ(from, zero, to)
			e.VANDNPS(e.full(constant), to, to)
		}
	}
	return o
}
