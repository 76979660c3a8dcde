package collector

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/meter/tracing"
)

// snapshot is a copy of all that goes into the trace, so that reports can go on while it is written.
type snapshot struct {
	about  otherData
	origin int64
	ranks  []timeline
}

// timeline is one rank's part of a snapshot.
type timeline struct {
	number      int
	host        string
	clock       clock
	calls       []call
	made        uint64
	last, ended int64
	unfinished  []unfinished
	ending      string
}

func (c *Collector) snapshot() *snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	count := c.count()
	s := &snapshot{origin: c.began, about: otherData{Ranks: len(c.ranks), Calls: count.made, Dropped: count.made - count.kept, Incomplete: c.gaps()}}
	for i := range c.ranks {
		r := &c.ranks[i]
		if r.state == absent {
			continue
		}
		t := timeline{i, r.host, *r.clock, r.kept.copies(), r.calls, r.last, r.ended, r.unfinished, r.exit}
		t.clock.points = slices.Clone(t.clock.points)
		if r.state == lost {
			t.ending = cmp.Or(r.exit, "ended without Close")
		}
		s.ranks, s.origin = append(s.ranks, t), min(s.origin, t.clock.convert(r.first))
		s.about.ClockUncertainty = max(s.about.ClockUncertainty, microseconds(r.clock.uncertainty()))
	}
	return s
}

func (s *snapshot) write(w io.Writer) error {
	e, thread := newEventWriter(w, s.about), s.about.Ranks
	for i := range s.ranks {
		t := &s.ranks[i]
		l := layout{events: e, timeline: t, origin: s.origin, lastThread: thread, lanes: map[*track][]*lane{}}
		l.write()
		thread = l.lastThread
	}
	return e.close()
}

// layout writes one timeline. Viewers need the slices of a thread to nest, so calls that overlap on one communicator go in further
// lanes. Perfetto also needs the number of a thread to differ from those of all other threads and processes.
type layout struct {
	*timeline
	events     *eventWriter
	origin     int64
	lastThread int
	lanes      map[*track][]*lane
}

type lane struct {
	thread int
	free   int64 // from when
}

// span is a slice that has not been given a lane yet. Its times are those of the trace.
type span struct {
	begin, end int64
	track      *track
	call       *call
	unfinished *unfinished
	dropped    uint64
}

// laneLimit only orders the threads of a rank: the lanes of one communicator come together.
const laneLimit = 1000

func (l *layout) time(t int64) int64 { return l.clock.convert(t) - l.origin }

func (l *layout) write() {
	l.events.label("process", l.number, 0, fmt.Sprintf("rank %d on %s", l.number, l.host), l.number)
	notes := &track{TrackInfo: tracing.TrackInfo{Name: "notes"}, order: -1}
	spans := l.droppedSpans(notes)
	for i := range l.calls {
		k := &l.calls[i]
		spans = append(spans, span{begin: l.time(k.Begin), end: l.time(k.End), track: k.track, call: k})
	}
	for i := range l.unfinished {
		u := &l.unfinished[i]
		spans = append(spans, span{begin: l.time(l.last - int64(u.Waited)), end: l.time(l.last), track: u.track, unfinished: u})
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.begin, b.begin) })
	for i := range spans {
		l.writeSpan(&spans[i])
	}
	if l.ending != "" {
		at := l.time(l.ended)
		l.events.write(&traceEvent{
			Name: l.ending, Phase: phaseInstant, Category: "end", Scope: "t",
			Process: l.number, Thread: l.place(&span{begin: at, end: at, track: notes}), Time: microseconds(at),
		})
	}
}

// droppedSpans returns a span for each run of calls that the trace lacks.
func (l *layout) droppedSpans(notes *track) (spans []span) {
	var next uint64
	var since int64
	gap := func(index uint64, until int64) {
		if index > next {
			begin := l.time(cmp.Or(since, until))
			spans = append(spans, span{begin: begin, end: max(begin, l.time(until)), track: notes, dropped: index - next})
		}
	}
	for i := range l.calls {
		k := &l.calls[i]
		gap(k.Index, k.Begin)
		next, since = k.Index+1, k.End
	}
	gap(l.made, l.last)
	return spans
}

