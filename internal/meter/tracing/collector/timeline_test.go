package collector

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/meter/tracing"
)

func TestACollectiveWaitsForTheLastToArriveWhateverItsClockSays(t *testing.T) {
	j := newTestJob(t, 100, 0, -3600_000*ms, 7*ms)
	j.collective(1, 1100*us, 100*us, 1000*us, 400*us)
	j.collective(2, 2100*us, 2000*us, 2003*us, 2001*us) // within the clocks' uncertainty
	trace := j.trace()
	for rank, want := range []struct {
		begin, waited float64
		whom          string
	}{{100, 900, "rank 1"}, {1000, 0, "nobody"}, {400, 600, "rank 1"}} {
		calls := trace.Named(rank, "allreduce")
		if e := calls[0]; e.Time != want.begin || e.End() != 1100 || e.Args.Waited != want.waited || e.Args.WaitedFor != want.whom || e.Track != "world" {
			t.Errorf("rank %d has %+v, want %+v", rank, e, want)
		}
		if e := calls[1]; e.Args.WaitedFor != "nobody" || e.Args.Seq != 2 {
			t.Errorf("rank %d then has %+v", rank, e)
		}
	}
	if wait := trace.Only(t, 0, "waiting for rank 1"); wait.Time != 100 || wait.Duration != 900 {
		t.Errorf("the wait is drawn as %+v", wait)
	}
	if trace.About.ClockUncertainty != 5 || trace.Processes[2] != "rank 2 on c" || trace.Version != 1 {
		t.Errorf("the trace is %+v, of %v", trace.About, trace.Processes)
	}
}

func TestARankThatLeavesEarlyHasNotWaitedForALaterOne(t *testing.T) {
	j := newTestJob(t, 100, 0, 0, 0)
	j.call(0, allreduce, 1, 300*us, 310*us, tracing.NoRank) // the root of a bound plan
	j.call(1, allreduce, 1, 100*us, 320*us, tracing.NoRank)
	j.call(2, allreduce, 1, 900*us, 910*us, tracing.NoRank)
	trace := j.trace()
	for rank, want := range []string{"nobody", "rank 0", "nobody"} {
		if got := trace.Only(t, rank, "allreduce").Args.WaitedFor; got != want {
			t.Errorf("rank %d has waited for %q, want %q", rank, got, want)
		}
	}
}

func TestNothingIsClaimedOfACollectiveThatNotAllHaveReported(t *testing.T) {
	j := newTestJob(t, 100, 0, 0, 0)
	j.collective(1, ms, 0, 500*us)
	if e := j.trace().Only(t, 0, "allreduce"); e.Args.WaitedFor != "" {
		t.Errorf("rank 0 has %+v", e)
	}
}

func TestCollectivesThatNeverCompleteAreForgotten(t *testing.T) {
	a := arrivals{limit: 10}
	for seq := range int64(1000) {
		a.add(collectiveID{seq: seq}, 2, arrival{})
	}
	if n := len(a.newer) + len(a.older); n > 20 || a.add(collectiveID{seq: 991}, 2, arrival{}) == nil {
		t.Errorf("%d collectives are kept, or a recent one is not", n)
	}
}

func TestALongJobKeepsItsFirstAndLatestCallsAndSaysWhatItHasDropped(t *testing.T) {
	j := newTestJob(t, 12, 0, 0)
	for seq := range int64(1000) {
		j.collective(seq+1, seq*ms+10*us, seq*ms, seq*ms)
	}
	j.calls[1] += 5 // which the rank has counted, and not reported
	j.closeAll(1000 * ms)
	trace := j.trace()
	var seqs []int
	for _, e := range trace.Named(0, "allreduce") {
		seqs = append(seqs, e.Args.Seq)
	}
	if want := []int{1, 2, 3, 998, 999, 1000}; !slices.Equal(seqs, want) {
		t.Errorf("the trace has the calls %v, want %v", seqs, want)
	}
	if gap := trace.Only(t, 0, "calls dropped"); gap.Args.Dropped != 994 || gap.Time != 2010 || gap.End() != 997_000 {
		t.Errorf("the gap is %+v", gap)
	}
	if gaps := trace.Named(1, "calls dropped"); len(gaps) != 2 || gaps[1].Args.Dropped != 5 {
		t.Errorf("the gaps of rank 1 are %+v", gaps)
	}
	if trace.About.Calls != 2005 || trace.About.Dropped != 1993 {
		t.Errorf("the trace says %+v", trace.About)
	}
	expectWords(t, j.Note(), "wrote 12 of 2005 calls", "GOMPI_TRACE_CALLS")
	expectWords(t, j.Summary(), "allreduce  8 B   2000")
}

