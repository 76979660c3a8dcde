package backoff

import (
	"testing"
	"time"
)

// Each span lies between two that the system's clock has timed, however slow the machine is.
func TestStopwatchAgreesWithTheClock(t *testing.T) {
	for _, s := range []Stopwatch{{}, NewStopwatch()} {
		outer := Now()
		start := s.Start()
		inner := Now()
		time.Sleep(20 * time.Millisecond)
		inner = Now() - inner
		got := s.Since(start)
		if outer = Now() - outer; got < inner-inner/100 || got > outer+outer/100 {
			t.Errorf("%+v timed %v, want %v to %v", s, got, inner, outer)
		}
	}
}

func TestTallyHasEachWaitOnce(t *testing.T) {
	var tally Counter
	w, began := Waiter{Counter: &tally}, Now()
	const waits, nap = 2, 10 * time.Millisecond
	for range waits {
		before := tally.Total()
		for shouldSleep := false; !shouldSleep; {
			shouldSleep = w.Pause()
		}
		if got := tally.Total() - before; got < yieldFor {
			t.Errorf("a wait under way counts as %v", got)
		}
		time.Sleep(nap)
		w.Reset()
		w.Reset()
	}
	if got, least, most := tally.Total(), waits*(yieldFor+nap), Now()-began; got < least || got > most {
		t.Errorf("the tally is %v, want %v to %v", got, least, most)
	}
}
