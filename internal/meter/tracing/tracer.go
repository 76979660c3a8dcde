// Package tracing is a rank's end of a job's trace. It times every call, adds up the times, and reports those and some of the
// calls to the collector, which is in gompirun or in rank 0.
//
// Methods may run concurrently unless they say otherwise. Nothing here keeps a caller's buffer.
package tracing

import (
	"math/bits"
	"sync"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// maxShapes bounds the shapes of a rank. Further ones go without the names that a program can make up.
	maxShapes = 4096
	// maxPending bounds the events that wait for a collector which is slow. Further ones are dropped.
	maxPending = 1 << 17
	// MaxText is the most bytes that are kept of a name or an error.
	MaxText = 200
)

// Tracer records the calls of one rank.
type Tracer struct {
	stopwatch backoff.Stopwatch
	sender    *sender // nil until Connect has succeeded

	mu       sync.Mutex
	welcome  Welcome
	calls    uint64
	next     Report  // what is to be sent, with the events that are long or have failed
	latest   []Event // a ring of the other events
	inLatest uint64  // how many have been put there since the last report
	backlog  []Event // those of the rank's first calls that the ring has lost
	tracks   uint32
	closed   []uint32 // tracks, which are reported once the backlog cannot refer to them
	shapes   map[shapeKey]*Shape
	used     []*Shape // since the last report
}

// New returns a tracer, which keeps no event until Connect has succeeded.
func New() *Tracer {
	return &Tracer{stopwatch: backoff.NewStopwatch(), shapes: map[shapeKey]*Shape{}, latest: make([]Event, 1)}
}

// Shape stands for the calls that have one description, and sizes up to the same power of two.
type Shape struct {
	shapeKey
	total Total // since the last report
}

type shapeKey struct {
	Description
	sizeClass int
}

// SizeClass returns a number that is the same for sizes up to the same power of two, and grows with them.
func SizeClass(bytes int64) int { return bits.Len64(uint64(max(2*bytes-1, 0))) }

// Fits reports whether a call has this shape, if it has the same name.
func (s *Shape) Fits(transport string, bytes int) bool {
	return s.sizeClass == SizeClass(int64(bytes)) && s.Transport == transport
}

// Shape returns the shape of a call.
func (t *Tracer) Shape(d Description, bytes int) *Shape {
	key := shapeKey{d, SizeClass(int64(bytes))}
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.shapes[key]
	if s == nil && len(t.shapes) >= maxShapes {
		key.Type, key.Op = "", ""
		if key.Error != "" {
			key.Error = "the error is left out, since there have been too many different ones"
		}
		s = t.shapes[key]
	}
	if s == nil {
		s = &Shape{key, Total{Shape: uint32(len(t.shapes))}}
		t.shapes[key] = s
		d = key.Description
		d.Type, d.Op, d.Error = Cut(d.Type), Cut(d.Op), Cut(d.Error)
		t.next.Shapes = append(t.next.Shapes, d)
	}
	return s
}

// Cut returns at most MaxText bytes of a text.
func Cut(text string) string {
	if len(text) <= MaxText {
		return text
	}
	return text[:MaxText-len("...")] + "..."
}

// Track is one communicator of a rank.
type Track struct {
	tracer *Tracer
	id     uint32
	ends   [2]backoff.Lap // of its last two collectives, the earlier first; guarded by the tracer's lock
}

// NewTrack returns the track of a communicator.
func (t *Tracer) NewTrack(context uint64, name string, size int) *Track {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.next.Tracks = append(t.next.Tracks, TrackInfo{context, Cut(name), size})
	t.tracks++
	return &Track{tracer: t, id: t.tracks - 1}
}

// Stopwatch returns what to time the track's calls with.
func (k *Track) Stopwatch() backoff.Stopwatch { return k.tracer.stopwatch }

// Add records a call. It fills in the event's Index, Track and Shape.
func (k *Track) Add(s *Shape, e *Event) {
	t, end := k.tracer, backoff.Lap(e.End)
	took := t.stopwatch.Between(backoff.Lap(e.Begin), end)
	e.Track = k.id
	t.mu.Lock()
	e.Index, e.Shape = t.calls, s.total.Shape
	t.calls++
	if s.total.Calls == 0 {
		t.used = append(t.used, s)
	}
	s.total.Add(Total{Calls: 1, Time: took, Longest: took, FewestBytes: e.Bytes, MostBytes: e.Bytes})
	span := took
	if s.Class == Collective {
		span = t.stopwatch.Between(k.ends[0], end)
		k.ends = [2]backoff.Lap{k.ends[1], end}
	}
	if (span >= t.welcome.Long || s.Error != "") && len(t.next.Events) < t.room() {
		t.next.Events = append(t.next.Events, *e)
	} else {
		oldest := &t.latest[t.inLatest&uint64(len(t.latest)-1)]
		if oldest.Index < uint64(t.welcome.First) && t.inLatest >= uint64(len(t.latest)) {
			t.backlog = append(t.backlog, *oldest)
		}
		*oldest = *e
		t.inLatest++
	}
	t.mu.Unlock()
}

// room returns how many events may be pending. The caller holds the lock.
func (t *Tracer) room() int {
	if t.welcome.Interval == 0 {
		return 0
	}
	return maxPending
}

// Close says that the communicator will have no more calls.
func (k *Track) Close() {
	t := k.tracer
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = append(t.closed, k.id)
}

// takeReport returns what has been recorded since its last call, and so many events of the backlog. spare is the memory for the next
// events.
func (t *Tracer) takeReport(spare []Event, fromBacklog int) Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.next
	t.next, r.Calls = Report{Events: spare[:0]}, t.calls
	r.Events = append(r.Events, t.latest[:min(t.inLatest, uint64(len(t.latest)))]...)
	fromBacklog = min(fromBacklog, len(t.backlog))
	r.Events, t.backlog = append(r.Events, t.backlog[:fromBacklog]...), t.backlog[fromBacklog:]
	if len(t.backlog) == 0 {
		r.ClosedTracks, t.closed = t.closed, nil
	}
	for _, s := range t.used {
		r.Totals = append(r.Totals, s.total)
		s.total = Total{Shape: s.total.Shape}
	}
	t.inLatest, t.used = 0, t.used[:0]
	return r
}
