package control

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/callers"
)

// Wait says what a call is waiting for.
type Wait struct {
	Watchdog *Watchdog // of its communicator
	Call     string    // such as "recv on world (tag 5)"
	Missing  []int     // members; none if it waits for another call of this rank
	Any      bool      // one of the missing members is enough
	Partial  bool      // something else could end the wait too
	Deadline time.Time // of its context, or zero
}

// Waiting is a call whose wait has become long. Its methods are called from any goroutine.
type Waiting interface {
	// Over reports whether the wait has ended.
	Over() bool
	// Describe says what it is still waiting for. It is called only after Over has reported false.
	Describe() Wait
}

// Over reports false, since a Wait that is listed as it is lasts until its WaitState ends.
func (w Wait) Over() bool { return false }

// Describe returns w.
func (w Wait) Describe() Wait { return w }

// WaitState is the plane's state for one wait. It belongs to one goroutine at a time. The zero value is
// ready, and End makes it so again.
type WaitState struct {
	listedIn *Plane
}

// Listed reports whether the wait has been listed, and has not ended.
func (s *WaitState) Listed() bool { return s.listedIn != nil }

// End says that the wait is over.
func (s *WaitState) End() {
	if p := s.listedIn; p != nil {
		p.waits.mu.Lock()
		defer p.waits.mu.Unlock()
		delete(p.waits.all, s)
		s.listedIn = nil
		p.waits.blockedSince, p.waits.searched = backoff.Now(), false
	}
}

// manner is how a goroutine waits.
type manner uint8

const (
	blocking     manner = iota
	inCollective        // it blocks, and its stall is reported once for all ranks
	polling             // it does other things meanwhile, and may never end its WaitState
)

type longWait struct {
	Waiting
	manner   manner
	stack    callers.Stack
	since    time.Duration
	reported bool
}

// sweepEvery is the time between two searches for polling waits that are over.
const sweepEvery = time.Second

// waits holds the calls that have waited for a long time. Its times are readings of backoff.Now.
type waits struct {
	mu       sync.Mutex
	all      map[*WaitState]*longWait
	nextScan time.Duration // or 0 for none

	// A rank counts as blocked since the latest of its last progress and the beginning or the end of a wait.
	progress     int64
	blockedSince time.Duration
	searched     bool // for a deadlock, since then
	logged       loggedDeadlock
}

// Block lists the wait of a goroutine that is about to park, until s ends.
func (w *Watchdog) Block(s *WaitState, waiting Waiting) {
	w.plane.listWait(s, blocking, 0, waiting)
	w.plane.drainLinks()
}

// Follow lists a wait whose goroutine does not park, until s ends or the wait is over.
func (w *Watchdog) Follow(s *WaitState, waited time.Duration, waiting Waiting) {
	w.plane.listWait(s, polling, waited, waiting)
}

// listWait adds a wait, or brings it up to date.
func (p *Plane) listWait(s *WaitState, m manner, waited time.Duration, waiting Waiting) {
	now, l := backoff.Now(), &p.waits
	w := &longWait{Waiting: waiting, manner: m, since: now - waited, reported: m == inCollective}
	if !s.Listed() && m != inCollective {
		w.stack.Capture(callers.Depth)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.Listed() {
		l.all[s].Waiting = waiting
		return
	}
	s.listedIn, l.all[s] = p, w
	if due := min(w.since+p.cfg.Stall, now+sweepEvery); l.nextScan == 0 || due < l.nextScan {
		l.nextScan = due
	}
	if m != polling {
		l.blockedSince, l.searched = max(l.blockedSince, w.since), false
	}
}

// describedWait is a wait at one moment.
type describedWait struct {
	Wait
	manner manner
	caller string // a file and a line, or empty
	waited time.Duration
}

// describe returns the waits that chosen accepts, the longest first. The caller holds the lock.
func (l *waits) describe(now time.Duration, chosen func(*longWait) bool) (found []describedWait) {
	sites := map[callers.Stack]string{}
	for _, w := range l.all {
		if w.Over() || !chosen(w) {
			continue
		}
		if _, known := sites[w.stack]; !known {
			sites[w.stack] = w.stack.Site()
		}
		found = append(found, describedWait{w.Describe(), w.manner, sites[w.stack], now - w.since})
	}
	slices.SortFunc(found, func(a, b describedWait) int { return cmp.Compare(b.waited, a.waited) })
	return found
}

func (p *Plane) describeWaits() []describedWait {
	p.waits.mu.Lock()
	defer p.waits.mu.Unlock()
	return p.waits.describe(backoff.Now(), func(*longWait) bool { return true })
}

// checkWaits starts the reports that are due, and reports whether any call is waiting.
func (p *Plane) checkWaits(now time.Duration, open []*Watchdog) bool {
	l := &p.waits
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.all) == 0 {
		return false
	}
	if progress := p.progress(open); progress != l.progress {
		l.progress, l.blockedSince, l.searched = progress, now, false
	}
	if !l.searched && now-l.blockedSince >= p.cfg.Stall {
		l.searched = true
		p.tasks.Go(p.reportDeadlock)
	}
	if l.nextScan == 0 || now < l.nextScan || !l.scan(now, p.cfg.Stall) {
		return true
	}
	// Waits that began soon after the stalled one are part of its report, so reports cannot be frequent.
	stalled := l.describe(now, func(w *longWait) bool {
		due := !w.reported && now-w.since >= p.cfg.Stall/2
		w.reported = w.reported || due
		return due
	})
	if len(stalled) > 0 {
		p.tasks.Go(func() { p.logStalledWaits(stalled) })
	}
	return true
}

// scan drops the polling waits that are over, and reports whether another has stalled and not been reported.
func (l *waits) scan(now, stall time.Duration) (stalled bool) {
	l.nextScan = now + sweepEvery
	for s, w := range l.all {
		switch due := w.since + stall; {
		case w.manner == polling && w.Over():
			delete(l.all, s)
		case w.reported:
		case due <= now:
			stalled = true
		default:
			l.nextScan = min(l.nextScan, due)
		}
	}
	return stalled
}

// progress returns a number that changes whenever a message moves, a collective begins, or a call begins to wait
// for a started one.
func (p *Plane) progress(open []*Watchdog) (n int64) {
	for _, t := range p.cfg.Endpoint.Traffic() {
		n += t.Sent + t.Received
	}
	for _, w := range open {
		n += 2 * int64(w.comm.Activity().Seq)
		if !w.comm.InBackground() {
			n++
		}
	}
	return n
}

// maxUnfinished bounds the waits that a trace is told of at one time.
const maxUnfinished = 32

// Unfinished returns some of the calls that have been waiting for at least a given time.
func (p *Plane) Unfinished(atLeast time.Duration) (found []tracing.Unfinished) {
	l, now, chosen := &p.waits, backoff.Now(), 0
	l.mu.Lock()
	waits := l.describe(now, func(w *longWait) bool {
		if now-w.since >= atLeast {
			chosen++
		}
		return now-w.since >= atLeast && chosen <= maxUnfinished
	})
	l.mu.Unlock()
	for _, w := range waits {
		g := w.Watchdog.group
		u := tracing.Unfinished{Context: g.Context, Call: w.callAndCaller(), Waited: w.waited}
		for i := 0; i < min(len(w.Missing), maxSearched) && !w.Any; i++ {
			u.Awaited = append(u.Awaited, g.Members[w.Missing[i]])
		}
		found = append(found, u)
	}
	return found
}
