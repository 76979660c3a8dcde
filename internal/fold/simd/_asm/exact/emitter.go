package main

import (
	"go/types"
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// stepTerms is that of package exact.
const stepTerms = 16

// An emitter writes one routine. It takes registers in order, and so keeps to the sixteen vector registers
// that VZEROUPPER cleans.
type emitter struct {
	*build.Context
	level
	job       reg.Register
	term      reg.Register // the index of the first term of a step
	vectors   int          // that have been taken
	magnitude vector       // all bits but the sign
	temp      vector
}

type vector int

func (v vector) sized(bytes int) reg.Register {
	spec := map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}[bytes]
	return reg.Vector.Lookup(reg.Index(v), spec)
}

func emit(ctx *build.Context, l level, name string, body func(*emitter)) {
	e := &emitter{Context: ctx, level: l}
	e.Function(l.name + name)
	e.Attributes(attr.NOSPLIT)
	job := types.NewNamed(types.NewTypeName(0, nil, "job", nil), types.NewStruct(nil, nil), nil)
	params := types.NewTuple(types.NewParam(0, nil, "j", types.NewPointer(job)))
	e.Signature(gotypes.NewSignature(nil, types.NewSignatureType(nil, nil, nil, params, nil, false)))
	e.job, e.term = e.Load(e.Param("j"), e.GP64()), e.GP64()
	e.temp, e.magnitude = e.vector(), e.constant(math.MaxInt64)
	body(e)
	e.VZEROUPPER()
	e.RET()
}

func (e *emitter) full(v vector) reg.Register { return v.sized(e.bytes) }

func (e *emitter) vector() vector {
	if e.vectors == 15 { // Go keeps zero in the last
		panic("out of vector registers")
	}
	e.vectors++
	return vector(e.vectors - 1)
}

func (e *emitter) zero() vector {
	v := e.vector()
	e.VPXOR(v.sized(16), v.sized(16), v.sized(16))
	return v
}

func (e *emitter) constant(bits uint64) vector {
	v, word := e.vector(), e.GP64()
	e.MOVQ(operand.U64(bits), word)
	e.VMOVQ(word, v.sized(16))
	e.VPBROADCASTQ(v.sized(16), e.full(v))
	return v
}

// field returns a word of a field of the job.
func (e *emitter) field(name string, word int) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: "job_" + name}, Disp: 8 * word, Base: e.job}
}

// word loads such a word.
func (e *emitter) word(name string, word int) reg.Register {
	p := e.GP64()
	e.MOVQ(e.field(name, word), p)
	return p
}

// at returns the place of a term of the step, in an array with elements of this width.
func (e *emitter) at(array reg.Register, width, term int) operand.Mem {
	return operand.Mem{Base: array, Index: e.term, Scale: uint8(width), Disp: term * width}
}

// loop calls body with the first term of each vector of a step, and repeats the step for the whole block.
func (e *emitter) loop(body func(term int)) {
	end := e.word("terms", 0)
	e.XORQ(e.term, e.term)
	e.Label("step")
	for term := 0; term < stepTerms; term += e.bytes / 8 {
		body(term)
	}
	e.ADDQ(operand.U8(stepTerms), e.term)
	e.CMPQ(e.term, end)
	e.JB(operand.LabelRef("step"))
}

// raise makes a bound cover some values. It compares the halves of a float64 separately, which is quick and
// gets the exponent right. It leaves the magnitudes in temp.
func (e *emitter) raise(bound vector, values operand.Op) {
	e.VANDPD(values, e.full(e.magnitude), e.full(e.temp))
	e.VPMAXUD(e.full(e.temp), e.full(bound), e.full(bound))
}

// store combines the 64-bit lanes of v, and stores the result.
func (e *emitter) store(v vector, combine func(...operand.Op), to operand.Mem) {
	if e.level == avx512 {
		e.VEXTRACTI64X4(operand.U8(1), v.sized(64), e.temp.sized(32))
		combine(e.temp.sized(32), v.sized(32), v.sized(32))
	}
	low, temp := v.sized(16), e.temp.sized(16)
	e.VEXTRACTI128(operand.U8(1), v.sized(32), temp)
	combine(temp, low, low)
	e.VPUNPCKHQDQ(low, low, temp)
	combine(temp, low, low)
	e.VMOVQ(low, to)
}
