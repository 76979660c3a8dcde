package offload

import (
	"runtime"
	"sync"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
)

const (
	// maxThreads copy about as fast as the link to a GPU.
	maxThreads = 4
	// minShare is the least work, in bytes of one operand, that is worth waking a thread for.
	minShare = 512 << 10
	// bypassFrom is the size from which a result would only push other data out of the cache.
	bypassFrom = 16 << 20
)

func threads() int { return min(maxThreads, runtime.GOMAXPROCS(0)) }

func sharesOf(bytes int) int {
	if bytes < 2*minShare {
		return 1
	}
	return min(threads(), bytes/minShare)
}

// inShares runs do over parts of 0..count at the same time.
func inShares(shares, count int, do func(lo, n int)) {
	const align = 64
	per := ((count+shares-1)/shares + align - 1) / align * align
	var wg sync.WaitGroup
	for lo := per; lo < count; lo += per {
		wg.Go(func() { do(lo, min(per, count-lo)) })
	}
	do(0, min(per, count))
	wg.Wait()
}

func hostCopy(dst, src unsafe.Pointer, size int) {
	shares := sharesOf(size)
	if shares == 1 {
		fold.Copy(dst, src, size, size >= bypassFrom)
		return
	}
	inShares(shares, size, func(lo, n int) { fold.Copy(unsafe.Add(dst, lo), unsafe.Add(src, lo), n, true) })
}

// hostFold shares a large fold between threads, unless the operator is a user's, which
// need not be safe for that.
func hostFold(k *fold.Kernel, pass fold.Pass, dsts, srcs []unsafe.Pointer, count int) {
	dstWidth, srcWidth := widths(k, pass)
	pass.Bypass = count*dstWidth >= bypassFrom
	shares := sharesOf(count * srcWidth)
	if shares == 1 || k.Code == fold.User {
		k.Fold(pass, dsts, srcs, count)
		return
	}
	shared := pass
	inShares(shares, count, func(lo, n int) {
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
