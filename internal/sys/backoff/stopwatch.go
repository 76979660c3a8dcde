package backoff

import (
	"math"
	"sync"
	"time"
)

// Stopwatch times short spans for less than Now does, where the processor's cycle counter
// can be trusted. The zero value uses Now.
type Stopwatch struct {
	perCycle float64 // nanoseconds
}

// Lap is a reading of a Stopwatch.
type Lap int64

// NewStopwatch returns the cheapest stopwatch. The first call may take a millisecond or two.
var NewStopwatch = sync.OnceValue(func() Stopwatch {
	if !cyclesKeepTime() {
		return Stopwatch{}
	}
	began, first := bothClocks()
	time.Sleep(time.Millisecond)
	ended, last := bothClocks()
	return Stopwatch{float64(ended-began) / float64(last-first)}
})

// bothClocks reads the two at one moment: of several tries, the one that was least disturbed.
func bothClocks() (now time.Duration, count int64) {
	for least, try := time.Duration(math.MaxInt64), 0; try < 16; try++ {
		before := Now()
		c := cycles()
		if gap := Now() - before; gap < least {
			least, now, count = gap, before+gap/2, c
		}
	}
	return now, count
}

// Start returns the start of a span.
func (s Stopwatch) Start() Lap {
	return s.read(func() Lap { return Lap(Now()) }, func() Lap { return Lap(cycles()) })
}

// read takes the clocks as arguments, since the compiler inlines no function that has two plain calls.
func (s Stopwatch) read(system, counter func() Lap) Lap {
	if s.perCycle == 0 {
		return system()
	}
	return counter()
}

// Since returns the length of a span that ends now.
func (s Stopwatch) Since(start Lap) time.Duration { return s.Between(start, s.Start()) }

// Between returns the length of a span, which is never negative.
func (s Stopwatch) Between(start, end Lap) time.Duration {
	if s.perCycle == 0 {
		return time.Duration(end - start)
	}
	return time.Duration(float64(max(end-start, 0)) * s.perCycle)
}

// Anchor returns a reading of Now and one of the stopwatch that were taken at one moment. Two anchors that are far apart
// give the stopwatch's rate more exactly than Between knows it.
func (s Stopwatch) Anchor() (time.Duration, Lap) {
	if s.perCycle == 0 {
		now := Now()
		return now, Lap(now)
	}
	now, count := bothClocks()
	return now, Lap(count)
}
