package collector

import (
	"encoding/json"
	"io"
)

// The trace is in the JSON form of Chrome's Trace Event Format, which Perfetto reads too. A process there is a rank, and a thread
// is a communicator.

// opening is how every trace begins. Its number is the version of what gompi puts into that format.
const opening = `{"gompiTrace":`

const formatVersion = "1"

// traceEvent is an element of traceEvents. Its times are in microseconds.
type traceEvent struct {
	Name     string     `json:"name"`
	Phase    string     `json:"ph"`
	Category string     `json:"cat,omitempty"`
	Process  int        `json:"pid"`
	Thread   int        `json:"tid"`
	Time     float64    `json:"ts"`
	Duration *float64   `json:"dur,omitempty"`
	Scope    string     `json:"s,omitempty"`
	Args     *arguments `json:"args,omitempty"`
}

// The phases that are used.
const (
	phaseSlice    = "X"
	phaseInstant  = "i"
	phaseMetadata = "M"
)

// arguments are shown for the event that is selected.
type arguments struct {
	Name      string `json:"name,omitempty"`
	SortIndex *int   `json:"sort_index,omitempty"`

	Call           string  `json:"call,omitempty"`
	Seq            int64   `json:"seq,omitempty"`
	Peer           *int32  `json:"peer,omitempty"`
	Tag            *int64  `json:"tag,omitempty"`
	Bytes          *int64  `json:"bytes,omitempty"`
	Type           string  `json:"type,omitempty"`
	Op             string  `json:"op,omitempty"`
	Transport      string  `json:"transport,omitempty"`
	Algorithm      string  `json:"algorithm,omitempty"`
	Operator       string  `json:"operator,omitempty"`
	HostEstimate   float32 `json:"host_estimate_us,omitempty"`
	DeviceEstimate float32 `json:"device_estimate_us,omitempty"`
	WaitedFor      string  `json:"waited_for,omitempty"`
	Waited         float64 `json:"waited_us,omitempty"`
	Error          string  `json:"error,omitempty"`
	Dropped        uint64  `json:"dropped,omitempty"`
}

// otherData describes the whole trace.
type otherData struct {
	Ranks            int      `json:"ranks"`
	Calls            uint64   `json:"calls"`
	Dropped          uint64   `json:"dropped"`
	ClockUncertainty float64  `json:"clock_uncertainty_us"`
	Incomplete       []string `json:"incomplete,omitempty"`
}

func microseconds(nanoseconds int64) float64 { return float64(nanoseconds) / 1000 }

// eventWriter writes one trace, with an event on each line. It keeps its first error.
type eventWriter struct {
	w       io.Writer
	encoder *json.Encoder
	started bool
	err     error
}

func newEventWriter(w io.Writer, about otherData) *eventWriter {
	e := &eventWriter{w: w, encoder: json.NewEncoder(w)}
	e.text(opening + formatVersion + `,"displayTimeUnit":"ns","otherData":`)
	if e.err == nil {
		e.err = e.encoder.Encode(about)
	}
	e.text(`,"traceEvents":[` + "\n")
	return e
}

func (e *eventWriter) text(s string) {
	if e.err == nil {
		_, e.err = io.WriteString(e.w, s)
	}
}

func (e *eventWriter) write(event *traceEvent) {
	if e.started {
		e.text(",")
	}
	e.started = true
	if e.err == nil {
		e.err = e.encoder.Encode(event)
	}
}

// label names a process or a thread, and gives it its place among the others.
func (e *eventWriter) label(kind string, process, thread int, name string, place int) {
	e.write(&traceEvent{Name: kind + "_name", Phase: phaseMetadata, Process: process, Thread: thread, Args: &arguments{Name: name}})
	e.write(&traceEvent{Name: kind + "_sort_index", Phase: phaseMetadata, Process: process, Thread: thread, Args: &arguments{SortIndex: &place}})
}

func (e *eventWriter) close() error {
	e.text("]}\n")
	return e.err
}
