// Package backoff spaces out the polls of a goroutine that waits. The goroutine first spins briefly,
// then yields its thread, and is then told to sleep.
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
	// One in so many yields is a Gosched, which lets other goroutines of this process run. If the
	// process has spare cores they seldom need that, and waking an idle processor costs a system call.
	yieldsPerGosched, yieldsPerGoschedWithSpareCores = 8, 256

	// If Gosched gives the processor to a goroutine that computes, the waiter loses a whole time slice,
	// and would do so in every round of a collective. After that has happened, waits do not call Gosched
	// for contendedFor. Each of them also yields for contendedYield before it sleeps, which is long enough
	// for a peer that has the same problem to arrive. The runtime still preempts the waiter.
	timeSlice      = 10 * time.Millisecond
	contendedYield = 3 * timeSlice
	contendedFor   = 20 * timeSlice

	// MaxSleep bounds how long a sleeper goes without checking its context and peers.
	MaxSleep = 20 * time.Millisecond
)

var (
	epoch          = time.Now()
	crowded        atomic.Bool
	contendedUntil atomic.Int64 // a reading of Now
	hasSpareCores  atomic.Bool  // the process has several cores to itself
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

// Waiter is the backoff of one wait. The zero value is ready.
type Waiter struct {
	// Counter, if not nil, gets the time waited. The wait must then end with Reset.
	Counter *Counter

	polls    int
	yields   int
	start    time.Duration
	waited   time.Duration
	reported time.Duration // the part of waited that Counter has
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
	w.yields++
	goschedEvery := yieldsPerGosched
	if hasSpareCores.Load() {
		goschedEvery = yieldsPerGoschedWithSpareCores
	}
	if contended || w.yields%goschedEvery != 0 {
		yieldThread(now)
		return false
	}
	runtime.Gosched()
	if Now()-now > timeSlice/2 && !crowded.Load() {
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

// Sleep sleeps for a small share of the time waited so far. It is for waits in which
// nobody can wake the caller.
func (w *Waiter) Sleep() { sleep(min(w.waited/32, MaxSleep/4)) }

func allCores() []int {
	cores := make([]int, runtime.NumCPU())
	for i := range cores {
		cores[i] = i
	}
	return cores
}
