// Package tracing is a rank's end of a job's trace. It times every call, adds up the times, and reports those and some of the
// calls to the collector, which is in gompirun or in rank 0.
//
// Methods may run concurrently unless they say otherwise. Nothing here keeps a caller's buffer.
package tracing

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// maxShapes bounds the shapes of a rank. Further ones go without the names that a program can make up.
	maxShapes = 4096
	// maxPending bounds the events that wait for a collector which is slow. Further ones are dropped.
	maxPending = 1 << 17
	// maxText is the most bytes that are kept of a name or an error.
	maxText = 200
)

// Tracer records the calls of one rank.
type Tracer struct {
	stopwatch backoff.Stopwatch
	sender    *sender // nil until Connect has succeeded

	mu      sync.Mutex
	calls   uint64
	lastEnd backoff.Lap
	first   uint64      // Welcome.First
	long    backoff.Lap // Welcome.Long
	latest  []Event     // the events that are neither long nor have failed; its capacity is twice Welcome.Latest
	backlog []Event     // those of the rank's first calls that have had to leave latest

	next    Report // what is to be sent, with the other events
	room    int    // for those
	tracks  uint32
	closed  []uint32 // tracks, which are reported once the backlog cannot refer to them
	shapes  map[shapeKey]*Shape
	used    []*Shape // since the last report
	stopped bool     // there will be no more reports
}

// New returns a tracer, which keeps no event until Connect has succeeded.
func New() *Tracer {
	return &Tracer{stopwatch: backoff.NewStopwatch(), shapes: map[shapeKey]*Shape{}, latest: make([]Event, 0, 2)}
}

// Stopwatch returns what to time calls with.
func (t *Tracer) Stopwatch() backoff.Stopwatch { return t.stopwatch }

// follow has the tracer keep what the collector asks for.
func (t *Tracer) follow(w Welcome) {
	const many = 1 << 40
	backlog := make([]Event, w.First+w.Latest)
	for i := range backlog {
		backlog[i].Index = 1 // so that no call pays for a page's first use
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.first, t.long = uint64(w.First), backoff.Lap(many*w.Long.Seconds()/t.stopwatch.Between(0, many).Seconds())
	t.latest, t.backlog, t.room = make([]Event, 0, 2*w.Latest), backlog[:0], maxPending
}

// stop keeps memory from growing once nothing is reported.
func (t *Tracer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped, t.room, t.first = true, 0, 0
}

// Shape stands for the calls that have one description, and sizes up to the same power of two.
type Shape struct {
	// These add up the calls since the last report, under the tracer's lock.
	calls                  int64
	laps, longest          backoff.Lap
	fewestBytes, mostBytes int64

	id                 uint32
	collective, failed bool
	shapeKey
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
		s = &Shape{id: uint32(len(t.shapes)), collective: d.Class == Collective, failed: d.Error != "", shapeKey: key}
		t.shapes[key] = s
		d = key.Description
		d.Type, d.Op, d.Error = Cut(d.Type), Cut(d.Op), Cut(d.Error)
		t.next.Shapes = append(t.next.Shapes, d)
	}
	return s
}

// Cut returns at most maxText bytes of a text.
func Cut(text string) string {
	if len(text) <= maxText {
		return text
	}
	return text[:maxText-len("...")] + "..."
}

// Track is one communicator of a rank.
type Track struct {
	tracer *Tracer
	id     uint32
	ends   [2]backoff.Lap // of its last two collectives, the earlier first; guarded by the tracer's lock
	broken atomic.Bool
}

// NewTrack returns the track of a communicator.
func (t *Tracer) NewTrack(context uint64, name string, size int) *Track {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped {
		t.next.Tracks = append(t.next.Tracks, TrackInfo{context, Cut(name), size})
	}
	t.tracks++
	return &Track{tracer: t, id: t.tracks - 1}
}

// Span is when a call has begun and ended, by the tracer's Stopwatch.
type Span struct{ Begin, End backoff.Lap }

// Details are the fields of an Event that not every call has.
type Details struct {
	Peer, Awaited                int32
	HostEstimate, DeviceEstimate float32
}

// Add records a call. Its arguments all fit in registers, and are stored one by one: to copy an Event that has just been
// filled in would take longer than the rest.
func (k *Track) Add(s *Shape, span Span, number, bytes int64, d Details) {
	t, took := k.tracer, max(span.End-span.Begin, 0)
	t.mu.Lock()
	if s.calls == 0 {
		t.used, s.fewestBytes = append(t.used, s), bytes
	}
	s.calls++
	s.laps += took
	s.longest, s.fewestBytes, s.mostBytes = max(s.longest, took), min(s.fewestBytes, bytes), max(s.mostBytes, bytes)
	if s.collective {
		took = span.End - k.ends[0]
		k.ends[0], k.ends[1] = k.ends[1], span.End
	}
	var e *Event
	if (took >= t.long || s.failed) && len(t.next.Events) < t.room {
		t.next.Events = append(t.next.Events, Event{})
		e = &t.next.Events[len(t.next.Events)-1]
	} else {
		if len(t.latest) == cap(t.latest) {
			t.halveLatest()
		}
		t.latest = t.latest[:len(t.latest)+1]
		e = &t.latest[len(t.latest)-1]
	}
	e.Index, e.Track, e.Shape = t.calls, k.id, s.id
	e.Begin, e.End, e.Number, e.Bytes = int64(span.Begin), int64(span.End), number, bytes
	e.Peer, e.Awaited, e.HostEstimate, e.DeviceEstimate = d.Peer, d.Awaited, d.HostEstimate, d.DeviceEstimate
	e.Previous, t.lastEnd = int64(t.lastEnd), span.End
	t.calls++
	t.mu.Unlock()
}

// halveLatest removes the older half of the latest events. The caller holds the lock.
func (t *Tracer) halveLatest() {
	older, newer := t.latest[:len(t.latest)/2], t.latest[len(t.latest)/2:]
	if older[0].Index < t.first {
		t.backlog = append(t.backlog, older...)
	}
	t.latest = append(t.latest[:0], newer...)
}

// Close says that the communicator will have no more calls.
func (k *Track) Close() {
	t := k.tracer
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped {
		t.closed = append(t.closed, k.id)
	}
}

// takeReport returns what has been recorded since its last call, and so many events of the backlog. spare is the memory for the next
// events.
func (t *Tracer) takeReport(spare []Event, fromBacklog int) Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.next
	t.next, r.Calls = Report{Events: spare[:0]}, t.calls
	r.Idle = t.stopwatch.Since(t.lastEnd)
	r.Events = append(r.Events, t.latest...)
	fromBacklog = min(fromBacklog, len(t.backlog))
	r.Events, t.backlog = append(r.Events, t.backlog[:fromBacklog]...), t.backlog[fromBacklog:]
	if len(t.backlog) == 0 {
		r.ClosedTracks, t.closed = t.closed, nil
	}
	for _, s := range t.used {
		r.Totals = append(r.Totals, Total{s.id, s.calls, t.stopwatch.Between(0, s.laps), t.stopwatch.Between(0, s.longest), s.fewestBytes, s.mostBytes})
		s.calls, s.laps, s.longest, s.mostBytes = 0, 0, 0, 0
	}
	t.latest, t.used = t.latest[:0], t.used[:0]
	return r
}
