package main

import (
	"fmt"
	"go/token"
	"go/types"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The general registers of a routine.
var (
	job        = reg.RDI
	srcOffset  = reg.RAX
	dstOffset  = reg.RDX
	lastOffset = reg.R11 // the largest srcOffset at which a step still fits
	srcs       = reg.RSI
	srcCount   = reg.RCX
	src0, src1 = reg.R8, reg.R9
	dsts       = reg.R15
	dst0       = reg.R10
	dstsLeft   = reg.R12
	scattering = reg.R13 // zero for ordinary stores to one destination
	storeMask  = reg.R14 // an address with none of these bits gets non-temporal stores
	scratch    = reg.RBX
)

// field addresses a field of the simd.Job, and length the length of a slice in it.
func field(name string) operand.Mem { return member("Job_"+name, job) }

func length(name string) operand.Mem { return field(name).Offset(8) }

// An emitter writes one routine.
type emitter struct {
	*build.Context
	level
	routine
	unroll int // vectors in a step of the loop being written; 0 outside loops
}

func (e *emitter) ref(name string) operand.LabelRef {
	if e.unroll == 0 {
		return operand.LabelRef(name)
	}
	return operand.LabelRef(fmt.Sprint(name, "_x", e.unroll))
}

func (e *emitter) label(name string) { e.Label(string(e.ref(name))) }

func (e *emitter) align(bytes uint8) {
	e.Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []operand.Op{operand.U8(bytes)}})
}

// broadcast fills the lanes of v, which have the given size, with value.
func (e *emitter) broadcast(value uint64, size int, v vector) {
	for ; size < 8; size *= 2 {
		value |= value << (8 * size)
	}
	e.MOVQ(operand.U64(value), scratch)
	e.VMOVQ(scratch, v.sized(16))
	e.VPBROADCASTQ(v.sized(16), e.full(v))
}

// declare starts a function whose one parameter, j, points to a struct of the named type.
func (e *emitter) declare(symbol, structName string) {
	named := types.NewNamed(types.NewTypeName(token.NoPos, nil, structName, nil), types.NewStruct(nil, nil), nil)
	params := types.NewTuple(types.NewParam(token.NoPos, nil, "j", types.NewPointer(named)))
	e.Function(symbol)
	e.Attributes(attr.NOSPLIT)
	e.Signature(gotypes.NewSignature(nil, types.NewSignatureType(nil, nil, nil, params, nil, false)))
}

func (e *emitter) function() {
	e.declare(e.symbol(e.routine), "Job")
	e.enter()
	for _, e.unroll = range e.loops() {
		e.loop()
	}
	e.unroll = 0
	e.leave()
}

// loops returns the vectors in a step of each loop. AVX2 ends with a step of one
// granule, and takes over whatever AVX-512 leaves.
func (e *emitter) loops() []int {
	widest := 4
	if e.cold {
		widest = 2
	}
	switch {
	case e.src.widen != nil || e.dst.narrow != nil:
		return []int{2}
	case e.level == avx2:
		return []int{widest, 1}
	default:
		return []int{widest}
	}
}

func (e *emitter) enter() {
	e.Load(e.Param("j"), job)
	e.MOVQ(field("SrcOffset"), srcOffset)
	e.MOVQ(field("DstOffset"), dstOffset)
	e.MOVQ(field("Srcs"), srcs)
	e.MOVQ(length("Srcs"), srcCount)
	e.MOVQ(operand.Mem{Base: srcs}, src0)
	e.CMPQ(srcCount, operand.U8(2))
	e.JB(e.ref("sourced"))
	e.MOVQ(operand.Mem{Base: srcs, Disp: 8}, src1)
	e.label("sourced")
	e.MOVQ(field("Dsts"), dsts)
	e.MOVQ(operand.Mem{Base: dsts}, dst0)

	// With Bypass, which is 0 or 1, the mask is the alignment less one; without, all ones.
	e.MOVBQZX(field("Bypass"), scattering)
	e.LEAQ(operand.Mem{Base: scattering, Disp: -1}, storeMask)
	e.ORQ(operand.U8(e.dst.stride(e.level)-1), storeMask)
	e.ADDQ(length("Dsts"), scattering)
	e.DECQ(scattering)

	for _, setUp := range []func(*emitter){e.setUp, e.src.setUpWiden, e.dst.setUpNarrow} {
		if setUp != nil {
			setUp(e)
		}
	}
}

func (e *emitter) leave() {
	e.MOVQ(srcOffset, field("SrcOffset"))
	e.MOVQ(dstOffset, field("DstOffset"))
	e.VZEROUPPER()
	e.CMPB(field("Bypass"), operand.U8(0))
	e.JE(e.ref("return"))
	e.SFENCE()
	e.label("return")
	e.RET()
}

// loop writes one loop for any number of sources and destinations. Its branches
// go the same way in every step, and two sources into one destination take none.
func (e *emitter) loop() {
	srcStep := operand.U32(e.unroll * e.src.stride(e.level))
	dstStep := operand.U32(e.unroll * e.dst.stride(e.level))
	e.MOVQ(field("srcEnd"), lastOffset)
	e.SUBQ(srcStep, lastOffset)
	e.JMP(e.ref("test"))

	e.label("more")
	e.moreSources()
	e.label("scatter")
	e.scatter()

	e.align(32)
	e.label("step")
	e.pair(0, groupA, "finish")
	e.JA(e.ref("more"))
	e.label("finish")
	e.finishResult()
	e.TESTQ(scattering, scattering)
	e.JNZ(e.ref("scatter"))
	e.store(operand.Mem{Base: dst0, Index: dstOffset, Scale: 1}, false)
	e.label("next")
	e.ADDQ(srcStep, srcOffset)
	e.ADDQ(dstStep, dstOffset)
	e.label("test")
	e.CMPQ(srcOffset, lastOffset)
	e.JLE(e.ref("step"))
}

func (e *emitter) finishResult() {
	var result []reg.Register
	for i := range vector(e.unroll) {
		result = append(result, e.full(groupA+i))
	}
	if e.finish != nil {
		e.finish(e, result)
	}
	if e.dst.narrow != nil {
		for i := range vector(e.unroll) {
			e.dst.narrow(e, groupA+i)
		}
	}
}

// scatter stores the result to each destination, non-temporally where it may.
func (e *emitter) scatter() {
	e.MOVQ(length("Dsts"), dstsLeft)
	e.label("each")
	e.MOVQ(operand.Mem{Base: dsts, Index: dstsLeft, Scale: 8, Disp: -8}, scratch)
	e.ADDQ(dstOffset, scratch)
	e.TESTQ(storeMask, scratch)
	e.JZ(e.ref("bypass"))
	for _, bypass := range []bool{false, true} {
		if bypass {
			e.label("bypass")
		}
		e.store(operand.Mem{Base: scratch}, bypass)
		e.DECQ(dstsLeft)
		e.JNZ(e.ref("each"))
		e.JMP(e.ref("next"))
	}
}

func (e *emitter) store(to operand.Mem, bypass bool) {
	stride := e.dst.stride(e.level)
	for i := range e.unroll {
		from := (groupA + vector(i)).sized(stride)
		if bypass {
			e.VMOVNTPS(from, to.Offset(i*stride))
		} else {
			e.VMOVUPS(from, to.Offset(i*stride))
		}
	}
}
