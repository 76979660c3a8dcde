// Package simd holds the generated AVX2 and AVX-512 folds, and finds out which
// of them the CPU runs.
//
// A routine reads up to [MaxSources] sources, combines them in registers in the
// order of package fold, and stores the result to any number of destinations.
// Most AVX2 routines also have a [Binary] form, for two sources and one destination.
// The caller owns all operands. Distinct jobs may run concurrently.
package simd

//go:generate go run -C _asm .

import (
	"math/bits"
	"slices"
	"unsafe"
)

const (
	// MaxSources is the most sources that a routine takes.
	MaxSources = 8
	// Granule is the unit in which routines work: this many bytes of each source
	// or of each destination, whichever has the narrower lanes.
	Granule = 32
	// pieceBytes bounds the bytes, of all operands together, that one call of
	// assembly moves. Assembly cannot be preempted.
	pieceBytes = 1 << 20
	// minPiece is a whole number of the widest loop's steps.
	minPiece = 1 << 10
)

// Routine is one operator on one type of lane, at every level. Zero is none.
type Routine uint8

// Find returns the routine with a name such as "MinI16" or "SumF16ToF32", or zero.
func Find(name string) Routine { return Routine(slices.Index(routineNames, name) + 1) }

// Job holds the operands of a routine. The assembly reads it through go_asm.h.
type Job struct {
	Dsts, Srcs           []unsafe.Pointer // at least one of each
	DstOffset, SrcOffset int              // bytes into each operand; Run may advance them
	Ranks                int              // Avg's divisor, or 0 if it multiplies
	Factor               float64          // what it then multiplies by
	Bypass               bool             // store non-temporally where a destination is aligned

	srcEnd int // a routine takes as many steps as fit below this offset
}

// Run folds the next srcBytes of each source, a whole number of granules, at a
// level above None that the CPU runs.
func (j *Job) Run(level Level, r Routine, srcBytes int) {
	if len(j.Dsts) == 1 && len(j.Srcs) == 2 && !j.Bypass && level == AVX2 && r.Binary() != 0 {
		r.Binary().Run(unsafe.Add(j.Dsts[0], j.DstOffset), unsafe.Add(j.Srcs[0], j.SrcOffset), unsafe.Add(j.Srcs[1], j.SrcOffset), srcBytes)
		return
	}
	piece := max(minPiece, pieceBytes>>bits.Len(uint(len(j.Dsts)+len(j.Srcs))))
	for end := j.SrcOffset + srcBytes; j.SrcOffset < end; {
		j.srcEnd = min(end, j.SrcOffset+piece)
		if level == AVX512 {
			runAVX512(r, j)
		}
		// Only the AVX2 routines go down to a single granule.
		if j.SrcOffset < j.srcEnd {
			runAVX2(r, j)
		}
		if j.SrcOffset != j.srcEnd {
			panic("simd: a job is not a whole number of granules")
		}
	}
}
