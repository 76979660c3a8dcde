package fold

import (
	"math/bits"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/simd"
)

// Pass says which part of a reduction a fold does. The zero Pass is a whole reduction, except
// that Avg needs Ranks.
type Pass struct {
	// FromPartial says that all sources hold partial results, of
	// Kernel.PartialSize bytes each, and not elements.
	FromPartial bool
	// ToPartial says that the destinations get partial results: there is no
	// final rounding, and no division for Avg.
	ToPartial bool
	// Ranks is Avg's divisor, at least 1 unless ToPartial is set.
	Ranks int
	// Bypass hints that the destinations will not be read soon. Non-temporal
	// stores are fenced before the fold returns.
	Bypass bool
}

// BypassFrom is the size from which a collective or a message writes its result past the cache, where it would only
// displace other data.
const BypassFrom = 8 << 20

const (
	cacheLine = 64
	// alignFrom is the size in bytes from which it pays to start the vector stores on a cache
	// line, and to fold the elements before that line in Go.
	alignFrom = 32 << 10
)

// Fold reduces count elements of each source and writes the result to every
// destination. There is at least one of each. A destination may be exactly a
// source with items of the same size, and otherwise overlaps no operand.
// Operands need only the alignment that Go gives their items.
//
// A fold of one source copies, widens or finishes it; logical operators still
// give 0 or 1. Fold neither keeps nor modifies the two slices, and does not
// allocate in steady state.
func (k *Kernel) Fold(p Pass, dsts, srcs []unsafe.Pointer, count int) {
	bytes := count * k.Type.Size
	if len(srcs) == 2 && len(dsts) == 1 && !p.Bypass && k.binaryTakes(dsts[0], bytes) {
		k.binary.Run(dsts[0], srcs[0], srcs[1], bytes)
		return
	}
	if len(srcs) != 2 || bytes >= simd.Granule || bytes == 0 || k.widen != nil {
		k.FoldAt(Active(), p, dsts, srcs, count)
		return
	}
	// This is the fast path for two sources that are shorter than a vector. It skips the set-up
	// of FoldAt, which would cost more than the arithmetic.
	k.combine(dsts[0], srcs[0], srcs[1], count)
	if k.divide != nil && !p.ToPartial {
		k.divide(dsts[0], count, p.Ranks)
	}
	for _, dst := range dsts[1:] {
		copy(view[byte](dst, bytes), view[byte](dsts[0], bytes))
	}
}

// FoldPair is a whole reduction of two sources of the given size in bytes, to one destination. It
// saves its caller the lists that [Kernel.Fold] takes.
func (k *Kernel) FoldPair(dst, x, y unsafe.Pointer, bytes int) {
	if k.binaryTakes(dst, bytes) {
		k.binary.Run(dst, x, y, bytes)
		return
	}
	k.Fold(Pass{Ranks: 2}, []unsafe.Pointer{dst}, []unsafe.Pointer{x, y}, bytes/k.Type.Size)
}

// binaryTakes reports whether the kernel's binary form can fold two sources into dst from start to
// end, which leaves nothing for FoldAt to set up.
func (k *Kernel) binaryTakes(dst unsafe.Pointer, bytes int) bool {
	return k.binary != 0 && isActive(AVX2) && bytes%simd.Granule == 0 && (bytes < alignFrom || toCacheLine(dst) == 0)
}

// FoldAt is like Fold, but uses the given level, one of [Levels], in place of the active one.
func (k *Kernel) FoldAt(level Level, p Pass, dsts, srcs []unsafe.Pointer, count int) {
	if count == 0 {
		return
	}
	v := &vectors{dsts, srcs}
	var c call
	c.k, c.pass, c.level = k, p, level
	c.dstSize, c.srcSize = k.Widths(p)
	if level == None || count*k.Type.Size < simd.Granule || k.routines.of(true, true) == 0 {
		c.inTiles(v, 0, count, false)
		return
	}

	// Sizes are powers of two here. Assembly takes [lo, hi), and Go the ends.
	lo := 0
	if p.Bypass || count*c.dstSize >= alignFrom {
		lo = min(count, quotient(toCacheLine(dsts[0]), c.dstSize))
	}
	hi := lo + (count-lo)&^(quotient(simd.Granule, k.Type.Size)-1)
	if lo > 0 {
		c.inTiles(v, 0, lo, false)
	}
	if r := k.routines.of(p.FromPartial, p.ToPartial); r != 0 && len(srcs) <= simd.MaxSources {
		var job simd.Job
		job.Dsts, job.Srcs, job.Ranks, job.Factor, job.Bypass = dsts, srcs, k.Divisor(p), k.Factor, p.Bypass
		job.DstOffset, job.SrcOffset = lo*c.dstSize, lo*c.srcSize
		job.Run(level, r, (hi-lo)*c.srcSize)
	} else if lo < hi {
		c.inTiles(v, lo, hi, true)
	}
	if hi < count {
		c.inTiles(v, hi, count, false)
	}
}

// toCacheLine returns the distance from p up to the start of a cache line.
func toCacheLine(p unsafe.Pointer) int { return int(-uintptr(p) % cacheLine) }

func quotient(n, powerOfTwo int) int { return n >> bits.TrailingZeros(uint(powerOfTwo)) }
