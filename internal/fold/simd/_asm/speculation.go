package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const speculationBlock = 4096 // bytes

var blockEnd = reg.R8

// The vectors of a speculation. Those in pairs are used in turn.
const (
	leftPair     = groupA
	lowestPair   = groupB // the least 32-bit integer so far, in each position
	speculated   = groupC
	negativeZero = groupC + 1 // the upper 32 bits of -0, which are the lowest such integer
	sawNaN       = groupC + 2
)

// speculateMax computes a float maximum with the processor's one instruction, which gives its right
// source when either is NaN or both are zeros. That is Go's result unless the left source is NaN or the
// result is -0, so each block is checked for those two after it has been stored.
//
// The exact loops take over from the start of the first block that fails. They can do so even if the
// block has overwritten the right source, since the maximum of the stored value and the left source
// is that of the two sources.
func (f precision) speculateMax(e *emitter) {
	block := operand.U32(speculationBlock)
	e.CMPQ(remaining, block)
	e.JL(e.ref("exact"))
	e.keepLeftSource()
	e.broadcast(1<<31, 4, negativeZero)
	for _, v := range []vector{lowestPair, lowestPair + 1, sawNaN} {
		e.VXORPS(e.full(v), e.full(v), e.full(v))
	}

	e.label("block")
	e.LEAQ(operand.Mem{Base: resultAt, Disp: speculationBlock}, blockEnd)
	e.align(64)
	e.label("speculate")
	e.prefetch()
	for i := range e.unroll {
		f.storeMax(e, i)
	}
	for _, address := range stepAddresses {
		e.ADDQ(operand.U32(e.unroll*e.bytes), address)
	}
	e.CMPQ(resultAt, blockEnd)
	e.JNE(e.ref("speculate"))
	f.checkBlock(e)
	e.JNZ(e.ref("repeat"))
	e.SUBQ(block, remaining)
	e.CMPQ(remaining, block)
	e.JGE(e.ref("block"))
	e.JMP(e.ref("exact"))

	e.label("repeat")
	for _, address := range stepAddresses {
		e.SUBQ(block, address)
	}
	e.label("exact")
}

// keepLeftSource exchanges the sources if the left one is the destination.
func (e *emitter) keepLeftSource() {
	e.CMPQ(leftAt, resultAt)
	e.JNE(e.ref("ordered"))
	e.MOVQ(rightAt, leftAt)
	e.MOVQ(resultAt, rightAt)
	e.label("ordered")
}

// storeMax stores vector i of a step, and records what checkBlock needs.
func (f precision) storeMax(e *emitter, i int) {
	left, lowest, result := e.full(leftPair+vector(i%2)), e.full(lowestPair+vector(i%2)), e.full(speculated)
	e.VMOVUPS(e.nth(leftAt, i), left)
	f.max(e.Context, e.nth(rightAt, i), left, result)
	e.VMOVUPS(result, e.nth(resultAt, i))
	e.VPMINSD(result, lowest, lowest)
	if i%2 == 1 {
		f.compare(e.Context, unordered, left, e.full(leftPair), e.full(temp0))
		e.VORPS(e.full(temp0), e.full(sawNaN), e.full(sawNaN))
	}
}

// checkBlock clears the zero flag if a result may be wrong. A negative float64 above -2^-1042 passes for
// -0, which only causes a needless repeat.
func (f precision) checkBlock(e *emitter) {
	suspect := e.full(temp0)
	e.VPMINSD(e.full(lowestPair), e.full(lowestPair+1), suspect)
	e.VPCMPEQD(e.full(negativeZero), suspect, suspect)
	e.VORPS(e.full(sawNaN), suspect, suspect)
	f.testSigns(e.Context, suspect, suspect)
}
