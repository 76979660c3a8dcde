// Package backoff spaces out the polls of a goroutine that waits. The goroutine first spins briefly,
// then yields its thread, and is then told to sleep.
//
// A Waiter belongs to one goroutine. The package's functions may be called from any.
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
	// Where ranks outnumber Go's processors, only one in so many is not a Gosched.
	goschedsPerYield = 9

	// MaxSleep bounds how long a sleeper goes without checking its context and peers.
	MaxSleep = 20 * time.Millisecond
)

var (
	epoch         = time.Now()
	crowded       atomic.Bool
	hasSpareCores atomic.Bool  // the process has several cores to itself
	ranks         atomic.Int32 // of this process
	// ranksShareProcs says that they outnumber Go's processors, so that only a Gosched lets them all run.
	ranksShareProcs atomic.Bool
)

// Now reads the monotonic clock, from an origin that is private to the process.
func Now() time.Duration { return time.Since(epoch) }

// SetRanks says how many ranks this process runs, and whether ranks outnumber cores. If they do, spinning only delays
// the rank that is waited for. With several in the process, a wait never keeps Go's processor, since that rank may need it.
func SetRanks(inProcess int, outnumberCores bool) {
	procs := runtime.GOMAXPROCS(0)
	ranks.Store(int32(inProcess))
	crowded.Store(outnumberCores)
	hasSpareCores.Store(!outnumberCores && procs > 1)
	ranksShareProcs.Store(inProcess > procs)
}

// Crowded reports whether ranks outnumber cores, as SetRanks was last told.
func Crowded() bool { return crowded.Load() }

// SharedCore returns the core that the caller runs on, if ranks that are processes take turns on the cores.
func SharedCore() (core int, ok bool) {
	if !crowded.Load() || ranks.Load() > 1 {
		return 0, false
	}
	return currentCore()
}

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
	// ForGoroutine says that the wait cannot end before another goroutine of the process has run. It then never keeps Go's
	// processor, and takes no long Gosched for a sign of contention. Otherwise each would be the other's sign of it, for good.
	ForGoroutine bool

	polls    int
	yields   int
	start    time.Duration
	waited   time.Duration
	reported time.Duration // the part of waited that Counter has
	yielding bool
}

// Step is what a goroutine does after a poll that found nothing.
type Step uint8

// The steps.
const (
	PollAgain Step = iota
	Nap            // sleep until it is woken, for at most NapLimit, and poll again
	Sleep          // check its context and its peers, and sleep between polls
)

// Next is called after each poll that found nothing, by a goroutine that can be woken from a nap.
func (w *Waiter) Next() Step { return w.next(true) }

// Pause is Next for a goroutine that nobody can wake. It reports whether the step is Sleep.
func (w *Waiter) Pause() (shouldSleep bool) { return w.next(false) == Sleep }

func (w *Waiter) next(mayNap bool) Step {
	w.polls++
	if !w.yielding && w.polls%pollsPerClock != 0 && !crowded.Load() {
		return PollAgain
	}
	return w.slow(mayNap)
}

func (w *Waiter) slow(mayNap bool) Step {
	now := Now()
	if w.start == 0 {
		w.start = now
	}
	w.waited = now - w.start
	contended := !w.ForGoroutine && processor.contended(now)
	if w.waited >= yieldFor && (!contended || w.waited >= contendedYield) {
		w.yielding = true
		w.report()
		return Sleep
	}
	if w.waited < spinFor && !crowded.Load() {
		return PollAgain
	}
	w.yielding = true
	w.yields++
	goschedEvery := yieldsPerGosched
	if hasSpareCores.Load() {
		goschedEvery = yieldsPerGoschedWithSpareCores
	}
	switch {
	case ranksShareProcs.Load() && w.yields%goschedsPerYield != 0:
		runtime.Gosched()
	case contended && processor.turnIsOver(now):
		w.gosched(now)
	case mayNap && core.hogged(now):
		if w.yields%2 == 1 && !contended {
			w.gosched(now) // a nap keeps the processor, so other goroutines get their turn first
			return PollAgain
		}
		return Nap
	case contended || w.yields%goschedEvery != 0:
		after := yieldThread(now)
		if core.noteYield(now, after) && !contended {
			w.gosched(after) // it finds out whether this process computes too, before the wait comes to sleep
		}
	default:
		w.gosched(now)
	}
	return PollAgain
}

func (w *Waiter) gosched(now time.Duration) {
	if w.ForGoroutine {
		runtime.Gosched()
	} else {
		gosched(now)
	}
}

func gosched(now time.Duration) {
	runtime.Gosched()
	if ranks.Load() <= 1 {
		processor.noteGosched(now, Now(), othersAreRunnable)
	}
}

// Gosched lets other goroutines run. If that has lately cost a whole time slice, it does so only in their turn.
func Gosched() {
	if now := Now(); !processor.contended(now) || processor.turnIsOver(now) {
		gosched(now)
	}
}

// Limit bounds a sleep in the kernel, and says whether other goroutines get Go's processor meanwhile.
type Limit struct {
	duration       time.Duration
	keepsProcessor bool
}

// For returns the limit of a sleep that hands over Go's processor.
func For(d time.Duration) Limit { return Limit{duration: d} }

// NapLimit returns the limit of a nap.
func NapLimit() Limit { return Limit{maxNap, ranks.Load() <= 1} }

// Reset starts the wait again, after progress.
func (w *Waiter) Reset() {
	if w.waited != 0 || w.yielding {
		w.finish()
	}
	*w = Waiter{Counter: w.Counter, ForGoroutine: w.ForGoroutine}
}

// Waited returns about how long the wait has lasted.
func (w *Waiter) Waited() time.Duration { return w.waited }

// Sleep sleeps for a small share of the time waited so far. It is for waits in which
// nobody can wake the caller.
func (w *Waiter) Sleep() { sleep(w.SleepTime()) }

// SleepTime returns how long Sleep would sleep.
func (w *Waiter) SleepTime() time.Duration { return min(w.waited/32, MaxSleep/4) }

// Rest sleeps for a time that may be well under a millisecond.
func Rest(d time.Duration) { sleep(d) }

func allCores() []int {
	cores := make([]int, runtime.NumCPU())
	for i := range cores {
		cores[i] = i
	}
	return cores
}
