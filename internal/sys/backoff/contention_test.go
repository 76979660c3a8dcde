package backoff

import (
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

func TestNapsBeginWhenLongYieldsTakeMuchOfTheTime(t *testing.T) {
	type yield struct{ after, lasts time.Duration } // after the end of the one before
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		yields []yield
		naps   bool
	}{
		"a thread that computes":        {slices.Repeat([]yield{{ms, 3 * ms}}, 10), true},
		"ranks that take long steps":    {slices.Repeat([]yield{{5 * ms, ms}}, 100), false},
		"a few very long yields":        {slices.Repeat([]yield{{ms, 15 * ms}}, 100), false},
		"nothing but short yields":      {slices.Repeat([]yield{{0, longYield - 1}}, 1000), false},
		"bursts that are far apart":     {slices.Repeat([]yield{{hoggedWindow, 5 * ms}, {0, 5 * ms}, {0, 5 * ms}}, 10), false},
		"a thread that has since ended": {append(slices.Repeat([]yield{{ms, 3 * ms}}, 10), yield{hoggedFor, 3 * ms}), false},
	} {
		var c coreContention
		var now time.Duration
		for _, y := range test.yields {
			began := now + y.after
			now = began + y.lasts
			c.noteYield(began, now)
		}
		if c.hogged(now) != test.naps {
			t.Errorf("after %s, waits nap: %t", name, !test.naps)
		}
	}
}

func TestAContendedProcessorIsGivenUpOnceAtTheStartOfEachPeriodOfTheWallClock(t *testing.T) {
	start := time.Unix(0, (epoch.UnixNano()/int64(period)+2)*int64(period)).Sub(epoch)
	var p processorContention
	someWait, noneWait := func() bool { return true }, func() bool { return false }
	p.noteGosched(start-period, start-period+timeSlice/4, someWait)
	p.noteGosched(start-period, start-timeSlice, noneWait)
	if p.contended(start - timeSlice) {
		t.Fatal("a short Gosched counts as contention, or one after which all other goroutines are idle")
	}
	p.noteGosched(start-period, start-timeSlice, someWait)
	var turns []time.Duration
	for now := start - timeSlice; p.contended(now); now += time.Millisecond {
		if p.turnIsOver(now) {
			turns = append(turns, now-start)
			p.noteGosched(now, now, noneWait) // the goroutine that computed has ended
		}
	}
	if want := []time.Duration{0, period, 2 * period, 3 * period, 4 * period, 5 * period, 6 * period}; !slices.Equal(turns, want) {
		t.Errorf("it is given up at %v, want %v", turns, want)
	}
	if p.turnIsOver(start + 10*period + timeSlice) {
		t.Error("it is given up late in a period, when the other ranks are about to return")
	}
}

func TestAWaitOnAContendedProcessorStillCallsGosched(t *testing.T) {
	forgetYields(t)
	processor.until.Store(math.MaxInt64)
	for end := Now() + time.Minute; processor.lastGosched.Load() == 0; {
		w := Waiter{start: Now() - spinFor, yielding: true}
		w.Pause()
		if Now() > end {
			t.Fatal("no wait has called Gosched")
		}
	}
}

func TestAWaitForAGoroutineNeitherKeepsTheProcessorNorFindsItContended(t *testing.T) {
	forgetYields(t)
	processor.until.Store(math.MaxInt64)
	w := Waiter{ForGoroutine: true, start: Now() - yieldFor, yielding: true}
	if !w.Pause() {
		t.Error("the wait does not come to sleep")
	}
	for range yieldsPerGoschedWithSpareCores {
		w.start = Now() - spinFor
		w.Pause()
	}
	if processor.lastGosched.Load() != 0 {
		t.Error("a Gosched has been noted")
	}
}

func TestAGoroutineThatComputesIsFoundByGosched(t *testing.T) {
	forgetYields(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var found atomic.Bool
	defer found.Store(true)
	go func() {
		for !found.Load() {
			continue
		}
	}()
	for end := Now() + time.Minute; !processor.contended(Now()); Gosched() {
		if Now() > end {
			t.Fatal("the processor does not count as contended")
		}
	}
}

// firstLookAllocations is counted before any test can have looked at the run queue.
var firstLookAllocations = func() uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	othersAreRunnable()
	runtime.ReadMemStats(&after)
	return after.Mallocs - before.Mallocs
}()

func TestAWaitLooksAtTheRunQueueWithoutAllocating(t *testing.T) {
	// The runtime's table takes over 50. A few may come from its own goroutines, which are starting then.
	if firstLookAllocations > 25 {
		t.Errorf("the first look made %d allocations", firstLookAllocations)
	}
	if n := testing.AllocsPerRun(100, func() { othersAreRunnable() }); n != 0 {
		t.Errorf("a later look makes %v allocations", n)
	}
}
