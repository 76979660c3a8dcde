package backoff

import (
	"sync/atomic"
	"time"
)

// Tally adds up the waits of any number of goroutines. The zero value is ready.
type Tally struct{ total atomic.Int64 }

// Total returns the time waited. It includes waits under way that have got as far as sleeping.
func (t *Tally) Total() time.Duration { return time.Duration(t.total.Load()) }

// report brings the tally up to the time waited.
func (w *Waiter) report() {
	if w.Tally != nil {
		w.Tally.total.Add(int64(w.waited - w.reported))
		w.reported = w.waited
	}
}

// finish reports the rest of a wait. While it only spins, its last look at the clock is recent.
func (w *Waiter) finish() {
	if w.yielding && w.Tally != nil {
		w.waited = Now() - w.start
	}
	w.report()
}
