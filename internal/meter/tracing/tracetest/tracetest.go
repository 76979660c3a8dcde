// Package tracetest reads a job's trace for tests, as a viewer would. It keeps no state.
package tracetest

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"testing"
)

// Trace is what a file holds.
type Trace struct {
	Version int `json:"gompiTrace"`
	About   struct {
		Ranks            int      `json:"ranks"`
		Calls            int      `json:"calls"`
		Dropped          int      `json:"dropped"`
		ClockUncertainty float64  `json:"clock_uncertainty_us"`
		Incomplete       []string `json:"incomplete"`
	} `json:"otherData"`
	Events    []Event        `json:"traceEvents"` // all but the labels, in the order of their times
	Processes map[int]string `json:"-"`           // by rank
}

// Event is a slice or an instant. Its times are in microseconds.
type Event struct {
	Name     string  `json:"name"`
	Phase    string  `json:"ph"`
	Category string  `json:"cat"`
	Rank     int     `json:"pid"`
	Thread   int     `json:"tid"`
	Time     float64 `json:"ts"`
	Duration float64 `json:"dur"`
	Args     Args    `json:"args"`

	Track string `json:"-"`
}

// Args are those of an event.
type Args struct {
	Name           string  `json:"name"`
	Call           string  `json:"call"`
	Seq            int     `json:"seq"`
	Peer           int     `json:"peer"`
	Tag            int     `json:"tag"`
	Bytes          int     `json:"bytes"`
	Type           string  `json:"type"`
	Op             string  `json:"op"`
	Transport      string  `json:"transport"`
	Algorithm      string  `json:"algorithm"`
	Operator       string  `json:"operator"`
	HostEstimate   float64 `json:"host_estimate_us"`
	DeviceEstimate float64 `json:"device_estimate_us"`
	WaitedFor      string  `json:"waited_for"`
	Waited         float64 `json:"waited_us"`
	Error          string  `json:"error"`
	Dropped        int     `json:"dropped"`
}

// End returns when the event ends.
func (e Event) End() float64 { return e.Time + e.Duration }

// Read reads a trace. It fails the test unless every event is on a track that has a name, and the slices of each track nest.
func Read(t testing.TB, path string) *Trace {
	t.Helper()
	trace := &Trace{Processes: map[int]string{}}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, trace)
	}
	if err != nil {
		t.Fatal(err)
	}
	tracks := map[int]string{}
	trace.Events = slices.DeleteFunc(trace.Events, func(e Event) bool {
		switch {
		case e.Phase == "M" && e.Name == "process_name":
			trace.Processes[e.Rank] = e.Args.Name
		case e.Phase == "M" && e.Name == "thread_name":
			tracks[e.Thread] = e.Args.Name
		}
		return e.Phase == "M"
	})
	slices.SortStableFunc(trace.Events, func(a, b Event) int { return cmp.Compare(a.Time, b.Time) })
	open := map[int][]Event{}
	for i := range trace.Events {
		e := &trace.Events[i]
		e.Track = tracks[e.Thread]
		around := slices.DeleteFunc(open[e.Thread], func(outer Event) bool { return outer.End() <= e.Time })
		if e.Track == "" || trace.Processes[e.Rank] == "" || e.Time < 0 || e.Duration < 0 {
			t.Fatalf("an event is out of place: %+v", *e)
		}
		if len(around) > 0 && (e.Category != "wait" || e.End() > around[0].End()) {
			t.Fatalf("%+v overlaps %+v", *e, around[0])
		}
		open[e.Thread] = append(around, *e)
	}
	return trace
}

// Named returns the events of a rank that have a name.
func (trace *Trace) Named(rank int, name string) []Event {
	return slices.DeleteFunc(slices.Clone(trace.Events), func(e Event) bool { return e.Rank != rank || e.Name != name })
}

// Only returns the one event of a rank that has a name, and fails the test if there are more or none.
func (trace *Trace) Only(t testing.TB, rank int, name string) Event {
	t.Helper()
	events := trace.Named(rank, name)
	if len(events) != 1 {
		t.Fatalf("rank %d has %d events named %q, want one", rank, len(events), name)
	}
	return events[0]
}
