package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestMeasureFollowsThePeersMethod(t *testing.T) {
	// It takes 16 calls of 1 ms to exceed half a batch. The median of the batches is 4 ms.
	script := []float64{1, 1, 1, 1, 1, 9, 2, 4, 100, 1, 5, 3}
	var asked []int
	got := must(measure(func(_ loop, calls int) (float64, error) {
		asked = append(asked, calls)
		return script[len(asked)-1] / 1000, nil
	}, nil, must(time.ParseDuration(defaultBatch))))
	if want := append([]int{1, 2, 4, 8, 16}, slices.Repeat([]int{32}, 7)...); got != 0.004 || !slices.Equal(asked, want) {
		t.Errorf("got %v s from batches of %v, want 0.004 from %v", got, asked, want)
	}
}

func TestAllRanksGetOneTime(t *testing.T) {
	got := make([]float64, 3)
	ranktest.Run(t, len(got), comm.Config{}, func(ctx context.Context, c *comm.Comm) (err error) {
		var own time.Duration
		got[c.Rank()], err = timeTogether(ctx, c)(func(int) error {
			start := time.Now()
			time.Sleep(time.Duration(c.Rank()) * time.Millisecond)
			own = time.Since(start)
			return nil
		}, 2)
		if err == nil && got[c.Rank()] < own.Seconds()/2 {
			return fmt.Errorf("got %v s a call, after taking %v for two", got[c.Rank()], own)
		}
		return err
	})
	if slices.Min(got) != slices.Max(got) {
		t.Errorf("the ranks got %v", got)
	}
}

// timeBy returns a timer that reads a clock which the loops advance.
func timeBy(clock *float64) timer {
	return func(l loop, calls int) (float64, error) {
		start := *clock
		err := l(calls)
		return (*clock - start) / float64(calls), err
	}
}

// simulate interleaves calls of the given seconds on a clock of its own, on a machine
// that gets slower by drift each second. It returns their medians and the time spent.
func simulate(budget time.Duration, drift float64, seconds ...float64) (medians []float64, clock float64) {
	var rivals []*timedLoop
	for _, s := range seconds {
		rivals = append(rivals, &timedLoop{cold: 50 * s, loop: func(calls int) error {
			clock += float64(calls) * s * (1 + drift*clock)
			return nil
		}})
	}
	check(interleave(timeBy(&clock), rivals, budget))
	for _, r := range rivals {
		medians = append(medians, figures.Median(r.means))
	}
	return medians, clock
}

func TestInterleavingCancelsDrift(t *testing.T) {
	medians, _ := simulate(time.Second, 0.5, 1e-5, 1e-5, 1e-5)
	if spread := slices.Max(medians) / slices.Min(medians); spread > 1.05 {
		t.Errorf("equal calls differ by %.2f times: %v", spread, medians)
	}
}

func TestInterleavingKeepsToItsBudget(t *testing.T) {
	for _, seconds := range [][]float64{{1e-8, 1e-5, 1e-8}, {0.02, 1e-4, 1e-4}, {0.2, 0.3, 0.2}, {0.2, 1e-4, 1e-4}} {
		medians, spent := simulate(100*time.Millisecond, 0, seconds...)
		if limit := max(0.1, minRounds*(seconds[0]+seconds[1]+seconds[2])) * 1.3; spent > limit {
			t.Errorf("calls of %v s took %v s, want at most %v", seconds, spent, limit)
		}
		for i, got := range medians {
			if !near(got/seconds[i], 1) {
				t.Errorf("calls of %v s came out as %v", seconds, medians)
			}
		}
	}
}

// A call is quicker right after one of another loop, which has left the caches in another state.
func TestABatchOfOneCallIsWarmedUpToo(t *testing.T) {
	const steady = 4e-3
	clock, previous := 0.0, -1
	rivals := make([]*timedLoop, 3)
	for i := range rivals {
		rivals[i] = &timedLoop{cold: steady, loop: func(calls int) error {
			clock += steady * float64(calls)
			if previous != i {
				clock -= steady / 2
			}
			previous = i
			return nil
		}}
	}
	check(interleave(timeBy(&clock), rivals, 100*time.Millisecond))
	for i, r := range rivals {
		if r.calls != 1 || !near(slices.Min(r.means)/steady, 1) {
			t.Errorf("loop %d has batches of %d calls, which took %v", i, r.calls, r.means)
		}
	}
}
