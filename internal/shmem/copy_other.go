//go:build !amd64

package shmem

// Write copies src into memory that a neighbour has read, and will read again.
func Write(dst, src []byte) int { return copy(dst, src) }
