// Package backoff spaces out the polls of a goroutine that waits: it spins briefly, then
// yields, then has its caller sleep.
//
// A Waiter belongs to one goroutine. SetCrowded may be called from any.
package backoff

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// spinFor covers the usual skew between ranks that each have a core.
	spinFor = 4 * time.Microsecond
	// yieldFor is long enough that the cost of waking up afterwards does not matter.
	yieldFor = 2 * time.Millisecond
	// pollsPerClock keeps the clock out of the shortest waits.
	pollsPerClock = 64
	// Gosched lets other goroutines of this process run. With several processors they seldom
	// need it, and it costs a system call to wake one that is idle.
	yieldsPerGosched, withProcessors = 8, 256

	// Where Gosched gives the processor to a goroutine that computes, it is gone for a whole
	// time slice, and so is every round of a collective. Waits then keep it for contendedFor,
	// and each for long enough to meet a peer that is in the same plight. The runtime still
	// shares it out.
	timeSlice      = 10 * time.Millisecond
	contendedYield = 3 * timeSlice
	contendedFor   = 20 * timeSlice

	// MaxSleep bounds how long a sleeper goes without looking at its context and peers.
	MaxSleep = 20 * time.Millisecond
)

var (
	epoch          = time.Now()
	crowded        atomic.Bool
	contendedUntil atomic.Int64 // a reading of Now
	hasSpareCores  atomic.Bool  // the process has several processors to itself
)

// Now reads the monotonic clock, from an origin that is private to the process.
func Now() time.Duration { return time.Since(epoch) }

// SetCrowded says whether ranks outnumber cores, in which case spinning only delays
// the rank that is waited for.
func SetCrowded(c bool) {
	crowded.Store(c)
	hasSpareCores.Store(!c && runtime.GOMAXPROCS(0) > 1)
}

// Crowded returns what SetCrowded last set.
func Crowded() bool { return crowded.Load() }

// SpinCount returns how often to poll a word of memory in a bare loop, before starting a Waiter:
// for about a microsecond, unless the ranks are crowded.
func SpinCount() int {
	if crowded.Load() {
		return 0
	}
	return 1000
}

// Waiter paces one wait. The zero value is ready.
type Waiter struct {
	// Counter, if not nil, gets the time waited. The wait must then end with Reset.
	Counter *Counter

	polls    int
	yields   int
	start    time.Duration
	waited   time.Duration
	reported time.Duration // the part of waited that Tally has
	yielding bool
}

// Pause is called after each poll that found nothing. It returns false while the
// caller should poll again at once, and true when it should check its context and
// sleep between polls.
func (w *Waiter) Pause() (shouldSleep bool) {
	w.polls++
	if !w.yielding && w.polls%pollsPerClock != 0 && !crowded.Load() {
		return false
	}
	return w.slow()
}

func (w *Waiter) slow() bool {
	now := Now()
	if w.start == 0 {
		w.start = now
	}
	w.waited = now - w.start
	contended := int64(now) < contendedUntil.Load()
	if w.waited >= yieldFor && (!contended || w.waited >= contendedYield) {
		w.yielding = true
		w.report()
		return true
	}
	if w.waited < spinFor && !crowded.Load() {
		return false
	}
	w.yielding = true
	if w.yields++; contended || w.yields%yieldsPerGosched != 0 || hasSpareCores.Load() && w.yields%withProcessors != 0 {
		yieldThread(now)
	} else if runtime.Gosched(); Now()-now > timeSlice/2 && !crowded.Load() {
		contendedUntil.Store(int64(Now() + contendedFor))
	}
	return false
}

// Reset starts the wait again, after progress.
func (w *Waiter) Reset() {
	if w.waited != 0 || w.yielding {
		w.finish()
	}
	*w = Waiter{Counter: w.Counter}
}

// Waited returns about how long the wait has lasted.
func (w *Waiter) Waited() time.Duration { return w.waited }

// Sleep sleeps for a small share of the time waited so far. It is for waits that
// nobody can cut short.
func (w *Waiter) Sleep() { sleep(min(w.waited/32, MaxSleep/4)) }

func allCores() []int {
	cores := make([]int, runtime.NumCPU())
	for i := range cores {
		cores[i] = i
	}
	return cores
}
