package tcp

import (
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

const flowRate = 12.5e6

// tuned is a tuner with a clock, to which a test gives whole windows.
type tuned struct {
	tuner
	now time.Duration
}

func (t *tuned) usage(rate float64) usage {
	t.now += minWindow
	return usage{acked: int64(rate * minWindow.Seconds()), busy: minWindow, queued: true}
}

// run gives the tuner some windows of a network that carries up to total bytes a second, and flowRate on each flow.
func (t *tuned) run(windows int, total float64) {
	for range windows {
		u := t.usage(min(flowRate*float64(max(t.wanted, 1)), total))
		switch {
		case !t.measuring(t.now):
		case t.wanted == 0:
			t.samplePrimary(u, 0, t.now)
		default:
			t.sampleStripes(u, t.wanted, t.now)
		}
		t.expire(t.now)
	}
}

func TestTheNumberOfStripesFollowsWhatTheLinkCarries(t *testing.T) {
	for flows, want := range map[float64]int{1: 0, 1.3: 0, 2: 8, 3: 16, 100: 32} {
		var tuner tuned
		tuner.run(limitedWindows+settleWindows+2, flows*flowRate)
		if tuner.wanted != want || tuner.measuring(tuner.now) {
			t.Errorf("a link of %v flows has got %d stripes, want %d and an end of the measuring: %+v", flows, tuner.wanted, want, tuner)
		}
	}
}

func TestNoTrialBeginsUnlessTheNetworkIsTheLimit(t *testing.T) {
	for name, change := range map[string]func(window int, u *usage) (writing time.Duration){
		"nothing is queued":    func(_ int, u *usage) time.Duration { u.queued = false; return 0 },
		"the receiver is slow": func(_ int, u *usage) time.Duration { u.receiverFull = u.busy / 2; return 0 },
		"the sender is slow":   func(_ int, u *usage) time.Duration { return u.busy / 2 },
		"the limit is brief":   func(window int, u *usage) time.Duration { u.queued = window%2 == 0; return 0 },
		"the flow has lately been faster": func(window int, u *usage) time.Duration {
			if window%10 > 0 {
				return 0
			}
			u.acked *= 2
			return u.busy
		},
	} {
		var tuner tuned
		for window := range 100 {
			u := tuner.usage(flowRate)
			writing := change(window, &u)
			tuner.samplePrimary(u, writing, tuner.now)
			if tuner.wanted > 0 {
				t.Errorf("%s: a trial begins in window %d", name, window)
				break
			}
		}
	}
}

func TestATrialTakesMoreWindowsWhereRanksOutnumberCores(t *testing.T) {
	defer backoff.SetRanks(1, backoff.Crowded())
	backoff.SetRanks(1, true)
	var tuner tuned
	tuner.run(crowdedWindows-1, 100*flowRate)
	early := tuner.wanted
	tuner.run(1, 100*flowRate)
	if early != 0 || tuner.wanted != firstStripes {
		t.Errorf("it wanted %d stripes before the last window, and %d after it", early, tuner.wanted)
	}
}

func TestTrialsThatFailBecomeRare(t *testing.T) {
	var tuner tuned
	tuner.run(int(time.Hour/minWindow), flowRate)
	if tuner.failures < 5 || tuner.failures > 12 {
		t.Errorf("an hour has had %d trials", tuner.failures)
	}
}

func TestStripesEndWhenTheyNoLongerGainAnything(t *testing.T) {
	for flows, life := range map[float64]time.Duration{2: shortLife, 100: longLife} {
		var tuner tuned
		tuner.run(2*settleWindows, flows*flowRate)
		had := tuner.wanted
		tuner.run(int(life/minWindow)+limitedWindows+trialWindows, flowRate)
		if had == 0 || tuner.wanted != 0 || tuner.failures != 1 {
			t.Errorf("after %d stripes and %v on a link of one flow, the tuner is %+v", had, life, tuner)
		}
	}
}

func TestATrialWithoutTrafficEnds(t *testing.T) {
	var tuner tuned
	tuner.run(limitedWindows, flowRate)
	had := tuner.wanted
	tuner.expire(tuner.now + trialLife)
	if had != firstStripes || tuner.wanted != 0 {
		t.Errorf("it has gone from %d stripes to %d", had, tuner.wanted)
	}
}

func TestASlowStripeDoesNotDecideATrial(t *testing.T) {
	var tuner tuned
	tuner.run(limitedWindows+trialWindows-1, flowRate)
	tuner.noteRetired()
	tuner.run(neededWins, 2*flowRate)
	if !tuner.proven() {
		t.Errorf("the tuner is %+v", tuner)
	}
}
