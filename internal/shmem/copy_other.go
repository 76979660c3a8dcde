//go:build !amd64

package shmem

// Copy copies src into memory that a neighbour has read, and will read again.
func Copy(dst, src []byte) int { return copy(dst, src) }
