package collector

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/meter/tracing/tracetest"
)

const (
	us = int64(1000)
	ms = 1000 * us
)

// The shapes of every rank of a test.
const (
	allreduce = iota
	recv
	failed
)

// testJob is a collector whose ranks the test plays. Their times count from the collector's start.
type testJob struct {
	*Collector
	t        *testing.T
	sessions []*session
	skews    []int64 // by which each rank's clock is ahead
	calls    []uint64
	ends     []int64 // of each rank's latest call
}

// newTestJob returns a job whose ranks each have a clock that is ahead by its skew. Those with none have the collector's.
func newTestJob(t *testing.T, calls int, skews ...int64) *testJob {
	c, err := New(Options{File: filepath.Join(t.TempDir(), "job.json"), Calls: calls}, len(skews), "own")
	if err != nil {
		t.Fatal(err)
	}
	j := &testJob{Collector: c, t: t, skews: skews, calls: make([]uint64, len(skews)), ends: make([]int64, len(skews))}
	for rank, skew := range skews {
		hello := tracing.Hello{Rank: rank, Size: len(skews), Host: string(rune('a' + rank)), Clock: "own"}
		first := tracing.Report{
			Tracks: []tracing.TrackInfo{{Name: "world", Size: len(skews)}},
			Shapes: []tracing.Description{
				allreduce: {Name: "allreduce"}, recv: {Name: "recv", Class: tracing.Message}, failed: {Name: "allreduce", Error: "peer lost"},
			},
		}
		if skew != 0 {
			hello.Clock, first.Offset = hello.Host, &tracing.Bounds{Least: -skew - 5*us, Most: -skew + 5*us}
		}
		s, _ := c.newSession(hello)
		j.sessions = append(j.sessions, s)
		j.report(rank, 0, first)
	}
	return j
}

func (j *testJob) report(rank int, now int64, r tracing.Report) {
	r.Now, r.Calls = j.began+j.skews[rank]+now, j.calls[rank]
	r.Idle = time.Duration(now - j.ends[rank])
	if err := j.sessions[rank].take(&r); err != nil {
		j.t.Fatal(err)
	}
}

// call reports one call of 8 bytes.
func (j *testJob) call(rank int, shape uint32, number, begin, end int64, awaited int32) {
	origin := j.began + j.skews[rank]
	e := tracing.Event{
		Index: j.calls[rank], Begin: origin + begin, End: origin + end, Number: number, Bytes: 8, Shape: shape, Peer: awaited, Awaited: awaited,
	}
	e.Previous, j.ends[rank] = origin+j.ends[rank], end
	j.calls[rank]++
	total := tracing.Total{Shape: shape, Calls: 1, Time: time.Duration(end - begin), Longest: time.Duration(end - begin), FewestBytes: 8, MostBytes: 8}
	j.report(rank, end, tracing.Report{Events: []tracing.Event{e}, Totals: []tracing.Total{total}})
}

// collective reports an allreduce that ends at once on all ranks.
func (j *testJob) collective(seq, end int64, begins ...int64) {
	for rank, begin := range begins {
		j.call(rank, allreduce, seq, begin, end, tracing.NoRank)
	}
}

func (j *testJob) closeAll(now int64) {
	for rank := range j.sessions {
		j.report(rank, now, tracing.Report{Last: true})
	}
}

func (j *testJob) trace() *tracetest.Trace {
	j.t.Helper()
	if err := j.Write(); err != nil {
		j.t.Fatal(err)
	}
	return tracetest.Read(j.t, j.options.File)
}

func expectWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, w := range words {
		if !strings.Contains(text, w) {
			t.Errorf("%q does not say %q", text, w)
		}
	}
}
