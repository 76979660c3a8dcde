package tcp

import "time"

const (
	// reportEvery is how much of the stream's time one round of reports covers.
	reportEvery = 10 * time.Millisecond
	// A longer pause between two records counts as maxPause, unless a stripe has caused it.
	maxPause = time.Millisecond
	// The usual transit time follows about the last usualOver records that were waited for.
	usualOver = 16
	// A stripe that has held up the stream for severeHold gets severeReport, whatever the part of the time.
	severeHold = 40 * time.Millisecond
)

// delays finds the stripes that hold up the stream. A stripe does so while the receiver waits for a record on it
// that has been under way for longer than is usual. A sender with nothing to send, or a receiver that comes late,
// therefore counts against no stripe.
type delays struct {
	usual   microseconds  // the usual transit time, plus the difference between the ranks' clocks
	last    time.Duration // when the last record was complete, or 0
	elapsed time.Duration // since the last reports
	held    [slots]time.Duration
}

// note takes in a record that is complete now, and for which the receiver has waited. It reports whether
// reports are due.
func (d *delays) note(slot uint8, sent microseconds, waited, now time.Duration) bool {
	transit := inMicroseconds(now) - sent
	if d.last == 0 {
		d.usual, d.last = transit, now
	}
	excess := transit - d.usual
	held := min(max(time.Duration(excess)*time.Microsecond, 0), waited)
	if waited > 0 { // otherwise it may have arrived long ago
		d.usual += excess / usualOver
	}
	d.held[slot] += held
	d.elapsed += held + min(now-d.last-held, maxPause)
	d.last = now
	return d.elapsed >= reportEvery
}

// takeReports returns the report for each slot, and begins the next round.
func (d *delays) takeReports() (reports [slots]byte) {
	for slot, held := range d.held {
		reports[slot] = byte(min(256*held/d.elapsed, severeReport-1))
		if held >= severeHold {
			reports[slot] = severeReport
		}
	}
	d.elapsed, d.held = 0, [slots]time.Duration{}
	return reports
}
