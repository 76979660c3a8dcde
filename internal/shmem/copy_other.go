//go:build !amd64

package shmem

import "unsafe"

// Copy copies src into memory that a neighbour has read, and will read again.
func Copy(dst, src []byte) int { return copy(dst, src) }

// Refill copies src into memory that this rank has just read from a neighbour.
func Refill(dst, src []byte) int { return copy(dst, src) }

// CopyOut copies what a neighbour has written.
func CopyOut(dst, src []byte, _ bool) { copy(dst, src) }

// Exchange copies block to dst, and src to block. The three have one length.
func Exchange(dst, block, src []byte, _ bool) { exchangeInSteps(dst, block, src) }

func prefetchToWrite(unsafe.Pointer) {}
