package backoff

import (
	"sync/atomic"
	"time"
)

// Counter adds up the waits of any number of goroutines. The zero value is ready.
type Counter struct{ total atomic.Int64 }

// Total returns the time waited. It includes waits under way that have begun to sleep.
func (t *Counter) Total() time.Duration { return time.Duration(t.total.Load()) }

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
