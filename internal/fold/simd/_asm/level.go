package main

import (
	"strings"

	"github.com/mmcloughlin/avo/reg"
)

// A level is an instruction set.
type level struct {
	name  string
	bytes int // in a vector
}

var (
	avx2   = level{"AVX2", 32}
	avx512 = level{"AVX512", 64}
	levels = []level{avx2, avx512}
)

func (l level) symbol(r routine) string { return strings.ToLower(l.name) + r.name() }

// A vector is the number of a vector register. AVX-512 keeps to the sixteen of
// AVX2, which are the ones that VZEROUPPER cleans.
type vector int

// Three groups of up to four vectors hold the subtrees in progress.
const (
	groupA vector = 0
	groupB vector = 4
	groupC vector = 8

	temp0    vector = 12
	temp1    vector = 13
	incoming vector = 14 // a source that cannot be used straight from memory
	constant vector = 15 // the operator's

	// Routines on 16- and 8-bit floats use half of each group, which leaves these free.
	e4m3Fields vector = 2
	e4m3Unit   vector = 3
	e4m3Carry  vector = 6
	e4m3Scale  vector = 7
	roundOne   vector = 10
	roundBias  vector = 11
)

// sized returns the low bytes of v.
func (v vector) sized(bytes int) reg.Register {
	spec := map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}[bytes]
	return reg.Vector.Lookup(reg.Index(v), spec)
}

func (l level) full(v vector) reg.Register { return v.sized(l.bytes) }
func (l level) half(v vector) reg.Register { return v.sized(l.bytes / 2) }
