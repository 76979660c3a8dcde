package tcp

import (
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// A rate is measured over a window in which the sockets were busy for minWindow, which is several ticks of the
	// clock that the kernel counts that time with, and for windowTrips round trips, and delivered windowBytes.
	minWindow   = 40 * time.Millisecond
	windowTrips = 8
	windowBytes = 256 << 10

	// A trial begins with firstStripes, after limitedWindows in a row in which the network has limited the primary.
	firstStripes   = 8
	limitedWindows = 2
	// Where ranks outnumber cores, bytes also queue while the receiver waits for one, so it takes crowdedWindows.
	crowdedWindows = 32
	// A window does not count if it is slower than one in which the processor was the limit, since the flow is then
	// known to carry more. That knowledge fades by a factor with each window.
	peakFades = 0.99
	// The stripes are kept if neededWins of trialWindows are minGain times as fast as the primary was.
	trialWindows = 6
	neededWins   = 2
	minGain      = 1.5
	// The windows begin anew when a slow stripe is retired, up to maxRestarts times.
	maxRestarts = 4
	// Their number is doubled or quadrupled if each still carries these parts of what the primary did.
	doubleAbove, quadrupleAbove = 0.25, 0.4
	// The measuring ends when the number has stayed the same for settleWindows.
	settleWindows = 24

	// Stripes are given up after a time, to find out whether they are still needed: after trialLife if the trial has not
	// ended, after longLife if they were clearGain times as fast, and otherwise after shortLife. The last two, and
	// the pause after a trial that has failed, grow fourfold each time, up to maxLife.
	clearGain  = 4
	trialLife  = 10 * time.Second
	shortLife  = 2 * time.Second
	longLife   = time.Minute
	firstPause = 2 * time.Second
	maxLife    = 10 * time.Minute
)

// usage is what the kernel has counted for a socket, or what that has grown by for one or several.
type usage struct {
	acked        int64
	busy         time.Duration // with bytes that were not yet acknowledged
	receiverFull time.Duration // the part of busy in which the peer's receive window was the limit
	roundTrip    time.Duration // the shortest ever
	queued       bool          // there are bytes that have not been sent
}

func (u usage) since(earlier usage) usage {
	u.acked, u.busy, u.receiverFull = u.acked-earlier.acked, u.busy-earlier.busy, u.receiverFull-earlier.receiverFull
	return u
}

// window adds up the usage for one measurement.
type window struct {
	usage
	writing         time.Duration // in calls of Write
	samples, queued int
}

// add reports whether the window is complete.
func (w *window) add(u usage, writing time.Duration) bool {
	w.acked, w.busy, w.receiverFull, w.writing = w.acked+u.acked, w.busy+u.busy, w.receiverFull+u.receiverFull, w.writing+writing
	w.samples++
	if u.queued {
		w.queued++
	}
	return w.acked >= windowBytes && w.busy >= max(minWindow, windowTrips*u.roundTrip)
}

// rate returns the bytes a second while the sockets were busy.
func (w *window) rate() float64 { return float64(w.acked) / w.busy.Seconds() }

// processorLimited reports whether writing took much of the time. A rank also has to read, and to use what it reads.
func (w *window) processorLimited() bool { return 3*w.writing >= w.busy }

// networkLimited reports whether bytes had to wait, and neither for the receiver nor for this rank's processor.
func (w *window) networkLimited() bool {
	return 2*w.queued > w.samples && 4*w.receiverFull < w.busy && !w.processorLimited()
}

// tuner chooses the number of sockets for one direction of a link. It does no I/O.
type tuner struct {
	fixed  int           // the number that was set, or 0
	wanted int           // the number of stripes, or 0 for the primary alone
	until  time.Duration // the end of the stripes' life, or without stripes that of the pause

	window        window
	limited       int     // windows in a row in which the network has limited the primary
	peak          float64 // the rate of the primary when the processor was the limit
	restarts      int
	single, best  float64 // the highest rates of the primary and of the stripes, in bytes a second
	windows, wins int     // since the number last changed; and since the trial began
	failures      int     // trials in a row that have failed
	successes     int
}

func grown(d time.Duration, times int) time.Duration { return min(d<<(2*min(times, 8)), maxLife) }

// measuring reports whether the tuner has a use for samples.
func (t *tuner) measuring(now time.Duration) bool {
	if t.wanted == 0 {
		return now >= t.until
	}
	return t.fixed == 0 && t.windows < settleWindows
}

// proven reports whether the stripes have been set, or have been found to be faster.
func (t *tuner) proven() bool { return t.wanted > 0 && (t.fixed > 0 || t.wins >= neededWins) }

// samplePrimary takes in the usage of the primary after a long write.
func (t *tuner) samplePrimary(u usage, writing, now time.Duration) {
	if t.fixed > 0 {
		t.wanted = t.fixed
		return
	}
	if !t.window.add(u, writing) {
		return
	}
	w := t.window
	t.window = window{}
	t.peak *= peakFades
	if w.processorLimited() {
		t.peak = max(t.peak, w.rate())
	}
	if !w.networkLimited() || w.rate() < t.peak {
		t.limited, t.single = 0, 0
		return
	}
	t.single = max(t.single, float64(w.acked)/(w.busy-w.receiverFull).Seconds())
	t.limited++
	if t.limited >= crowdedWindows || t.limited >= limitedWindows && !backoff.Crowded() {
		t.wanted, t.until = firstStripes, now+trialLife
	}
}

// sampleStripes takes in the usage of all stripes together after a long write.
func (t *tuner) sampleStripes(u usage, stripes int, now time.Duration) {
	if !t.window.add(u, 0) {
		return
	}
	rate := t.window.rate()
	t.window, t.best = window{}, max(t.best, rate)
	t.windows++
	if rate >= minGain*t.single {
		t.wins++
	}
	switch {
	case !t.proven():
		if t.windows == trialWindows {
			t.giveUp(now)
			return
		}
	case t.best >= clearGain*t.single:
		t.until = now + grown(longLife, t.successes)
	default:
		t.until = now + grown(shortLife, t.successes)
	}
	if rate >= minGain*t.single && 2*stripes > t.wanted {
		t.grow(rate / t.single / float64(stripes))
	}
}

// grow asks for more stripes if each has carried a large part of what the primary did.
func (t *tuner) grow(part float64) {
	switch {
	case t.wanted == maxStripes:
	case part > quadrupleAbove:
		t.wanted, t.windows = min(4*t.wanted, maxStripes), 0
	case part > doubleAbove:
		t.wanted, t.windows = min(2*t.wanted, maxStripes), 0
	}
}

// noteRetired says that a slow stripe has been retired, so that the windows so far do not show what stripes can do.
func (t *tuner) noteRetired() {
	if t.wanted > 0 && t.restarts < maxRestarts {
		t.window, t.windows = window{}, 0
		t.restarts++
	}
}

// giveUp goes back to the primary, and pauses before the next trial.
func (t *tuner) giveUp(now time.Duration) {
	*t = tuner{fixed: t.fixed, peak: t.peak, until: now + grown(firstPause, t.failures), failures: t.failures + 1}
}

// expire goes back to the primary if the life of the stripes is over.
func (t *tuner) expire(now time.Duration) {
	switch {
	case t.wanted == 0 || t.fixed > 0 || now < t.until:
	case t.proven():
		*t = tuner{successes: t.successes + 1}
	default:
		t.giveUp(now)
	}
}
