package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A transpose moves one chunk of each element between the elements and columns. A chunk that is
// narrower than a lane is zero-extended, and a wider one takes several columns.
//
// The chunks are first placed side by side in rows, one register for each column, and then shuffled
// within the halves of the rows. If the chunk is the whole element, the rows are plain vectors of
// memory. That permutes the lanes, which does no harm, since all columns then have the same order.
type transpose struct {
	chunk, lane int // in bytes
	whole       bool
}

// More general registers, for elements that are moved one by one.
var (
	threeStrides = reg.RBX
	fifthElement = reg.RDX
)

func transposes() (all []columnRoutine) {
	for _, lane := range []int{4, 8} {
		for chunk := 1; chunk <= 16; chunk *= 2 {
			all = append(all, transpose{chunk, lane, false}.routines("")...)
			if chunk >= lane {
				all = append(all, transpose{chunk, lane, true}.routines("Whole")...)
			}
		}
	}
	return all
}

func (t transpose) routines(form string) []columnRoutine {
	suffix := fmt.Sprint(form, t.chunk, unsigned(t.lane).name)
	return []columnRoutine{
		{name: "Load" + suffix, before: t.start, vector: t.load},
		{name: "Store" + suffix, before: t.start, vector: t.store},
	}
}

func (t transpose) rows() int { return max(1, t.chunk/t.lane) }

func (t transpose) start(e *emitter) {
	e.Load(e.Param("j"), reg.RAX)
	e.MOVQ(member("instruction_operand", current), scratch)
	e.MOVQ(member("tile_operands", reg.RAX).Idx(scratch, 8), elementAt)
	e.ADDQ(member("instruction_offset", current), elementAt)
	e.MOVQ(member("tile_elementSize", reg.RAX), stride)
	e.LEAQ(operand.Mem{Base: stride, Index: stride, Scale: 2}, threeStrides)
}

func (t transpose) load(e *emitter) {
	t.eachRow(e, func(row vector, at operand.Mem) { e.VMOVUPS(at, e.full(row)) }, t.gather)
	for i, v := range t.shuffle(e, true) {
		e.VMOVUPS(e.full(v), column(i))
	}
}

func (t transpose) store(e *emitter) {
	for i := range t.rows() {
		e.VMOVUPS(column(i), e.full(groupA+vector(i)))
	}
	for i, v := range t.shuffle(e, false) {
		if row := groupA + vector(i); v != row {
			e.VMOVAPS(e.full(v), e.full(row))
		}
	}
	t.eachRow(e, func(row vector, at operand.Mem) { e.VMOVUPS(e.full(row), at) }, t.scatter)
}

// eachRow moves the rows in group A with one of two functions, and advances to the next elements. The
// second function gets the chunks that belong in each half of the row.
func (t transpose) eachRow(e *emitter, whole func(vector, operand.Mem), chunks func(e *emitter, row vector, low, high []operand.Mem)) {
	lanes := e.bytes / t.lane
	if !t.whole && lanes > 4 {
		e.LEAQ(operand.Mem{Base: elementAt, Index: stride, Scale: 4}, fifthElement)
	}
	var elements []operand.Mem
	for _, base := range []reg.Register{elementAt, fifthElement} {
		elements = append(elements, operand.Mem{Base: base}, operand.Mem{Base: base, Index: stride, Scale: 1},
			operand.Mem{Base: base, Index: stride, Scale: 2}, operand.Mem{Base: base, Index: threeStrides, Scale: 1})
	}
	n := lanes / 2 / t.rows()
	for i := range t.rows() {
		if t.whole {
			whole(groupA+vector(i), e.nth(elementAt, i))
		} else {
			chunks(e, groupA+vector(i), elements[i*n:][:n], elements[lanes/2+i*n:][:n])
		}
	}
	e.LEAQ(operand.Mem{Base: elementAt, Index: stride, Scale: uint8(lanes)}, elementAt)
}

