package shmem

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// stringFrom is the size from which the string instruction is worth starting.
const stringFrom = 768

// Copy copies src into memory that a neighbour has read, and will read again. The two do
// not overlap, and src is short enough not to hold up a garbage collection.
//
// Vector stores fetch each line from the neighbour's cache before they overwrite it, and
// the string instruction does not. Between distant cores that is over twice as fast.
func Copy(dst, src []byte) int {
	n := min(len(dst), len(src))
	if n < stringFrom || !cpu.X86.HasERMS {
		return copy(dst, src)
	}
	moveString(&dst[0], &src[0], n)
	return n
}

const (
	// vectorFrom is the size from which the vector loops are faster than Go's copy.
	vectorFrom = 2048
	// vectorStep is how many bytes they move in a turn.
	vectorStep = 128
)

// Refill is Copy for memory whose lines are in this core's cache, such as what this rank has just read from a neighbour.
// There vector stores are faster than the string instruction.
func Refill(dst, src []byte) int {
	n := min(len(dst), len(src))
	if n < vectorFrom || !cpu.X86.HasAVX {
		return copy(dst, src)
	}
	whole := n &^ (vectorStep - 1)
	moveVectors(&dst[0], &src[0], whole)
	return whole + copy(dst[whole:], src[whole:])
}

// toCacheLine returns how many bytes of b lie before a cache line begins. Non-temporal stores start there.
func toCacheLine(b []byte) int { return int(-uintptr(unsafe.Pointer(&b[0])) & 63) }

// CopyOut copies to or from shared memory, and src is short enough not to hold up a garbage collection. With
// bypass, dst is written past the cache.
func CopyOut(dst, src []byte, bypass bool) {
	n := min(len(dst), len(src))
	if !bypass || n < vectorFrom || !cpu.X86.HasAVX {
		copy(dst, src)
		return
	}
	from := copy(dst[:toCacheLine(dst)], src)
	whole := (n - from) &^ (vectorStep - 1)
	moveVectorsBypassing(&dst[from], &src[from], whole)
	copy(dst[from+whole:], src[from+whole:])
}

// Exchange copies block to dst, and src to block, in one pass. The three have one length and do not overlap,
// and are short enough not to hold up a garbage collection. With bypass, dst is written past the cache.
func Exchange(dst, block, src []byte, bypass bool) {
	if len(block) < vectorFrom || !cpu.X86.HasAVX {
		exchangeInSteps(dst, block, src)
		return
	}
	from := 0
	if bypass {
		from = toCacheLine(dst)
		exchangeInSteps(dst[:from], block[:from], src[:from])
	}
	whole := (len(block) - from) &^ (vectorStep - 1)
	if bypass {
		exchangeVectorsBypassing(&dst[from], &block[from], &src[from], whole)
	} else {
		exchangeVectors(&dst[from], &block[from], &src[from], whole)
	}
	to := from + whole
	exchangeInSteps(dst[to:], block[to:], src[to:])
}

//go:noescape
func moveString(dst, src *byte, n int)

// For these four, n is a positive multiple of vectorStep.

//go:noescape
func moveVectors(dst, src *byte, n int)

//go:noescape
func moveVectorsBypassing(dst, src *byte, n int)

//go:noescape
func exchangeVectors(dst, block, src *byte, n int)

//go:noescape
func exchangeVectorsBypassing(dst, block, src *byte, n int)

// PrefetchToWrite asks for the pair of cache lines at p, for a store that will follow.
//
//go:noescape
func PrefetchToWrite(p unsafe.Pointer)
