package netcost

import (
	"slices"
	"time"
)

const (
	// A window lasts for at least minWindow and two round trips, over which slow start would quadruple the rate.
	// It then goes on until it has windowBytes or has lasted for maxWindow, since bytes arrive in bursts.
	minWindow, maxWindow = time.Millisecond, 16 * time.Millisecond
	windowBytes          = 512 << 10

	// The rate is steady if the slowest of the last steadyWindows is within a fifth of the fastest. The first window
	// is never among them, because it holds the burst that a token bucket allows.
	steadyWindows = 3

	// A rate that does not become steady is timed for maxWindows, or until streamTime and streamTrips round trips
	// have passed, but for no longer than maxStreamTime.
	maxWindows                = 12
	streamTrips               = 20
	streamTime, maxStreamTime = 70 * time.Millisecond, 500 * time.Millisecond
)

// windows finds the rate of a stream from the times at which its bytes arrive, which it divides into windows.
type windows struct {
	shortest, limit time.Duration // of a window, and of the stream

	started      bool
	first, began time.Duration // when the first window and the present one began
	bytes        int64         // in the present window
	costs        []int64       // the picoseconds for each byte of the windows that have ended
}

func newWindows(roundTrip time.Duration) *windows {
	return &windows{
		shortest: max(minWindow, 2*roundTrip),
		limit:    min(max(streamTime, streamTrips*roundTrip), maxStreamTime),
	}
}

// add notes that some bytes have arrived, and reports whether the stream has been timed for long enough.
func (w *windows) add(now time.Duration, bytes int) (enough bool) {
	if !w.started {
		w.started, w.first, w.began = true, now, now
		return false
	}
	w.bytes += int64(bytes)
	length := now - w.began
	if length < w.shortest || w.bytes < windowBytes && length < maxWindow {
		return false
	}
	w.costs = append(w.costs, max(int64(length)*picosecondsPerNanosecond/w.bytes, 1))
	w.began, w.bytes = now, 0
	return w.steady() || len(w.costs) == maxWindows || now-w.first >= w.limit
}

func (w *windows) steady() bool {
	if len(w.costs) <= steadyWindows {
		return false
	}
	last := w.costs[len(w.costs)-steadyWindows:]
	return 5*slices.Max(last) <= 6*slices.Min(last)
}

// perByte returns the median cost of the steady windows, or else of the later half of all.
func (w *windows) perByte() int64 {
	from := len(w.costs) / 2
	if w.steady() {
		from = len(w.costs) - steadyWindows
	}
	return median(w.costs[from:])
}

// median returns the middle one of some values, or the lower of the middle two.
func median(values []int64) int64 { return slices.Sorted(slices.Values(values))[(len(values)-1)/2] }