// position returns the place of the ith chunk in half a row, in units of a chunk.
func (t transpose) position(i int) operand.U8 { return operand.U8(i * max(1, t.lane/t.chunk)) }

func (t transpose) gather(e *emitter, row vector, low, high []operand.Mem) {
	if t.chunk == 16 {
		e.VMOVUPS(low[0], e.half(row))
		e.VINSERTF128(operand.U8(1), high[0], e.full(row), e.full(row))
		return
	}
	fill := func(half reg.Register, chunks []operand.Mem) {
		e.VXORPS(half, half, half)
		for i, from := range chunks {
			switch {
			case t.chunk == 1:
				e.VPINSRB(t.position(i), from, half, half)
			case t.chunk == 2:
				e.VPINSRW(t.position(i), from, half, half)
			case t.chunk == 4 && i == 0:
				e.VMOVD(from, half)
			case t.chunk == 4:
				e.VPINSRD(t.position(i), from, half, half)
			case i == 0:
				e.VMOVQ(from, half)
			default:
				e.VMOVHPS(from, half, half)
			}
		}
	}
	fill(e.half(row), low)
	fill(e.half(temp0), high)
	e.VINSERTF128(operand.U8(1), e.half(temp0), e.full(row), e.full(row))
}

func (t transpose) scatter(e *emitter, row vector, low, high []operand.Mem) {
	drain := func(half reg.Register, chunks []operand.Mem) {
		for i, to := range chunks {
			switch {
			case t.chunk == 1:
				e.VPEXTRB(t.position(i), half, to)
			case t.chunk == 2:
				e.VPEXTRW(t.position(i), half, to)
			case t.chunk == 4 && i == 0:
				e.VMOVD(half, to)
			case t.chunk == 4:
				e.VPEXTRD(t.position(i), half, to)
			case t.chunk == 8 && i == 0:
				e.VMOVQ(half, to)
			case t.chunk == 8:
				e.VMOVHPS(half, to)
			default:
				e.VMOVUPS(half, to)
			}
		}
	}
	e.VEXTRACTF128(operand.U8(1), e.full(row), e.half(temp0))
	drain(e.half(row), low)
	drain(e.half(temp0), high)
}

// shuffle turns the rows in group A into columns, or the reverse, and returns the vectors that hold them.
func (t transpose) shuffle(e *emitter, toColumns bool) []vector {
	interleave := func(low, high instruction, a, b, to vector) {
		low(e.Context, e.full(b), e.full(a), e.full(to))
		high(e.Context, e.full(b), e.full(a), e.full(to+1))
	}
	switch {
	case t.rows() == 1:
		return []vector{groupA}
	case t.rows() == 4:
		interleave((*ctx).VUNPCKLPS, (*ctx).VUNPCKHPS, groupA, groupA+1, groupB)
		interleave((*ctx).VUNPCKLPS, (*ctx).VUNPCKHPS, groupA+2, groupA+3, groupB+2)
		interleave((*ctx).VUNPCKLPD, (*ctx).VUNPCKHPD, groupB, groupB+2, groupA)
		interleave((*ctx).VUNPCKLPD, (*ctx).VUNPCKHPD, groupB+1, groupB+3, groupA+2)
		return []vector{groupA, groupA + 1, groupA + 2, groupA + 3}
	case t.lane == 8:
		interleave((*ctx).VUNPCKLPD, (*ctx).VUNPCKHPD, groupA, groupA+1, groupB)
	case toColumns:
		const even, odd = operand.U8(0b10001000), operand.U8(0b11011101)
		e.VSHUFPS(even, e.full(groupA+1), e.full(groupA), e.full(groupB))
		e.VSHUFPS(odd, e.full(groupA+1), e.full(groupA), e.full(groupB+1))
	default:
		interleave((*ctx).VUNPCKLPS, (*ctx).VUNPCKHPS, groupA, groupA+1, groupB)
	}
	return []vector{groupB, groupB + 1}
}
