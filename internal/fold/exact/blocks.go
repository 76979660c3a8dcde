package exact

import (
	"math"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/simd"
)

//go:generate go run -C ../simd/_asm ./exact

// A block of terms is added in two steps, which portable.go defines and which have vector code.
//
// The routine load turns the terms into float64s without error, and finds the largest. A product of float64s
// becomes two of them: the rounded product, and its error.
//
// The routine split adds 1.5 × 2^(u+52) to each value, for a u at which no value exceeds 2^(u+51). That rounds
// the value to a multiple of 2^u, and leaves the multiple in the low bits, which are summed as integers. It
// does the same to the error of that rounding, with u-52, and stores what remains. A value of at least 2^-50
// times the largest has no remainder, and further passes take any that there are.
const (
	// stepTerms is the unit in which the routines work.
	stepTerms = 16
	// blockTerms keeps a block in the first-level cache, and its integer sums below 2^63. It also bounds the
	// time in assembly, which cannot be preempted.
	blockTerms = 512
	// minBlockTerms is the length from which blocks are faster.
	minBlockTerms = 3 * stepTerms
	// skippedTerms is how many terms are added one at a time after a block that could not be split to its end,
	// since they are likely to be similar.
	skippedTerms = 15 * blockTerms
	// maxField is the largest exponent field of a value whose split cannot overflow.
	maxField = notFinite - 4
	// minField is the smallest exponent field at which a block is split. Below it, many remainders would be
	// subnormal, and Intel's CPUs take over a hundred cycles for each such result.
	minField = 2 * fractionBits

	cacheLine = 64
)

// maxPasses returns how often a block is split before its remainders are added one at a time. That many passes
// take about as long as adding it so.
func maxPasses(level simd.Level) int {
	if level == simd.None {
		return 2
	}
	return 8
}

// A job holds the operands and results of a routine. The assembly reads it through go_asm.h.
//
// A bound is a float64's bits. It has the exponent field of the largest of some values, and is 0 only if all
// of them are zero.
type job struct {
	terms int // a whole number of steps, and not 0

	// load reads x and y, and writes values and errors. Terms that are Float64s are not copied.
	x, y, values, errors    unsafe.Pointer
	valuesBound, errorBound uint64
	underflow               uint64 // not 0 if a product is so small that its error may not be a float64

	// split reads x, and writes the remainders to values and their bound to valuesBound.
	offsets [2]float64 // 1.5 × 2^(u+52) for each of the two units
	sums    [2]uint64  // of the bits of the results of adding those, modulo 2^64
	ahead   [2]uintptr // it prefetches 4 bytes a term from each, so that memory is read while it computes
}

// addBlocks is add for enough terms to make blocks.
func (s *Sum) addBlocks(level simd.Level, t Terms, x, y unsafe.Pointer, n int) (e effort) {
	var memory [2*blockTerms + cacheLine/8]float64
	values := unsafe.Add(unsafe.Pointer(&memory), -uintptr(unsafe.Pointer(&memory))%cacheLine)
	errors := unsafe.Add(values, 8*blockTerms)
	if t.Operands() == 1 {
		y = x
	}
	width, first := t.Width(), 0
	for n-first >= stepTerms {
		count := min(n-first, blockTerms) / stepTerms * stepTerms
		j := job{terms: count, x: unsafe.Add(x, first*width), y: unsafe.Add(y, first*width), values: values, errors: errors}
		load(level, t, &j)
		singly := count // how many terms from first on are added one at a time
		if s.canSplit(&j) {
			before := e.singly
			s.addLoaded(level, t, &j, &e)
			first, singly = first+count, 0
			if e.singly > before {
				singly = min(skippedTerms, n-first)
			}
		}
		s.addSingly(t, x, y, first, first+singly)
		first, e.singly = first+singly, e.singly+singly
	}
	s.addSingly(t, x, y, first, n)
	e.singly += n - first
	return e
}

// canSplit reports whether addLoaded can take a block. One of zeros matters only for its signs, and only until
// some term is positive.
func (s *Sum) canSplit(j *job) bool {
	return j.underflow == 0 && exponentField(j.valuesBound) <= maxField && (j.valuesBound != 0 || !s.positives.isZero())
}

// addLoaded adds the results of load, and prefetches the next block.
func (s *Sum) addLoaded(level simd.Level, t Terms, j *job, e *effort) {
	s.count(j.terms, true)
	size, half := uintptr(j.terms*t.Width()), uintptr(4*j.terms)
	j.ahead = [2]uintptr{uintptr(j.x) + size, uintptr(j.y) + size}
	if t == Float64s {
		j.ahead[1] += half
	} else {
		j.x = j.values
	}
	s.addValues(level, j, e)
	if t == Float64Products {
		j.x, j.valuesBound = j.errors, j.errorBound
		j.ahead = [2]uintptr{j.ahead[0] + half, j.ahead[1] + half}
		s.addValues(level, j, e)
	}
}

// addValues adds the float64s at j.x, whose bound is j.valuesBound.
func (s *Sum) addValues(level simd.Level, j *job, e *effort) {
	for pass := 0; j.valuesBound != 0; pass++ {
		if pass == maxPasses(level) || exponentField(j.valuesBound) < minField {
			addEach(s, elements[float64](j.x, 0, j.terms))
			e.singly += j.terms
			return
		}
		field := exponentField(j.valuesBound) + 2
		fields := [2]int{field, field - fractionBits} // the exponent fields of the offsets
		for i, f := range fields {
			j.offsets[i] = math.Float64frombits(uint64(f)<<fractionBits | 1<<(fractionBits-1))
		}
		split(level, j)
		for i, f := range fields {
			s.addDigits(align(int64(j.sums[i]-uint64(j.terms)*math.Float64bits(j.offsets[i])), f-1+minExponent))
		}
		j.x = j.values
		e.passes++
	}
}
