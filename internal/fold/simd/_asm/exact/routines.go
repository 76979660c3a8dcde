package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// Predicates of VCMPPD.
const (
	notEqual = operand.U8(0x04)
	lessThan = operand.U8(0x11)
)

// minSafeProduct is that of package exact.
const minSafeProduct = 0x1p-968

func (e *emitter) loadFloat64s() {
	x, bound := e.word("x", 0), e.zero()
	e.loop(func(term int) { e.raise(bound, e.at(x, 8, term)) })
	e.store(bound, e.VPMAXUD, e.field("valuesBound", 0))
}

func (e *emitter) loadFloat32s() {
	x, values := e.word("x", 0), e.word("values", 0)
	v, bound := e.full(e.vector()), e.zero()
	e.loop(func(term int) {
		e.VCVTPS2PD(e.at(x, 4, term), v)
		e.VMOVUPD(v, e.at(values, 8, term))
		e.raise(bound, v)
	})
	e.store(bound, e.VPMAXUD, e.field("valuesBound", 0))
}

// loadFloat32Products relies on every such product being a float64.
func (e *emitter) loadFloat32Products() {
	x, y, values := e.word("x", 0), e.word("y", 0), e.word("values", 0)
	a, b, bound := e.full(e.vector()), e.full(e.vector()), e.zero()
	e.loop(func(term int) {
		e.VCVTPS2PD(e.at(x, 4, term), a)
		e.VCVTPS2PD(e.at(y, 4, term), b)
		e.VMULPD(b, a, a)
		e.VMOVUPD(a, e.at(values, 8, term))
		e.raise(bound, a)
	})
	e.store(bound, e.VPMAXUD, e.field("valuesBound", 0))
}

func (e *emitter) loadFloat64Products() {
	x, y, values, errors := e.word("x", 0), e.word("y", 0), e.word("values", 0), e.word("errors", 0)
	a, b, product, temp := e.full(e.vector()), e.full(e.vector()), e.full(e.vector()), e.full(e.temp)
	valuesBound, errorBound, underflow := e.zero(), e.zero(), e.zero()
	safe, zero := e.full(e.constant(math.Float64bits(minSafeProduct))), e.full(e.zero())
	nonzero, mask := e.full(e.vector()), e.K()
	e.loop(func(term int) {
		e.VMOVUPD(e.at(x, 8, term), a)
		e.VMOVUPD(e.at(y, 8, term), b)
		e.VMULPD(b, a, product)
		e.VMOVUPD(product, e.at(values, 8, term))
		e.raise(valuesBound, product)

		// A small product is exact if a factor is zero.
		if e.level == avx512 {
			e.VCMPPD(lessThan, safe, temp, mask)
			e.VCMPPD(notEqual, zero, a, mask, mask)
			e.VCMPPD(notEqual, zero, b, mask, mask)
			e.VMOVAPD(safe, mask, e.full(underflow))
		} else {
			e.VCMPPD(lessThan, safe, temp, temp)
			for _, factor := range []operand.Op{a, b} {
				e.VCMPPD(notEqual, zero, factor, nonzero)
				e.VANDPD(nonzero, temp, temp)
			}
			e.VORPD(temp, e.full(underflow), e.full(underflow))
		}

		e.VFMSUB231PD(b, a, product)
		e.VMOVUPD(product, e.at(errors, 8, term))
		e.raise(errorBound, product)
	})
	e.store(valuesBound, e.VPMAXUD, e.field("valuesBound", 0))
	e.store(errorBound, e.VPMAXUD, e.field("errorBound", 0))
	e.store(underflow, e.VPMAXUD, e.field("underflow", 0))
}

func (e *emitter) split() {
	x, values := e.word("x", 0), e.word("values", 0)
	v, rounded, bound := e.full(e.vector()), e.full(e.vector()), e.zero()
	offsets, sums := [2]vector{e.vector(), e.vector()}, [2]vector{e.zero(), e.zero()}
	var ahead [2]operand.Mem
	for i, offset := range offsets {
		e.VBROADCASTSD(e.field("offsets", i), e.full(offset))
		ahead[i] = e.at(e.word("ahead", i), 4, 0)
	}
	e.loop(func(term int) {
		if term == 0 {
			e.PREFETCHT0(ahead[0])
			e.PREFETCHT0(ahead[1])
		}
		e.VMOVUPD(e.at(x, 8, term), v)
		for i, offset := range offsets {
			e.VADDPD(e.full(offset), v, rounded)
			e.VPADDQ(rounded, e.full(sums[i]), e.full(sums[i]))
			e.VSUBPD(e.full(offset), rounded, rounded)
			e.VSUBPD(rounded, v, v)
		}
		e.VMOVUPD(v, e.at(values, 8, term))
		e.raise(bound, v)
	})
	for i, sum := range sums {
		e.store(sum, e.VPADDQ, e.field("sums", i))
	}
	e.store(bound, e.VPMAXUD, e.field("valuesBound", 0))
}
