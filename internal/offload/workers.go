package offload

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// maxThreads is the number of threads that together copy about as fast as the bus to a GPU.
	maxThreads = 8
	// chunkSize is how much of a loop a thread takes at a time, in bytes of one operand.
	chunkSize = 128 << 10
	// workerIdleTime is how long an idle worker polls for the next slab of a pipeline before it
	// exits. Waking a thread can take longer than its part of a slab.
	workerIdleTime = 300 * time.Microsecond
)

func threads() int { return min(maxThreads, runtime.GOMAXPROCS(0)) }

// workers is the pool of goroutines that help with large copies and folds. The goroutine that
// starts a loop works on it too, so the loop completes even if no worker sees it.
var workers struct {
	loop    atomic.Pointer[parallelLoop]
	running atomic.Int32
}

type parallelLoop struct {
	do          func(lo, n int)
	count, each int
	taken, done atomic.Int64
}

// parallelFor calls do for the range [0, count) in chunks of each items, on several threads.
func parallelFor(count, each int, do func(lo, n int)) {
	l := &parallelLoop{do: do, count: count, each: each}
	workers.loop.Store(l)
	for wanted := min(threads(), count/each) - 1; int(workers.running.Load()) < wanted; {
		workers.running.Add(1)
		go runWorker()
	}
	l.work()
	workers.loop.CompareAndSwap(l, nil)
	var w backoff.Waiter
	for l.done.Load() < int64(count) {
		if w.Pause() {
			w.Sleep()
		}
	}
}

// work runs chunks until none is left, and reports whether it ran any.
func (l *parallelLoop) work() (worked bool) {
	for l.taken.Load() < int64(l.count) {
		lo := int(l.taken.Add(int64(l.each))) - l.each
		if n := min(l.each, l.count-lo); n > 0 {
			l.do(lo, n)
			l.done.Add(int64(n))
			worked = true
		}
	}
	return worked
}

func runWorker() {
	defer workers.running.Add(-1)
	var w backoff.Waiter
	for w.Waited() < workerIdleTime {
		if l := workers.loop.Load(); l != nil && l.work() {
			w = backoff.Waiter{}
		}
		w.Pause()
	}
}
