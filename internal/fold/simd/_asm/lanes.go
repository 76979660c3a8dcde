package main

import (
	"math"
	"strconv"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A lane is the format of an item in memory. Registers hold the same format,
// except that 16- and 8-bit floats are widened to float32; the functions are for those.
type lane struct {
	name string
	size int

	setUpWiden  func(e *emitter)
	widen       func(e *emitter, from operand.Mem, to vector)
	setUpNarrow func(e *emitter)
	narrow      func(e *emitter, v vector) // into the low half of v
}

// stride returns the bytes of memory that correspond to one vector.
func (a lane) stride(l level) int {
	if a.widen != nil {
		return l.bytes / f32.size * a.size
	}
	return l.bytes
}

func signed(size int) lane   { return lane{name: "I" + strconv.Itoa(8*size), size: size} }
func unsigned(size int) lane { return lane{name: "U" + strconv.Itoa(8*size), size: size} }

// Immediate operands.
const (
	nearestEven = operand.U8(0) // of VCVTPS2PH
	unordered   = operand.U8(3) // of VCMPPS
)

var (
	f32 = lane{name: "F32", size: 4}
	f64 = lane{name: "F64", size: 8}
	f16 = lane{
		name: "F16", size: 2,
		widen:  func(e *emitter, from operand.Mem, to vector) { e.VCVTPH2PS(from, e.full(to)) },
		narrow: func(e *emitter, v vector) { e.VCVTPS2PH(nearestEven, e.full(v), e.half(v)) },
	}
	bf16 = lane{
		name: "BF16", size: 2,
		widen: func(e *emitter, from operand.Mem, to vector) {
			e.VPMOVZXWD(from, e.full(to))
			e.VPSLLD(operand.U8(16), e.full(to), e.full(to))
		},
		setUpNarrow: func(e *emitter) {
			e.broadcast(1, 4, roundOne)
			e.broadcast(0x7fff, 4, roundBias)
		},
		narrow: narrowBF16,
	}
	e5m2 = lane{
		name: "E5M2", size: 1,
		widen: func(e *emitter, from operand.Mem, to vector) {
			e.VPMOVZXBW(from, e.half(to))
			e.VPSLLW(operand.U8(8), e.half(to), e.half(to))
			e.VCVTPH2PS(e.half(to), e.full(to))
		},
	}
	e4m3 = lane{
		name: "E4M3", size: 1,
		setUpWiden: func(e *emitter) {
			e.broadcast(0xbf80, 2, e4m3Fields)
			e.broadcast(0x0080, 2, e4m3Unit)
			e.broadcast(0x4000, 2, e4m3Carry)
			e.broadcast(uint64(math.Float32bits(256)), 4, e4m3Scale)
		},
		widen: widenE4M3,
	}
)

// widenE4M3 puts the fields where a float16 has them, whose bias is 8 more. A magnitude of all ones is NaN: adding one
// to it carries, and the carry completes the exponent.
func widenE4M3(e *emitter, from operand.Mem, to vector) {
	x, nan := e.half(to), e.half(temp0)
	e.VPMOVSXBW(from, x)
	e.VPSLLW(operand.U8(7), x, x)
	e.VANDPS(e.half(e4m3Fields), x, x)
	e.VPADDW(e.half(e4m3Unit), x, nan)
	e.VANDPS(e.half(e4m3Carry), nan, nan)
	e.VORPS(nan, x, x)
	e.VCVTPH2PS(x, e.full(to))
	e.VMULPS(e.full(e4m3Scale), e.full(to), e.full(to))
}

// narrowBF16 rounds with integer arithmetic, because VCVTNEPS2BF16 flushes
// subnormals. That could carry a NaN into infinity or zero, so NaNs get all ones.
func narrowBF16(e *emitter, v vector) {
	x, t, nan := e.full(v), e.full(temp0), e.full(temp1)
	if e.level == avx512 {
		e.VCMPPS(unordered, x, x, reg.K1)
		e.VPMOVM2D(reg.K1, nan)
	} else {
		e.VCMPPS(unordered, x, x, nan)
	}
	e.VPSRLD(operand.U8(16), x, t)
	e.VANDPS(e.full(roundOne), t, t)
	e.VPADDD(e.full(roundBias), x, x)
	e.VPADDD(t, x, x)
	e.VORPS(nan, x, x)
	e.VPSRLD(operand.U8(16), x, x)
	if e.level == avx512 {
		e.VPMOVDW(x, e.half(v))
	} else {
		e.VEXTRACTI128(operand.U8(1), x, e.half(temp0))
		e.VPACKUSDW(e.half(temp0), e.half(v), e.half(v))
	}
}
