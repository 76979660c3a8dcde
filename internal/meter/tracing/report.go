package tracing

import "time"

// A rank and the collector exchange gob values on a connection of their own. The rank sends a Hello and gets a Welcome. It then sends
// Reports, and gets a Pong for each that asks for one. gompirun collects from programs that were built from other versions, so
// fields keep their names and meanings.
//
// Times are nanoseconds of the sender's HostClock.

// Hello introduces a rank.
type Hello struct {
	Job        uint32 // the same for the ranks that have called Init together
	Rank, Size int
	Host       string
	Clock      string // the same for ranks whose HostClock is
}

// Welcome says how much a rank is to report, so that the collector's work does not grow with the rate of calls.
//
// Each report has the long calls and the latest few. A collective counts as long if Long has passed since the end of the last but one
// on its communicator. If one member has waited that long, this holds on all of them. The rest of the rank's first calls are sent
// too: some with each report, and all that are left when a call fails or the rank closes.
type Welcome struct {
	First    int
	Long     time.Duration
	Latest   int           // a report has at least so many of the latest calls, and at most twice as many
	Interval time.Duration // between reports
	Writes   bool          // the collector may be killed when a rank exits, and so writes the trace when a report says Broken
	OwnClock bool          // the rank has the collector's clock
}

// BusyFactor is how many times the Interval a rank pauses if it makes more than one call in each Long.
const BusyFactor = 10

// MaxFirst bounds Welcome.First.
const MaxFirst = 5_000_000

// Pong has the collector's time.
type Pong struct{ Now int64 }

// Report is what has happened since the previous one. Tracks and shapes are numbered from 0, in the order of their reports.
type Report struct {
	Tracks       []TrackInfo
	Shapes       []Description
	Events       []Event
	Totals       []Total // of all calls, also of those that have no event
	ClosedTracks []uint32
	Unfinished   []Unfinished // all of them, in place of those reported before
	Calls        uint64       // so far
	Now          int64
	Offset       *Bounds // from the latest pings
	Last         bool    // the rank leaves the job

	Idle   time.Duration // since the rank's last call has ended
	Broken bool          // a communicator is; this asks for a Pong once the trace has been written

	Ping bool // the report has nothing else, and asks for a Pong
}

// Bounds says what must be added to a rank's time to get the collector's: at least Least, and at most Most.
type Bounds struct{ Least, Most int64 }

// TrackInfo describes a communicator.
type TrackInfo struct {
	Context uint64
	Name    string
	Size    int
}

// Class says what the fields of an Event mean.
type Class uint8

// The classes.
const (
	Collective Class = iota // its Number is its sequence number
	Queued                  // the same, of a run that a device carries out without the host; it has no duration
	Message                 // its Number is its tag
	Other
)

// Route has the fields of comm.Route.
type Route struct{ Transport, Algorithm, Operator string }

// Description is what many calls have in common.
type Description struct {
	Name  string
	Class Class
	Route
	Type, Op string
	Error    string
}

// NoRank stands for a rank where there is none.
const NoRank = -1

// Event is one call that has ended.
type Event struct {
	Index      uint64 // among the rank's calls, from 0
	Begin, End int64  // readings of the Stopwatch, until they are reported
	Previous   int64  // the End of the rank's call before it, in the same way
	Number     int64
	Bytes      int64
	Track      uint32
	Shape      uint32
	// Peer is the other end of a message. Awaited is the rank that the call is known to have waited for. Both are ranks in the job.
	Peer, Awaited int32
	// These are the model's estimates in seconds, or 0 if it has made none.
	HostEstimate, DeviceEstimate float32
}

// Total adds up calls of one shape.
type Total struct {
	Shape                  uint32
	Calls                  int64
	Time, Longest          time.Duration
	FewestBytes, MostBytes int64
}

// Add adds other calls.
func (t *Total) Add(other Total) {
	if t.Calls == 0 {
		t.FewestBytes = other.FewestBytes
	}
	t.Calls += other.Calls
	t.Time += other.Time
	t.Longest = max(t.Longest, other.Longest)
	t.FewestBytes, t.MostBytes = min(t.FewestBytes, other.FewestBytes), max(t.MostBytes, other.MostBytes)
}

// Unfinished is a call that is still waiting.
type Unfinished struct {
	Context uint64
	Call    string // as a stall report describes it
	Waited  time.Duration
	Awaited []int // ranks in the job, if it needs all of them
}
