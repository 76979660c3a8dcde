package offload

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

func TestAWorkerTakesPartOfALoop(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	// A worker may exit just as a loop starts, which then runs without it. So there are retries.
	for range 20 {
		var inside atomic.Int32
		var together atomic.Bool
		parallelFor(2, 1, func(int, int) {
			defer inside.Add(-1)
			if inside.Add(1) == 2 {
				together.Store(true)
			}
			for i := 0; i < 100 && !together.Load(); i++ {
				time.Sleep(100 * time.Microsecond)
			}
		})
		if together.Load() {
			return
		}
	}
	t.Error("two chunks never ran at the same time")
}

// withoutWorkers makes parallelFor run every chunk on its caller's goroutine, until the test ends.
func withoutWorkers(t *testing.T) {
	for !workers.running.CompareAndSwap(0, maxThreads) {
		runtime.Gosched()
	}
	t.Cleanup(func() {
		workers.loop.Store(nil)
		workers.running.Store(0)
	})
}

func TestLargeHostWorkIsParallelAndBypassesTheCache(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	withoutWorkers(t)
	sum, src := sumKernel(fold.Float32), unsafe.Pointer(&make([]byte, bypassFrom)[0])
	for _, c := range []struct {
		threads, size                        int
		parallel, copyBypasses, foldBypasses bool
	}{
		{threads: 2, size: costmodel.ParallelFrom / 2},
		{threads: 2, size: costmodel.ParallelFrom, parallel: true, copyBypasses: true},
		{threads: 2, size: bypassFrom, parallel: true, copyBypasses: true, foldBypasses: true},
		{threads: 1, size: bypassFrom / 2},
		{threads: 1, size: bypassFrom, copyBypasses: true, foldBypasses: true},
	} {
		runtime.GOMAXPROCS(c.threads)
		check := func(what string, bypasses bool, run func(dst unsafe.Pointer)) {
			a := foldtest.FirstAccess(c.size, run)
			canTell := a.Line != "" && fold.Active() != fold.None
			if a.In("parallelFor") != c.parallel || canTell && a.NonTemporal() != bypasses {
				t.Errorf("%+v: the %s stores by %q in %v", c, what, a.Line, a.Stack)
			}
		}
		check("copy", c.copyBypasses, func(dst unsafe.Pointer) { hostCopy(dst, src, c.size) })
		check("fold", c.foldBypasses, func(dst unsafe.Pointer) {
			hostFold(sum, fold.Pass{}, []unsafe.Pointer{dst}, []unsafe.Pointer{src, src}, c.size/4)
		})
	}
}
