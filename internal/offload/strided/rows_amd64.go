package strided

import "unsafe"

// The routines take at least one row. They cannot be preempted, so each call copies at most this many bytes.
const maxPerCall = 256 << 10

// copyRowsFast copies rows for which there is assembly, and reports whether it has. Each short row misses the cache and often the
// TLB, and the processor's own prefetcher does not follow such strides.
func copyRowsFast(dst, src unsafe.Pointer, row int, a Axis, bypass bool) bool {
	bypass = bypass && row > 8 && row%8 == 0 && row <= maxPerCall
	if !bypass && row != 4 && row != 8 {
		return false
	}
	for done, step := 0, maxPerCall/row; done < a.Count; done += step {
		to, from, count := unsafe.Add(dst, done*a.Dst), unsafe.Add(src, done*a.Src), min(step, a.Count-done)
		switch {
		case bypass:
			bypassRows(to, from, count, a.Dst, a.Src, row)
		case row == 4:
			copyRows4(to, from, count, a.Dst, a.Src)
		default:
			copyRows8(to, from, count, a.Dst, a.Src)
		}
	}
	return true
}

//go:noescape
func copyRows4(dst, src unsafe.Pointer, count, dstStride, srcStride int)

//go:noescape
func copyRows8(dst, src unsafe.Pointer, count, dstStride, srcStride int)

// bypassRows copies rows of whole words with non-temporal stores.
//
//go:noescape
func bypassRows(dst, src unsafe.Pointer, count, dstStride, srcStride, row int)

// fenceBypassed orders those stores before later ones.
func fenceBypassed()
