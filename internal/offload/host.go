package offload

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

// bypassFrom is the size from which a result would only push other data out of the cache.
const bypassFrom = 16 << 20

func worthParallel(bytes int) bool { return bytes >= costmodel.ParallelFrom && threads() > 1 }

func hostCopy(dst, src unsafe.Pointer, size int) {
	if !worthParallel(size) {
		fold.Copy(dst, src, size, size >= bypassFrom)
		return
	}
	parallelFor(size, chunkSize, func(lo, n int) { fold.Copy(unsafe.Add(dst, lo), unsafe.Add(src, lo), n, true) })
}

// hostFold shares a large fold between threads, unless the operator is a user's, which
// need not be safe for that.
func hostFold(k *fold.Kernel, pass fold.Pass, dsts, srcs []unsafe.Pointer, count int) {
	dstWidth, srcWidth := widths(k, pass)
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
