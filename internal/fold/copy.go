package fold

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/simd"
)

// copyPiece bounds one call of the runtime's copy, which cannot be preempted.
const copyPiece = 256 << 10

// copyRoutine copies when it is given one source.
var copyRoutine = simd.Find("BitOrU8")

// Copy copies bytes from src to dst, which do not overlap, in pieces between
// which the goroutine can be preempted. With bypass it uses non-temporal
// stores, if the active level has them, and fences them before it returns.
func Copy(dst, src unsafe.Pointer, bytes int, bypass bool) {
	if !bypass && bytes <= copyPiece {
		copy(view[byte](dst, bytes), view[byte](src, bytes))
		return
	}
	copyAt(Active(), dst, src, bytes, bypass)
}

func copyAt(level Level, dst, src unsafe.Pointer, bytes int, bypass bool) {
	to, from := view[byte](dst, bytes), view[byte](src, bytes)
	if head := toCacheLine(dst); bypass && level != None && bytes >= head+cacheLine {
		lines := (bytes - head) &^ (cacheLine - 1)
		copy(to[:head], from)
		job := simd.Job{Dsts: []unsafe.Pointer{dst}, Srcs: []unsafe.Pointer{src}, DstOffset: head, SrcOffset: head, Bypass: true}
		job.Run(level, copyRoutine, lines)
		to, from = to[head+lines:], from[head+lines:]
	}
	for len(to) > copyPiece {
		copyPreemptibly(to[:copyPiece], from)
		to, from = to[copyPiece:], from[copyPiece:]
	}
	copy(to, from)
}

// copyPreemptibly is not inlined, so that its stack check lets the scheduler preempt a long copy.
//
//go:noinline
func copyPreemptibly(to, from []byte) { copy(to, from) }
