package tracing

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// newTracer returns a tracer whose stopwatch counts nanoseconds, as if it had connected.
func newTracer(first int) *Tracer {
	t := New()
	t.stopwatch = backoff.Stopwatch{}
	t.follow(Welcome{First: first, Long: 100, Latest: 2})
	return t
}

func numbers(r Report) (all []int64) {
	for _, e := range r.Events {
		all = append(all, e.Number)
	}
	slices.Sort(all)
	return all
}

func TestARankReportsItsFirstItsLongAndItsLatestCallsAndCountsAll(t *testing.T) {
	tracer := newTracer(4)
	track, shape := tracer.NewTrack(0, "world", 2), tracer.Shape(Description{Name: "allreduce"}, 8)
	now := backoff.Lap(0)
	for seq := range int64(50) {
		took := backoff.Lap(5)
		switch seq {
		case 20:
			took = 500
		case 30:
			now += 500 // the rank is late, so the others' calls are long
		}
		track.Add(shape, Span{now, now + took}, seq, 8, Details{})
		now += took
	}
	r := tracer.takeReport(nil, 2)
	if got, want := numbers(r), []int64{0, 1, 20, 21, 30, 31, 46, 47, 48, 49}; !slices.Equal(got, want) {
		t.Errorf("the calls %v are reported, want %v", got, want)
	}
	if want := []Total{{Calls: 50, Time: 49*5 + 500, Longest: 500, FewestBytes: 8, MostBytes: 8}}; !slices.Equal(r.Totals, want) || r.Calls != 50 {
		t.Errorf("the totals of %d calls are %+v, want %+v", r.Calls, r.Totals, want)
	}
	track.Close()
	if r := tracer.takeReport(nil, 0); len(r.Events)+len(r.Totals)+len(r.Shapes)+len(r.Tracks)+len(r.ClosedTracks) != 0 {
		t.Errorf("the next report has %+v", r)
	}
	if r := tracer.takeReport(nil, 2); !slices.Equal(numbers(r), []int64{2, 3}) || len(r.ClosedTracks) != 1 {
		t.Errorf("the report with the rest of the first calls has %+v", r)
	}
}

func TestMemoryIsBoundedWhileNothingIsSent(t *testing.T) {
	tracer := newTracer(0)
	track := tracer.NewTrack(0, "world", 2)
	for i := range maxPending + 100 {
		d := Description{Name: "allreduce", Op: fmt.Sprint("scaled by ", i%(2*maxShapes)) + strings.Repeat("x", maxText)}
		track.Add(tracer.Shape(d, 8), Span{0, backoff.Lap(i+1) * 1000}, 0, 8, Details{})
	}
	r := tracer.takeReport(nil, 0)
	if len(r.Events) != maxPending+4 || len(r.Shapes) != maxShapes+1 || len(r.Shapes[0].Op) != maxText || r.Shapes[maxShapes].Name != "allreduce" {
		t.Errorf("the report has %d events and %d shapes", len(r.Events), len(r.Shapes))
	}
}

func TestSizesShareAClassUpToAPowerOfTwo(t *testing.T) {
	for _, class := range [][]int64{{0}, {1}, {2}, {3, 4}, {513, 1000, 1024}, {1<<40 - 1, 1 << 40}} {
		first, last := class[0], class[len(class)-1]
		if SizeClass(first) != SizeClass(last) || SizeClass(last+1) <= SizeClass(last) {
			t.Errorf("the sizes %v are not the end of one class", class)
		}
	}
}

func TestLapsAreConvertedAtTheRateBetweenTheAnchors(t *testing.T) {
	events := []Event{{Begin: 3000, End: 6000}}
	convert(events, anchor{clock: 100, lap: 0}, anchor{clock: 3100, lap: 9000})
	if e := events[0]; e.Begin != 1100 || e.End != 2100 {
		t.Errorf("the call lasts from %d to %d", e.Begin, e.End)
	}
}

func TestARankIsBusyOnlyWhileItsCallsAreShort(t *testing.T) {
	s := &sender{welcome: Welcome{Long: time.Hour}, paused: backoff.Now() - 10*time.Hour, calls: 100}
	if !s.isBusy() {
		t.Error("100 calls in the time of 10 long ones do not make the rank busy")
	}
	s.paused, s.calls = backoff.Now()-10*time.Hour, 105
	if s.isBusy() {
		t.Error("5 more calls in that time make the rank busy")
	}
}
