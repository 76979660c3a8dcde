package backoff

import (
	"math"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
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

func TestParkedWaitsCountWhileTheyLastAndOnceAfterwards(t *testing.T) {
	var tally Counter
	first, second := tally.Begin(), tally.Begin()
	expectWaitsUntil := func(when string, read func() time.Duration) time.Duration {
		before := Now()
		got := read()
		if least, most := 2*before-first-second, 2*Now()-first-second; got < least || got > most {
			t.Errorf("%s, the tally is %v, want %v to %v", when, got, least, most)
		}
		return got
	}
	time.Sleep(time.Millisecond)
	expectWaitsUntil("during the waits", tally.Total)
	ended := expectWaitsUntil("at their end", func() time.Duration {
		tally.End(first)
		tally.End(second)
		return tally.Total()
	})
	time.Sleep(time.Millisecond)
	if got := tally.Total(); got != ended {
		t.Errorf("without waits, the tally has gone from %v to %v", ended, got)
	}
}

// forgetYields resets what the process has learnt from its yields, now and after the test.
func forgetYields(t *testing.T) {
	forget := func() {
		processor, core = processorContention{}, coreContention{}
	}
	forget()
	t.Cleanup(forget)
}

func TestOnlyAWaitThatCanBeWokenNapsOnAHoggedCore(t *testing.T) {
	const never = math.MaxInt64
	for name, test := range map[string]struct {
		hoggedUntil, contendedUntil int64
		mayNap                      bool
		want                        [2]Step
	}{
		"a free core":         {0, 0, true, [2]Step{PollAgain, PollAgain}},
		"a hogged core":       {never, 0, true, [2]Step{PollAgain, Nap}},
		"a hogged processor":  {never, never, true, [2]Step{Nap, Nap}},
		"nobody to end a nap": {never, never, false, [2]Step{PollAgain, PollAgain}},
	} {
		forgetYields(t)
		SetRanks(1, true) // so that a wait does not spin first
		t.Cleanup(func() { SetRanks(1, false) })
		var w Waiter
		var got [2]Step
		for i := range got {
			core.until.Store(test.hoggedUntil)
			processor.until.Store(test.contendedUntil)
			processor.lastGosched.Store(never)
			w.start = 0 // so that no time has passed, however slow the machine is
			got[i] = w.next(test.mayNap)
		}
		if got != test.want {
			t.Errorf("%s: the steps are %v, want %v", name, got, test.want)
		}
	}
}

func TestAWaitThatNapsStillComesToSleep(t *testing.T) {
	forgetYields(t)
	core.until.Store(math.MaxInt64)
	w := Waiter{start: Now() - contendedYield, yielding: true}
	if step := w.Next(); step != Sleep {
		t.Errorf("the step is %v", step)
	}
}

func TestANapKeepsTheProcessorUnlessTheProcessHasSeveralRanks(t *testing.T) {
	defer SetRanks(0, false)
	SetRanks(1, false)
	alone := NapLimit()
	SetRanks(2, false)
	if several := NapLimit(); !alone.keepsProcessor || several.keepsProcessor || For(time.Second).keepsProcessor {
		t.Errorf("the limits are %+v for one rank, %+v for two, and %+v for a sleep", alone, several, For(time.Second))
	}
}

func TestPollReportsWhetherADescriptorIsReady(t *testing.T) {
	for _, limit := range []Limit{For(100 * time.Microsecond), NapLimit()} {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		fds := []unix.PollFd{{Fd: int32(w.Fd()), Events: unix.POLLIN}, {Fd: int32(r.Fd()), Events: unix.POLLIN}}
		if Poll(fds, limit) {
			t.Errorf("with %+v, an empty pipe is ready", limit)
		}
		if _, err := w.Write([]byte{0}); err != nil || !Poll(fds, limit) || fds[1].Revents != unix.POLLIN {
			t.Errorf("with %+v, a pipe with a byte gave %+v, %v", limit, fds, err)
		}
		r.Close()
		w.Close()
	}
}
