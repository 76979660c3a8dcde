package backoff

import (
	"sync"
	"sync/atomic"
	"time"
)

// Counter adds up the waits of any number of goroutines. The zero value is ready.
type Counter struct {
	total atomic.Int64

	mu     sync.Mutex
	parked int64         // waits between Begin and End
	began  time.Duration // the sum of their beginnings
}

// Total returns the time waited. It includes waits under way that have begun to sleep.
func (t *Counter) Total() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Duration(t.total.Load()) + time.Duration(t.parked)*Now() - t.began
}

// Begin counts the wait of a goroutine that parks, until End is called with its result.
func (t *Counter) Begin() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := Now()
	t.parked++
	t.began += now
	return now
}

// End ends what Begin began.
func (t *Counter) End(began time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.parked--
	t.began -= began
	t.total.Add(int64(Now() - began))
}

// report brings the counter up to the time waited.
func (w *Waiter) report() {
	if w.Counter != nil {
		w.Counter.total.Add(int64(w.waited - w.reported))
		w.reported = w.waited
	}
}

// finish reports the rest of a wait. While it only spins, its last reading of the clock is recent.
func (w *Waiter) finish() {
	if w.yielding && w.Counter != nil {
		w.waited = Now() - w.start
	}
	w.report()
}
