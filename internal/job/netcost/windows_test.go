package netcost

import (
	"math"
	"testing"
	"time"
)

func TestWindowsFindTheSustainedRate(t *testing.T) {
	const ms = time.Millisecond
	// A stream is the number of bytes that have arrived by a time.
	atCost := func(picoseconds float64) func(time.Duration) float64 {
		return func(at time.Duration) float64 { return float64(at) * 1000 / picoseconds }
	}
	fast, gigabit, slow := atCost(300), atCost(8000), atCost(80000)
	for name, c := range map[string]struct {
		stream            func(time.Duration) float64
		roundTrip, within time.Duration
		want              int64
	}{
		"a fast network": {fast, 20 * time.Microsecond, 5 * ms, 300},
		"100 Mbit/s":     {slow, 20 * time.Microsecond, 100 * ms, 80000},
		"a token bucket of 4 MB": {
			func(at time.Duration) float64 { return min(fast(at), 4e6+gigabit(at)) }, 20 * time.Microsecond, 25 * ms, 8000,
		},
		"slow start": {func(at time.Duration) (bytes float64) {
			for trip := time.Duration(0); trip < at; trip += 2 * ms {
				bytes += min(math.Ldexp(14480, int(trip/(2*ms))), fast(min(at-trip, 2*ms)))
			}
			return bytes
		}, 2 * ms, 40 * ms, 300},
		"a sender that is descheduled": {
			func(at time.Duration) float64 { return fast(min(at, 2*ms) + max(at-6*ms, 0)) }, 20 * time.Microsecond, 12 * ms, 300,
		},
	} {
		const packet = 64 << 10
		w, now := newWindows(c.roundTrip), time.Duration(0)
		for read, enough := 0, false; !enough && now <= c.within; now += 10 * time.Microsecond {
			if arrived := int(c.stream(now)) / packet * packet; arrived > read {
				read, enough = arrived, w.add(now, arrived-read)
			}
		}
		if now > c.within {
			t.Errorf("%s: the stream goes on for over %v", name, c.within)
		} else if got := w.perByte(); got < c.want*9/10 || got > c.want*11/10 {
			t.Errorf("%s: a byte costs %d ps, want %d", name, got, c.want)
		}
	}
}

func TestARateThatIsNeverSteadyIsTimedForABoundedTime(t *testing.T) {
	for _, roundTrip := range []time.Duration{time.Microsecond, 5 * time.Millisecond, 100 * time.Millisecond} {
		w, now := newWindows(roundTrip), time.Duration(0)
		for i := 0; !w.add(now, windowBytes<<(i%2)); i++ {
			now += w.shortest
		}
		if len(w.costs) > maxWindows || now > maxStreamTime+w.shortest || w.perByte() <= 0 {
			t.Errorf("with round trips of %v, the stream took %v, and its costs were %v", roundTrip, now, w.costs)
		}
	}
}
