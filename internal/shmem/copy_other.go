//go:build !amd64

package shmem

import "unsafe"

// Copy copies src into memory that a neighbour has read, and will read again.
func Copy(dst, src []byte) int { return copy(dst, src) }

// Refill copies src into memory whose lines are in this core's cache.
func Refill(dst, src []byte) int { return copy(dst, src) }

// CopyOut copies to or from shared memory.
func CopyOut(dst, src []byte, _ bool) { copy(dst, src) }

// Exchange copies block to dst, and src to block. The three have one length.
func Exchange(dst, block, src []byte, _ bool) { exchangeInSteps(dst, block, src) }

// PrefetchToWrite does nothing here.
func PrefetchToWrite(unsafe.Pointer) {}
