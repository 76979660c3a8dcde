package tcp

import (
	"math"
	"testing"
	"time"
)

func TestOnlyAStripeThatHoldsUpTheStreamIsReported(t *testing.T) {
	const slow, offset = 2, math.MaxInt32 - 5000 // the sender's clock wraps around
	for name, c := range map[string]struct {
		sentLate, transit, readLate time.Duration
		least, most                 byte
	}{
		"the stripe is slow":   {transit: 5 * time.Millisecond, least: 128, most: severeReport - 1},
		"the stripe stalls":    {transit: 2 * severeHold, least: severeReport, most: severeReport},
		"the sender pauses":    {sentLate: time.Second},
		"the receiver is late": {readLate: time.Second},
	} {
		var d delays
		now := time.Second
		for record, due := 0, false; !due; record++ {
			slot, sent, waited := uint8(record%4), now, 100*time.Microsecond
			switch {
			case slot != slow:
			case c.readLate > 0:
				now, waited = now+c.readLate, 0
			default:
				sent, waited = sent+c.sentLate, waited+c.sentLate+c.transit
			}
			now += waited
			due = d.note(slot, inMicroseconds(sent)+offset, waited, now)
		}
		reports := d.takeReports()
		got := reports[slow]
		reports[slow] = 0
		if got < c.least || got > c.most || reports != [slots]byte{} {
			t.Errorf("%s: its report is %d, and the others are %v", name, got, reports[:4])
		}
	}
}
