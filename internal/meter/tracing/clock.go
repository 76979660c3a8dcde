package tracing

import (
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// HostClock returns the time of the system's monotonic clock. Unlike Go's, it is the same in all processes of a host.
func HostClock() int64 { return int64(backoff.Now() + hostOrigin()) }

// hostOrigin is the system's time at the origin of backoff.Now: of several tries, the one that was least disturbed.
var hostOrigin = sync.OnceValue(func() (origin time.Duration) {
	for least, try := time.Duration(math.MaxInt64), 0; try < 32; try++ {
		var system unix.Timespec
		before := backoff.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &system) // every system has this clock
		if gap := backoff.Now() - before; gap < least {
			least, origin = gap, time.Duration(system.Nano())-before-gap/2
		}
	}
	return origin
})

// ClockName returns a name that is the same for processes whose HostClock is, given the name of their machine.
func ClockName(machine string) string {
	namespace, _ := os.Readlink("/proc/self/ns/time") // a system without it has one clock
	return machine + " " + namespace
}

// anchor is one moment on the HostClock and on a stopwatch.
type anchor struct {
	clock int64
	lap   backoff.Lap
}

func newAnchor(s backoff.Stopwatch) anchor {
	now, lap := s.Anchor()
	return anchor{int64(now + hostOrigin()), lap}
}

// convert changes the times of some events from readings of the stopwatch to those of the HostClock. They lie between two anchors.
func convert(events []Event, first, last anchor) {
	rate := float64(last.clock-first.clock) / float64(max(last.lap-first.lap, 1))
	toClock := func(lap int64) int64 { return last.clock - int64(float64(int64(last.lap)-lap)*rate) }
	for i := range events {
		e := &events[i]
		e.Begin, e.End, e.Previous = toClock(e.Begin), toClock(e.End), toClock(e.Previous)
	}
}