func TestCallsThatOverlapGoInFurtherLanes(t *testing.T) {
	j := newTestJob(t, 100, 0, 0)
	j.call(0, recv, 1, 0, 500*us, 1)
	j.call(0, recv, 2, 100*us, 600*us, 1)
	j.call(0, recv, 3, 500*us-50, 700*us, 1) // only rounding has it begin before the first ends
	var tracks []string
	for _, e := range j.trace().Named(0, "recv") {
		tracks = append(tracks, e.Track)
	}
	if want := []string{"world", "world (2)", "world"}; !slices.Equal(tracks, want) {
		t.Errorf("the receives are on %q, want %q", tracks, want)
	}
}

func TestAJobThatFailsShowsHowEachRankEnded(t *testing.T) {
	j := newTestJob(t, 100, 0, 0, 0)
	j.call(0, failed, 1, ms, 9*ms, 2)
	j.report(1, 9*ms, tracing.Report{Unfinished: []tracing.Unfinished{{Call: "barrier #1 on world", Waited: 5 * time.Millisecond, Awaited: []int{2}}}})
	j.sessions[2].end()
	j.Exited(2, "was killed by signal 9")
	trace := j.trace()
	if e := trace.Only(t, 0, "allreduce (failed)"); e.Args.Error != "peer lost" || e.Args.WaitedFor != "rank 2" {
		t.Errorf("rank 0 has %+v", e)
	}
	if e := trace.Only(t, 1, "barrier (unfinished)"); e.Time != 4000 || e.End() != 9000 || e.Args.WaitedFor != "rank 2" {
		t.Errorf("rank 1 has %+v", e)
	}
	trace.Only(t, 2, "was killed by signal 9")
	expectWords(t, strings.Join(trace.About.Incomplete, "; "), "ranks 0-1 had not closed yet", "rank 2 ended without Close")
	expectWords(t, j.Summary(), "(unfinished)", "\n2     c     8ms      13ms ")
}

func TestUsersNamesStayText(t *testing.T) {
	const name = `"}],"x":</script>\` + "\n\x1b[2J\u2028"
	j := newTestJob(t, 100, 0, 0)
	j.ranks[1].host = name
	j.report(0, 0, tracing.Report{Shapes: []tracing.Description{{Name: "allreduce", Type: name + "\xff", Op: name}}})
	j.call(0, failed+1, 1, 0, 9*ms, tracing.NoRank)
	j.call(1, allreduce, 1, 8*ms, 9*ms, tracing.NoRank)
	trace := j.trace()
	if e := trace.Only(t, 0, "allreduce"); e.Args.Op != name || e.Args.Type != name+"\ufffd" || trace.Processes[1] != "rank 1 on "+name {
		t.Errorf("the call is %+v, and the ranks are %v", e, trace.Processes)
	}
	if data, err := os.ReadFile(j.options.File); err != nil || strings.Contains(string(data), "</script>") {
		t.Errorf("the file has markup, or cannot be read: %v", err)
	}
	expectWords(t, j.Summary(), `1     "}],"x":</script>\??[2J?  8ms`)
}

func TestTheLimitIsNotBlamedForCallsThatARankHasNotSent(t *testing.T) {
	j := newTestJob(t, 100, 0)
	j.calls[0] = 5
	j.collective(6, ms, 0)
	j.sessions[0].end()
	if note := j.Note(); !strings.HasSuffix(note, `job.json": ranks that have not closed had not yet sent all their short calls`) {
		t.Errorf("the note is %q", note)
	}
}