// place returns the thread of the first lane that is free for a span.
func (l *layout) place(s *span) int {
	// Reports convert their times one at a time, so a call that follows another may seem to begin just before that ends.
	const rounding = 200
	lanes := l.lanes[s.track]
	at := slices.IndexFunc(lanes, func(n *lane) bool { return n.free <= s.begin+rounding })
	if at < 0 {
		name := s.track.Name
		at = len(lanes)
		if at > 0 {
			name += fmt.Sprintf(" (%d)", at+1)
		}
		l.lastThread++
		lanes = append(lanes, &lane{l.lastThread, s.begin})
		l.lanes[s.track] = lanes
		l.events.label("thread", l.number, l.lastThread, name, (s.track.order+1)*laneLimit+min(at, laneLimit-1))
	}
	s.begin = max(s.begin, lanes[at].free)
	s.end = max(s.begin, s.end)
	lanes[at].free = s.end + 1 // a viewer adds start and duration in floating point
	return lanes[at].thread
}

func (l *layout) writeSpan(s *span) {
	e := traceEvent{Phase: phaseSlice, Process: l.number, Thread: l.place(s)}
	e.Time, e.Duration = microseconds(s.begin), new(microseconds(s.end-s.begin))
	var waited int64
	switch {
	case s.call != nil:
		e.Name, e.Category, e.Args = s.call.shape.Name, s.call.category(), s.call.arguments()
		waited = int64(s.call.waited)
	case s.unfinished != nil:
		name, _, _ := strings.Cut(strings.TrimPrefix(s.unfinished.Call, "bound "), " ")
		e.Name, e.Category, e.Args = name+" (unfinished)", "unfinished", &arguments{Call: s.unfinished.Call}
		if len(s.unfinished.Awaited) > 0 {
			e.Args.WaitedFor, e.Args.Waited, waited = ranklist.Phrase(s.unfinished.Awaited), *e.Duration, s.end-s.begin
		}
	default:
		e.Name, e.Category, e.Args = "calls dropped", "dropped", &arguments{Dropped: s.dropped}
	}
	if e.Category == "failed" {
		e.Name += " (failed)"
	}
	l.events.write(&e)
	// A wait is drawn within its call if it takes enough of that to be seen.
	if waited = min(waited, s.end-s.begin-1); waited >= 1000 && 10*waited >= s.end-s.begin {
		if s.call != nil && s.call.atEnd {
			e.Time = microseconds(s.end - 1 - waited)
		}
		e.Name, e.Category, e.Duration, e.Args = "waiting for "+e.Args.WaitedFor, "wait", new(microseconds(waited)), nil
		l.events.write(&e)
	}
}

func (k *call) category() string {
	switch {
	case k.shape.Error != "":
		return "failed"
	case k.shape.Class == tracing.Collective:
		return "collective"
	case k.shape.Class == tracing.Queued:
		return "queued"
	}
	return "message"
}

func (k *call) arguments() *arguments {
	d := k.shape
	a := &arguments{
		Bytes: &k.Bytes, Type: d.Type, Op: d.Op, Transport: d.Transport, Algorithm: d.Algorithm, Operator: d.Operator, Error: d.Error,
		HostEstimate: k.HostEstimate * 1e6, DeviceEstimate: k.DeviceEstimate * 1e6,
	}
	switch d.Class {
	case tracing.Collective, tracing.Queued:
		a.Seq = k.Number
	case tracing.Message:
		if k.Number >= 0 {
			a.Tag = &k.Number
		}
	}
	if k.Peer != tracing.NoRank {
		a.Peer = &k.Peer
	}
	if k.Awaited != tracing.NoRank {
		a.WaitedFor, a.Waited = fmt.Sprint("rank ", k.Awaited), microseconds(int64(k.waited))
	} else if k.known {
		a.WaitedFor = "nobody"
	}
	return a
}
