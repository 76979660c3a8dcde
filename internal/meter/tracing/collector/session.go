package collector

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/meter/tracing"
)

// rankState says whether a rank's reports are complete.
type rankState uint8

const (
	absent    rankState = iota // it has sent no report
	reporting                  // or was, until the collector was closed
	left                       // it has sent its last report
	lost                       // its connection has ended without that
)

// rank is what is known of one rank.
type rank struct {
	// serving is held throughout a session, so that the next begins after its last report. The collector's lock guards the rest.
	serving sync.Mutex

	state       rankState
	host        string
	clock       *clock
	first, last int64 // the times of its reports
	ended       int64 // the time of its last report, or of the end of its connection
	calls       uint64
	tracks      int // how many it has made
	kept        kept
	unfinished  []unfinished
	idle        time.Duration // at its last report, since a call had ended
	exit        string
	blame
}

// track is a communicator of one rank.
type track struct {
	tracing.TrackInfo
	job   uint32
	order int // in which its rank has made it
}

// call is an event with its references resolved.
type call struct {
	tracing.Event
	track  *track
	shape  *tracing.Description
	waited time.Duration // for the rank Awaited
	atEnd  bool          // that wait is the end of the call, and not its start
	known  bool          // Awaited is NoRank only if the call has waited for nobody
}

type unfinished struct {
	tracing.Unfinished
	track *track
}

// session is the state of one connection. A rank that calls Init again has another.
type session struct {
	collector *Collector
	job       uint32
	number    int
	rank      *rank
	before    uint64 // the calls of the rank's earlier sessions
	tracks    map[uint32]*track
	made      uint32 // tracks
	shapes    []*tracing.Description
	open      bool // it has sent a report, and not its last
}

func (c *Collector) newSession(hello tracing.Hello) (*session, tracing.Welcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, welcome := &c.ranks[hello.Rank], c.welcome
	if c.clocks[hello.Clock] == nil {
		c.clocks[hello.Clock] = new(clock)
	}
	r.host, r.clock = tracing.Cut(hello.Host), c.clocks[hello.Clock]
	welcome.OwnClock = hello.Clock == c.clock
	return &session{collector: c, job: hello.Job, number: hello.Rank, rank: r, before: r.calls, tracks: map[uint32]*track{}}, welcome
}

// end is called when the connection has ended.
func (s *session) end() {
	c := s.collector
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.open && !c.closed {
		s.rank.state, s.rank.ended = lost, max(s.rank.last, tracing.HostClock()-s.rank.clock.current())
		c.reports++
		if c.writer != nil {
			c.writer.writeSoon()
		}
	}
}

// take adds a report.
func (s *session) take(r *tracing.Report) error {
	c := s.collector
	for i := range r.Shapes {
		s.shapes = append(s.shapes, &r.Shapes[i])
	}
	if !s.isValid(r) {
		return errMalformed
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.reports++
	if r.Offset != nil {
		s.rank.clock.adjust(r.Now, *r.Offset)
	}
	for _, info := range r.Tracks {
		s.tracks[s.made] = &track{info, s.job, s.rank.tracks}
		s.made++
		s.rank.tracks++
	}
	for _, t := range r.Totals {
		c.totalOf(s.shapes[t.Shape], t.MostBytes).Add(t)
	}
	for i := range r.Events {
		s.takeEvent(&r.Events[i])
	}
	s.takeUnfinished(r.Unfinished)
	for _, id := range r.ClosedTracks {
		delete(s.tracks, id)
	}
	s.rank.first, s.rank.last, s.rank.ended = cmp.Or(s.rank.first, r.Now), r.Now, r.Now
	s.rank.calls, s.rank.idle = s.before+r.Calls, r.Idle
	s.rank.state, s.open = reporting, !r.Last
	if r.Last {
		s.rank.state = left
	}
	return nil
}

// isValid reports whether all that a report refers to exists.
func (s *session) isValid(r *tracing.Report) bool {
	isNoRank := func(rank int) bool { return rank < 0 || rank >= len(s.collector.ranks) }
	return !slices.ContainsFunc(r.Events, func(e tracing.Event) bool {
		return int(e.Shape) >= len(s.shapes) || e.Awaited != tracing.NoRank && isNoRank(int(e.Awaited))
	}) &&
		!slices.ContainsFunc(r.Totals, func(t tracing.Total) bool { return int(t.Shape) >= len(s.shapes) }) &&
		!slices.ContainsFunc(r.Unfinished, func(u tracing.Unfinished) bool { return slices.ContainsFunc(u.Awaited, isNoRank) })
}

func (s *session) takeEvent(e *tracing.Event) {
	c, t := s.collector, s.tracks[e.Track]
	if t == nil {
		return // it is a wait for a request whose communicator had been closed
	}
	k := &call{Event: *e, track: t, shape: s.shapes[e.Shape]}
	k.Index, k.End = s.before+e.Index, max(e.Begin, e.End)
	s.rank.kept.add(k)
	switch {
	case k.Awaited != tracing.NoRank:
		// While the rank completes other calls, as beside a goroutine that listens, it is not held up.
		clock := s.rank.clock
		k.atEnd = true
		c.charge(s.number, k, int(k.Awaited), clock.convert(min(max(k.Begin, k.Previous), k.End)), clock.convert(k.End))
	case k.shape.Class == tracing.Collective && k.shape.Error == "":
		c.arrive(s.number, k)
	}
}

func (s *session) takeUnfinished(all []tracing.Unfinished) {
	s.rank.unfinished = nil
	if len(all) == 0 {
		return
	}
	byContext := map[uint64]*track{}
	for _, t := range s.tracks {
		byContext[t.Context] = t
	}
	for _, u := range all {
		if t := byContext[u.Context]; t != nil {
			u.Call = tracing.Cut(u.Call)
			s.rank.unfinished = append(s.rank.unfinished, unfinished{u, t})
		}
	}
}
