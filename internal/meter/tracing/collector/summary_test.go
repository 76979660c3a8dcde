package collector

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/meter/tracing"
)

func TestTheSummaryNamesTheRankThatIsLate(t *testing.T) {
	j := newTestJob(t, 100, 0, 0, 40*ms)
	for step := range int64(10) {
		at := step * 10 * ms
		j.collective(step+1, at+10*ms, at+ms, at+ms, at+9*ms)
	}
	j.closeAll(100 * ms)
	want := `ranks 0-2 ran for 100ms after Init, and spent 63.3% of it in calls. Counts and times are sums over the ranks.
CALL       SIZE  COUNT  TIME   SHARE  MEAN    LONGEST  WAITING
allreduce  8 B   30     190ms  63.3%  6.33ms  9ms      84.2%
The ranks that kept the others waiting:
RANK  HOST  LATE BY  OTHERS WAITED  IN CALLS  WAITED ITSELF
2     c     80ms     160ms          20        0s`
	if got := j.Summary(); got != want {
		t.Errorf("the summary is\n%s\nwant\n%s", got, want)
	}
}

func TestARankThatOnlyPassesADelayOnIsNotNamed(t *testing.T) {
	j := newTestJob(t, 100, 0, 0, 0, 0)
	for rank := 1; rank < 4; rank++ {
		j.call(rank, recv, 0, 0, 50*ms, int32(rank-1))
	}
	j.collective(1, 51*ms, 50*ms, 0, 0, 50*ms+us) // two ranks also wait for the end of the chain
	j.closeAll(51 * ms)
	if _, rows, _ := strings.Cut(j.Summary(), "WAITED ITSELF\n"); rows != "0     a     50ms     50ms           1         1µs" {
		t.Errorf("the summary is\n%s", j.Summary())
	}
}

func TestRanksThatTakeTurnsAtBeingLateAreNotNamed(t *testing.T) {
	j := newTestJob(t, 100, 0, 0)
	j.collective(1, 10*ms, 0, 9*ms)
	j.collective(2, 20*ms, 19*ms, 10*ms)
	j.closeAll(20 * ms)
	expectWords(t, j.Summary(), "81.8%\nNo rank was late")
}

func TestSizesAreWrittenInUnits(t *testing.T) {
	for want, sizes := range map[string][2]int64{"-": {0, 0}, "1000 B": {1000, 1000}, "16 KiB": {16384, 16384}, "513 B to 1.5 MiB": {513, 3 << 19}} {
		if got := sizeRange(sizes[0], sizes[1]); got != want {
			t.Errorf("%v is written as %q, want %q", sizes, got, want)
		}
	}
}

func TestRunsThatTheHostOnlyQueuesHaveARowWithoutTimes(t *testing.T) {
	j := newTestJob(t, 100, 0)
	j.report(0, 0, tracing.Report{Shapes: []tracing.Description{{Name: "allreduce", Class: tracing.Queued}}})
	j.collective(1, ms, 0)
	j.call(0, failed+1, 1, ms, ms, tracing.NoRank)
	expectWords(t, j.Summary(), "\nallreduce           8 B   1      1ms ", "\nallreduce (queued)  8 B   1      - ")
}

func namedRanks(j *testJob) (ranks []string) {
	_, rows, _ := strings.Cut(j.Summary(), "WAITED ITSELF\n")
	for row := range strings.Lines(rows) {
		ranks = append(ranks, strings.Fields(row)[0])
	}
	return ranks
}

func TestARankThatForwardsALateMessageToManyIsNotNamed(t *testing.T) {
	j := newTestJob(t, 100, 0, 0, 0, 0, 0)
	for rank := 2; rank < 5; rank++ {
		j.call(rank, recv, 0, 0, 53*ms, 0)
	}
	j.call(0, recv, 0, 0, 50*ms, 1)
	j.closeAll(54 * ms)
	if got := namedRanks(j); !slices.Equal(got, []string{"1"}) {
		t.Errorf("the ranks %v are named", got)
	}
}

func TestAGoroutineThatListensThroughoutHidesNoSlowRank(t *testing.T) {
	j := newTestJob(t, 100, 0, 0, 0)
	for step := range int64(5) {
		at := step * 10 * ms
		j.collective(step+1, at+10*ms, at+ms, at+ms, at+9*ms)
	}
	j.call(1, recv, 0, 0, 50*ms+10*us, 0)
	j.report(2, 50*ms+10*us, tracing.Report{Last: true, Unfinished: []tracing.Unfinished{{Waited: 50 * time.Millisecond, Awaited: []int{0}}}})
	j.report(0, 51*ms, tracing.Report{Last: true})
	j.report(1, 51*ms, tracing.Report{Last: true})
	if got := namedRanks(j); !slices.Equal(got, []string{"2"}) {
		t.Errorf("the ranks %v are named", got)
	}
	if wait := j.trace().Only(t, 1, "recv"); wait.Args.Waited != 10 {
		t.Errorf("the receive is %+v", wait)
	}
}

func TestCoverageIsTheUnionOfItsIntervals(t *testing.T) {
	c := coverage{limit: 4}
	for _, in := range []interval{{10, 20}, {40, 50}, {0, 5}, {15, 45}, {12, 13}, {50, 60}} {
		c.add(in)
	}
	for i := range int64(100) {
		c.add(interval{100 + 2*i, 101 + 2*i})
	}
	if c.total != 5+50+100 || len(c.recent) > c.limit {
		t.Errorf("the total is %d, of the intervals %v", c.total, c.recent)
	}
}
