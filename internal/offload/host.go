package offload

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

// bypassFrom is the size from which the engine's folds, and its copies on one thread, write their
// result with non-temporal stores: it would not stay in the cache anyway. Copies on several
// threads always do so. Collectives on a board have a threshold of their own.
const bypassFrom = 16 << 20

func worthParallel(bytes int) bool { return bytes >= costmodel.ParallelFrom && threads() > 1 }

func hostCopy(dst, src unsafe.Pointer, size int) {
	if !worthParallel(size) {
		fold.Copy(dst, src, size, size >= bypassFrom)
		return
	}
	parallelFor(size, chunkSize, func(lo, n int) { fold.Copy(unsafe.Add(dst, lo), unsafe.Add(src, lo), n, true) })
}

// hostFold folds on the host. It spreads a large fold over several threads, unless the operator
// is a user's function.
func hostFold(k *fold.Kernel, pass fold.Pass, dsts, srcs []unsafe.Pointer, count int) {
	dstWidth, srcWidth := k.Widths(pass)
	pass.Bypass = count*dstWidth >= bypassFrom
	if k.Code == fold.User || !worthParallel(count*srcWidth) {
		k.Fold(pass, dsts, srcs, count)
		return
	}
	shared := pass
	parallelFor(count, max(chunkSize/srcWidth, 1), func(lo, n int) {
		k.Fold(shared, advance(dsts, lo*dstWidth), advance(srcs, lo*srcWidth), n)
	})
}

func advance(pointers []unsafe.Pointer, bytes int) []unsafe.Pointer {
	moved := make([]unsafe.Pointer, len(pointers))
	for i, p := range pointers {
		moved[i] = unsafe.Add(p, bytes)
	}
	return moved
}
