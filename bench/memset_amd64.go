package bench

import (
	"encoding/binary"

	"golang.org/x/sys/cpu"
)

// memset fills s with the same kinds of store as the C library's memset, which the peers use.
// Go's clear would not be comparable: it writes zeros, which some processors need not move
// between caches, and it bypasses the cache for large slices.
func memset(s []byte, b byte) {
	switch {
	case len(s) >= 8 && len(s) <= 16: // calling assembly would cost more than the stores
		word := uint64(b) * 0x0101010101010101
		binary.NativeEndian.PutUint64(s, word)
		binary.NativeEndian.PutUint64(s[len(s)-8:], word)
	case cpu.X86.HasAVX2:
		memsetAVX2(s, b)
	default:
		memsetByBlocks(s, b)
	}
}

//go:noescape
func memsetAVX2(s []byte, b byte)
