package intranode

import (
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/colltest"
)

// scriptedClock returns a clock by which the steps of each measurement take these times: writing and reading through the
// cache, and then past it.
func scriptedClock(steps [4]time.Duration) func() time.Duration {
	var now time.Duration
	readings := 0
	return func() time.Duration {
		if readings%2 == 1 {
			now += steps[readings/2%len(steps)]
		}
		readings++
		return now
	}
}

func TestRanksAgreeOnTheirDistanceFromTimeToTime(t *testing.T) {
	const every, measuring = 32 * measuredFrom, 10
	near, far := [4]time.Duration{640, 450, 390, 930}, [4]time.Duration{2900, 1300, 390, 850}
	f := newFixture(t, 3, func(cfg *Config) { cfg.Sizes.MeasureEvery = every })
	bcast := func(bytes int) colltest.Case { return colltest.Case{Kind: coll.Bcast, Count: bytes / width} }
	expect := func(wantFar bool, bytes, rounds int, steps ...[4]time.Duration) {
		t.Helper()
		for rank, s := range steps {
			f.runners[rank].now = scriptedClock(s)
		}
		f.expect(bcast(bytes), Pull, rounds)
		for rank, r := range f.runners {
			if r.distance.far != wantFar {
				t.Errorf("rank %d has far = %v after %d bytes", rank, r.distance.far, bytes)
			}
		}
	}
	expect(false, measuredFrom-width, 1, far, far, far)
	expect(true, measuredFrom, 1+measuring, far, near, far)
	expect(true, every/2, 1, near, near, far)
	expect(false, every/2, 1+measuring)
}
