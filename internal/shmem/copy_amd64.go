package shmem

import "golang.org/x/sys/cpu"

// stringFrom is the size from which the string instruction is worth starting.
const stringFrom = 2048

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

//go:noescape
func moveString(dst, src *byte, n int)
