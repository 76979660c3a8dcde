package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// pair reduces sources first and first+1 into a group, or takes the first alone
// and jumps to the label if it is the last. Otherwise the flags say "above" if
// more sources follow: no instruction after the comparison changes them.
func (e *emitter) pair(first int, group vector, alone string) {
	for i, from := range e.source(first) {
		e.load(from, group+vector(i))
	}
	e.CMPQ(srcCount, operand.U8(first+2))
	e.JB(e.ref(alone))
	for i, from := range e.source(first + 1) {
		e.combineFrom(from, group+vector(i))
	}
}

// combineFrom combines one vector of a source into v, which is the left operand.
func (e *emitter) combineFrom(from operand.Mem, v vector) {
	var right operand.Op = from
	if !e.fromMemory || e.prepare != nil || e.src.widen != nil {
		e.load(from, incoming)
		right = e.full(incoming)
	}
	e.combine(e, right, e.full(v))
}

// moreSources takes sources 2 to 7, as far as there are any, into group A,
// which holds the first pair: ((0,1),(2,3)),((4,5),(6,7)).
func (e *emitter) moreSources() {
	e.pair(2, groupB, "join")
	e.JE(e.ref("join"))
	e.join(groupA, groupB)
	e.pair(4, groupB, "join")
	e.JE(e.ref("join"))
	e.pair(6, groupC, "seven")
	e.label("seven")
	e.join(groupB, groupC)
	e.label("join")
	e.join(groupA, groupB)
	e.JMP(e.ref("finish"))
}

func (e *emitter) join(left, right vector) {
	for i := range vector(e.unroll) {
		e.combine(e, e.full(right+i), e.full(left+i))
	}
}

// source returns the addresses of this step's vectors in source n.
func (e *emitter) source(n int) []operand.Mem {
	var base reg.Register
	switch n {
	case 0:
		base = src0
	case 1:
		base = src1
	default:
		base = scratch
		e.MOVQ(operand.Mem{Base: srcs, Disp: 8 * n}, base)
	}
	addresses := make([]operand.Mem, e.unroll)
	for i := range addresses {
		addresses[i] = operand.Mem{Base: base, Index: srcOffset, Scale: 1, Disp: i * e.src.stride(e.level)}
	}
	return addresses
}

// load brings one vector of a source into the form that combine takes.
func (e *emitter) load(from operand.Mem, to vector) {
	switch {
	case e.src.widen != nil:
		e.src.widen(e, from, to)
		if e.prepare != nil {
			e.prepare(e, e.full(to), e.full(to))
		}
	case e.prepare != nil:
		e.prepare(e, from, e.full(to))
	default:
		e.VMOVUPS(from, e.full(to))
	}
}
