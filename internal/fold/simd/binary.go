package simd

import "unsafe"

// binaryPiece is how much of each operand one call of a binary form takes.
const binaryPiece = pieceBytes / 4

// Binary is the form of a routine for two sources and ordinary stores to one destination. It needs no
// [Job], and has a faster loop. Only AVX2 has these forms. Zero is none.
type Binary uint8

// Binary returns the binary form of r, or zero.
func (r Routine) Binary() Binary { return binaryForms[r] }

// Run folds a whole number of granules of x and y into dst, which is exactly one of them or overlaps neither.
func (b Binary) Run(dst, x, y unsafe.Pointer, bytes int) {
	for at := 0; at < bytes; at += binaryPiece {
		runBinary(b, (*byte)(unsafe.Add(dst, at)), (*byte)(unsafe.Add(x, at)), (*byte)(unsafe.Add(y, at)), min(bytes-at, binaryPiece))
	}
}
