package offload

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// maxThreads copy about as fast as the link to a GPU.
	maxThreads = 8
	// chunkSize is what a thread takes of a job at a time, in bytes of one operand.
	chunkSize = 128 << 10
	// workerIdleTime is how long a helper waits for the next slab of a pipeline. Waking a thread
	// can take longer than its share of one.
	workerIdleTime = 300 * time.Microsecond
)

func threads() int { return min(maxThreads, runtime.GOMAXPROCS(0)) }

// workers is the goroutines that help with large copies and folds. Whoever posts a job works
// on it too, so a job is done even if no helper ever sees it.
var workers struct {
	job     atomic.Pointer[parallelLoop]
	running atomic.Int32
}

type parallelLoop struct {
	do          func(lo, n int)
	count, each int
	taken, done atomic.Int64
}

// parallelFor runs do over 0..count, in shares of each, on several threads.
func parallelFor(count, each int, do func(lo, n int)) {
	j := &parallelLoop{do: do, count: count, each: each}
	workers.job.Store(j)
	for wanted := min(threads(), count/each) - 1; int(workers.running.Load()) < wanted; {
		workers.running.Add(1)
		go runWorker()
	}
	j.work()
	workers.job.CompareAndSwap(j, nil)
	var w backoff.Waiter
	for j.done.Load() < int64(count) {
		if w.Pause() {
			w.Sleep()
		}
	}
}

// work does shares until none is left, and reports whether it got any.
func (j *parallelLoop) work() (worked bool) {
	for j.taken.Load() < int64(j.count) {
		lo := int(j.taken.Add(int64(j.each))) - j.each
		if n := min(j.each, j.count-lo); n > 0 {
			j.do(lo, n)
			j.done.Add(int64(n))
			worked = true
		}
	}
	return worked
}

func runWorker() {
	defer workers.running.Add(-1)
	var w backoff.Waiter
	for w.Waited() < workerIdleTime {
		if j := workers.job.Load(); j != nil && j.work() {
			w = backoff.Waiter{}
		}
		w.Pause()
	}
}
