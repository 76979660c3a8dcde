package main

import (
	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The general registers of a binary form: the address of the step in each operand, and the bytes that are left.
var (
	leftAt, rightAt, resultAt = reg.RSI, reg.RDX, reg.RDI
	remaining                 = reg.RCX
	stepAddresses             = []reg.Register{leftAt, rightAt, resultAt}
)

const (
	binaryParameters = "dst, x, y *byte, bytes int"
	// From longFrom bytes the operands cannot all be in the first-level cache, and shorter steps are faster.
	longFrom                = 32 << 10
	shortUnroll, longUnroll = 16, 4 // vectors in a step
	prefetchDistance        = 384   // bytes
)

// hasBinary reports whether a routine has a binary form. Those that convert, average or are cold
// spend their time on arithmetic, and would gain little.
func (r routine) hasBinary() bool {
	return r.src.widen == nil && r.dst.narrow == nil && r.op != "Avg" && !r.cold
}

func binarySymbol(r routine) string { return avx2.symbol(r) + "Binary" }

// binary writes the binary form of a routine, which takes two sources and one destination as arguments.
// It stores each vector before it loads the next. In the first-level cache of a Zen 3, that takes a
// sixth less time than storing the vectors of a step together.
func (e *emitter) binary() {
	e.Function(binarySymbol(e.routine))
	e.Attributes(attr.NOSPLIT)
	e.SignatureExpr("func(" + binaryParameters + ")")
	e.Load(e.Param("dst"), resultAt)
	e.Load(e.Param("x"), leftAt)
	e.Load(e.Param("y"), rightAt)
	e.Load(e.Param("bytes"), remaining)
	if e.setUp != nil {
		e.setUp(e)
	}
	e.CMPQ(remaining, operand.U32(longFrom))
	e.JGE(operand.LabelRef("long"))
	e.mainLoops(shortUnroll)
	e.JMP(operand.LabelRef("rest"))
	e.Label("long")
	e.mainLoops(longUnroll)
	e.Label("rest")
	e.unroll = 1
	e.binaryLoop()
	e.VZEROUPPER()
	e.RET()
}

func (e *emitter) mainLoops(unroll int) {
	e.unroll = unroll
	if e.speculate != nil {
		e.speculate(e)
	}
	e.binaryLoop()
}

// prefetch asks for the lines of the sources that a later step of a long loop reads. It never faults.
func (e *emitter) prefetch() {
	if !e.prefetches || e.unroll != longUnroll {
		return
	}
	const line = 64
	for at := 0; at < e.unroll*e.bytes; at += line {
		e.PREFETCHT0(operand.Mem{Base: leftAt, Disp: at + prefetchDistance})
		e.PREFETCHT0(operand.Mem{Base: rightAt, Disp: at + prefetchDistance})
	}
}

// binaryLoop takes as many steps as fit.
func (e *emitter) binaryLoop() {
	bytes := operand.U32(e.unroll * e.bytes)
	e.CMPQ(remaining, bytes)
	e.JL(e.ref("done"))
	e.align(64)
	e.label("step")
	e.prefetch()
	e.binaryStep()
	for _, address := range stepAddresses {
		e.ADDQ(bytes, address)
	}
	e.SUBQ(bytes, remaining)
	e.CMPQ(remaining, bytes)
	e.JGE(e.ref("step"))
	e.label("done")
}

func (e *emitter) binaryStep() {
	for i := range e.unroll {
		e.foldVector(e.nth(resultAt, i), e.nth(leftAt, i), e.nth(rightAt, i))
	}
}

// foldVector sets the vector at dst to that at x combined with that at y.
func (e *emitter) foldVector(dst, x, y operand.Mem) {
	e.load(x, groupA)
	e.combineFrom(y, groupA)
	if e.finish != nil {
		e.finish(e, []reg.Register{e.full(groupA)})
	}
	e.VMOVUPS(e.full(groupA), dst)
}

// nth addresses vector i of a step.
func (e *emitter) nth(base reg.Register, i int) operand.Mem {
	return operand.Mem{Base: base, Disp: i * e.bytes}
}
