package backoff

import (
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

// What the process has learnt of those that its waits give way to. All times are readings of Now.
var (
	processor processorContention
	core      coreContention
)

// If Gosched gives Go's processor to a goroutine that computes, the waiter gets it back only when the runtime
// preempts that one, after one or two time slices. Ranks that each lose it at other times may never run
// together, and then every round of a collective takes that long. So for contendedFor after that has happened,
// waits call Gosched only at the start of each period, which all ranks take from the wall clock. They all run in
// its last time slice, and the runtime has no reason to preempt them before it ends.
const (
	timeSlice    = 10 * time.Millisecond
	period       = 3 * timeSlice
	contendedFor = 20 * timeSlice
	// contendedYield is how long such a wait yields its thread before it sleeps, which would also give up
	// the processor. It is long enough for a peer that has the same problem to arrive.
	contendedYield = 2 * period
)

type processorContention struct {
	until       atomic.Int64
	lastGosched atomic.Int64
}

func (p *processorContention) contended(now time.Duration) bool { return int64(now) < p.until.Load() }

// runQueue reads how many goroutines wait for a processor.
type runQueue struct {
	mu     sync.Mutex
	sample [1]metrics.Sample
}

var runnable = newRunQueue()

// newRunQueue takes the first reading. The runtime allocates its table of metrics for that, which no wait should do.
func newRunQueue() *runQueue {
	q := new(runQueue)
	q.sample[0].Name = "/sched/goroutines/runnable:goroutines"
	metrics.Read(q.sample[:])
	return q
}

// othersAreRunnable reports whether some goroutine waits for a processor. One that computes does once it has been
// preempted. A Gosched is also long after a burst of goroutines that each run briefly, and then none does.
func othersAreRunnable() bool {
	runnable.mu.Lock()
	defer runnable.mu.Unlock()
	metrics.Read(runnable.sample[:])
	return runnable.sample[0].Value.Uint64() > 0
}

func (p *processorContention) noteGosched(began, ended time.Duration, othersWait func() bool) {
	if ended-began > timeSlice/2 && othersWait() {
		p.until.Store(int64(ended + contendedFor))
	}
	if p.contended(ended) {
		p.lastGosched.Store(int64(ended))
	}
}

// intoPeriod returns how long ago the present period began.
func intoPeriod(now time.Duration) time.Duration {
	return (time.Duration(epoch.UnixNano()) + now) % period
}

// turnIsOver reports whether a period is in its first time slice, and the other goroutines have not run since.
func (p *processorContention) turnIsOver(now time.Duration) bool {
	into := intoPeriod(now)
	return into < timeSlice && time.Duration(p.lastGosched.Load()) < now-into
}

// If a yield gives the core to a thread that computes, the waiter likewise loses a time slice of the kernel. So
// do ranks that share a core and have long steps, but seldom. Once such yields take much of the time, waits nap
// in place of yielding for hoggedFor, since the kernel runs a thread that is woken ahead of one that computes.
const (
	longYield = 500 * time.Microsecond
	// That is so if within hoggedWindow there are hoggedYields long ones, which together take hoggedLoss.
	hoggedWindow = 50 * time.Millisecond
	hoggedYields = 6
	hoggedLoss   = hoggedWindow / 2
	hoggedFor    = 10 * hoggedWindow
	maxNap       = time.Millisecond
)

type coreContention struct {
	until atomic.Int64

	mu     sync.Mutex
	window time.Duration // when it began
	yields int
	lost   time.Duration
}

func (c *coreContention) hogged(now time.Duration) bool { return int64(now) < c.until.Load() }

// noteYield reports whether a yield was long.
func (c *coreContention) noteYield(began, ended time.Duration) bool {
	if ended-began < longYield {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.yields == 0 || began-c.window >= hoggedWindow {
		c.window, c.yields, c.lost = began, 0, 0
	}
	c.yields++
	c.lost += ended - began
	if c.yields >= hoggedYields && c.lost >= hoggedLoss {
		c.until.Store(int64(ended + hoggedFor))
	}
	return true
}
