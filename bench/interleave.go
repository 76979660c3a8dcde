package bench

import "time"

const (
	minRounds = 3
	maxRounds = 9
)

// A timedLoop is one of several loops whose times are to be compared.
type timedLoop struct {
	loop  loop
	cold  float64   // the seconds that its first call took
	means []float64 // the seconds per call of each of its batches

	calls int  // in a batch
	slow  bool // one call takes over a tenth of the budget, so it gets no warm-up
}

// interleave times one batch of each loop in every round, so that a drift in the machine's
// speed affects them all equally. It takes about as long as budget, unless the calls are too
// slow for minRounds to fit.
func interleave(t timer, rivals []*timedLoop, budget time.Duration) error {
	// Finding the number of calls in a batch takes about as long as a round.
	batch := budget.Seconds() / float64((maxRounds+1)*len(rivals))
	round := 0.0
	for _, r := range rivals {
		mean, err := r.calibrate(t, batch)
		if err != nil {
			return err
		}
		r.means, r.slow = []float64{r.cold, mean}, mean > budget.Seconds()/10
		round += mean * float64(r.calls)
		if !r.slow {
			round += mean
		}
	}
	rounds := min(max(int(budget.Seconds()/round), minRounds), maxRounds) | 1
	for _, r := range rivals {
		// The two calls made so far count as batches only if the call is too slow to repeat.
		if !r.slow || rounds > minRounds {
			r.means = nil
		}
	}
	for i := range rounds {
		for j := range rivals {
			if r := rivals[(i+j)%len(rivals)]; len(r.means) <= i {
				if err := r.batch(t); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// calibrate sets r.calls to the number of calls that take about the given time, and returns
// the seconds per call.
func (r *timedLoop) calibrate(t timer, seconds float64) (float64, error) {
	for calls := 1; ; calls *= 4 {
		mean, err := t(r.loop, calls)
		if err != nil {
			return 0, err
		}
		if mean*float64(calls) >= seconds/4 {
			r.calls = max(int(seconds/mean), 1)
			return mean, nil
		}
	}
}

func (r *timedLoop) batch(t timer) error {
	// The previous loop has left the caches and the device in another state, so warm them up.
	if !r.slow {
		if err := r.loop(1); err != nil {
			return err
		}
	}
	mean, err := t(r.loop, r.calls)
	r.means = append(r.means, mean)
	return err
}
