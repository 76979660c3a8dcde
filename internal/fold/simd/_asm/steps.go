package main

import (
	"strconv"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// columnSteps lists the routines of package column that compute column 0 from columns 1 to 3, which
// the comments here call a, b and c. A comparison gives all ones for true.
func columnSteps() []columnRoutine {
	steps := []columnRoutine{
		folding("And", plain(and)), folding("Or", plain(or)), folding("Xor", plain(xor)),
		computing("Select", func(e *emitter, a reg.Register) { // b where a is true, and otherwise c
			e.VMOVUPS(column(3), e.full(temp0))
			e.VPBLENDVB(a, column(2), e.full(temp0), a)
		}),
		computing("F32ToF64", func(e *emitter, a reg.Register) { // in 64-bit lanes, as are all up to the quotients
			const evenLanes = operand.U8(0b1000)
			e.VPSHUFD(evenLanes, a, a)
			e.VPERMQ(evenLanes, a, a)
			e.VCVTPS2PD(e.half(groupA), a)
		}),
		computing("F64ToF32", func(e *emitter, a reg.Register) {
			e.VCVTPD2PSY(a, e.half(groupA))
			e.VPMOVZXDQ(e.half(groupA), a)
		}),
		byLane("F64ToI64", func(e *emitter, at func(int) operand.Mem, _ string) { // truncates
			e.VCVTTSD2SIQ(at(1), reg.RAX)
			e.MOVQ(reg.RAX, at(0))
		}),
		fromInteger("I64ToF32", single), fromInteger("I64ToF64", double),
		quotient("DivI64", true), quotient("DivU64", false),
		computing("I32ToF32", func(e *emitter, a reg.Register) { e.VCVTDQ2PS(a, a) }),
	}
	steps = append(steps, integerSteps(4, (*ctx).VPSUBD, (*ctx).VPCMPEQD, (*ctx).VPCMPGTD, (*ctx).VPSLLVD, (*ctx).VPSRLVD)...)
	steps = append(steps, integerSteps(8, (*ctx).VPSUBQ, (*ctx).VPCMPEQQ, (*ctx).VPCMPGTQ, (*ctx).VPSLLVQ, (*ctx).VPSRLVQ)...)
	steps = append(steps, floatSteps(single, (*ctx).VSUBPS, (*ctx).VSQRTPS, (*ctx).VFMADD213PS)...)
	return append(steps, floatSteps(double, (*ctx).VSUBPD, (*ctx).VSQRTPD, (*ctx).VFMADD213PD)...)
}

func integerSteps(size int, sub, equal, greater, shiftLeft, shiftRight instruction) []columnRoutine {
	i, u := signed(size).name, unsigned(size).name
	withB := func(name string, op instruction) columnRoutine {
		return computing(name, func(e *emitter, a reg.Register) { op(e.Context, column(2), a, a) })
	}
	return []columnRoutine{
		folding("Add"+u, plain(integerAdd[size])), folding("Mul"+u, integerProduct(avx2, size)),
		folding("Min"+i, integerExtreme(avx2, size, true, false)), folding("Max"+i, integerExtreme(avx2, size, true, true)),
		folding("Min"+u, integerExtreme(avx2, size, false, false)), folding("Max"+u, integerExtreme(avx2, size, false, true)),
		withB("Sub"+u, sub), withB("Eq"+u, equal), withB("Gt"+i, greater), withB("Shl"+u, shiftLeft), withB("Shr"+u, shiftRight),
		computing("Shr"+i, func(e *emitter, a reg.Register) {
			negative := e.full(temp0)
			e.VXORPS(negative, negative, negative)
			greater(e.Context, a, negative, negative)
			e.VXORPS(negative, a, a)
			shiftRight(e.Context, column(2), a, a)
			e.VXORPS(negative, a, a)
		}),
		computing("Extract"+u, func(e *emitter, a reg.Register) { // a>>b & c
			shiftRight(e.Context, column(2), a, a)
			e.VANDPS(column(3), a, a)
		}),
		computing("Insert"+u, func(e *emitter, a reg.Register) { // a<<b | c
			shiftLeft(e.Context, column(2), a, a)
			e.VORPS(column(3), a, a)
		}),
		computing("Extend"+u, func(e *emitter, a reg.Register) { // a&b, with copies of its sign bit c above it
			e.VANDPS(column(2), a, a)
			e.VMOVUPS(column(3), e.full(temp0))
			e.VXORPS(e.full(temp0), a, a)
			sub(e.Context, e.full(temp0), a, a)
		}),
	}
}

func floatSteps(f precision, sub, root, fused instruction) []columnRoutine {
	const equal, less, atMost = 0, 1, 2 // predicates of VCMPPS
	suffix := "F" + strconv.Itoa(8*f.size)
	comparing := func(name string, predicate operand.U8) columnRoutine {
		return computing(name+suffix, func(e *emitter, a reg.Register) { f.compare(e.Context, predicate, column(2), a, a) })
	}
	return []columnRoutine{
		folding("Add"+suffix, plain(f.add)), folding("Sub"+suffix, plain(sub)),
		folding("Mul"+suffix, plain(f.mul)), folding("Div"+suffix, plain(f.div)),
		folding("Min"+suffix, floatMin(f)), folding("Max"+suffix, floatMax(f)),
		comparing("Eq", equal), comparing("Lt", less), comparing("Le", atMost),
		computing("Sqrt"+suffix, func(e *emitter, a reg.Register) { root(e.Context, a, a) }),
		computing("FMA"+suffix, func(e *emitter, a reg.Register) {
			e.VMOVUPS(column(2), e.full(temp0))
			fused(e.Context, column(3), e.full(temp0), a)
		}),
		computing("Quiet"+suffix, func(e *emitter, a reg.Register) { // b where a is NaN, and otherwise a
			f.compare(e.Context, unordered, a, a, e.full(temp0))
			e.VBLENDVPS(e.full(temp0), column(2), a, a)
		}),
	}
}

// folding combines a and b as a fold does.
func folding(name string, o operator) columnRoutine {
	return columnRoutine{name: name, operator: o, vector: func(e *emitter) { e.foldVector(column(0), column(1), column(2)) }}
}

// computing loads a into a register, and stores what compute leaves there.
func computing(name string, compute func(e *emitter, a reg.Register)) columnRoutine {
	return columnRoutine{name: name, vector: func(e *emitter) {
		e.VMOVUPS(column(1), e.full(groupA))
		compute(e, e.full(groupA))
		e.VMOVUPS(e.full(groupA), column(0))
	}}
}

// byLane takes one 64-bit lane at a time, for what AVX2 has no instruction for. The function gets the
// address of the lane in each column, and a prefix for its labels.
func byLane(name string, compute func(e *emitter, at func(n int) operand.Mem, prefix string)) columnRoutine {
	return columnRoutine{name: name, vector: func(e *emitter) {
		for i := range e.bytes / 8 {
			compute(e, func(n int) operand.Mem { return column(n).Offset(8 * i) }, name+"Lane"+strconv.Itoa(i))
		}
	}}
}

func fromInteger(name string, f precision) columnRoutine {
	r := byLane(name, func(e *emitter, at func(int) operand.Mem, _ string) {
		f.fromInteger(e.Context, at(1), e.half(constant), e.half(groupA))
		e.VMOVQ(e.half(groupA), at(0))
	})
	r.before = func(e *emitter) { e.VXORPS(e.half(constant), e.half(constant), e.half(constant)) }
	return r
}

// quotient is a/b. It multiplies by a divisor of 0 or, if signed, of -1, for which the instruction could trap.
func quotient(name string, isSigned bool) columnRoutine {
	return byLane(name, func(e *emitter, at func(int) operand.Mem, prefix string) {
		e.MOVQ(at(1), reg.RAX)
		e.MOVQ(at(2), scratch)
		if isSigned {
			e.LEAQ(operand.Mem{Base: scratch, Disp: 1}, reg.RDX)
			e.CMPQ(reg.RDX, operand.U8(1))
			e.JBE(e.ref(prefix + "multiply"))
			e.CQO()
			e.IDIVQ(scratch)
		} else {
			e.TESTQ(scratch, scratch)
			e.JZ(e.ref(prefix + "multiply"))
			e.XORL(reg.EDX, reg.EDX)
			e.DIVQ(scratch)
		}
		e.JMP(e.ref(prefix + "store"))
		e.label(prefix + "multiply")
		e.IMULQ(scratch, reg.RAX)
		e.label(prefix + "store")
		e.MOVQ(reg.RAX, at(0))
	})
}
