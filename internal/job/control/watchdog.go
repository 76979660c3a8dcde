package control

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// checkEvery is the time between the system calls that ask whether neighbours are alive.
	checkEvery = 10 * time.Millisecond
	// A rank that has waited for firstPing pings some of the ranks that it waits for, and does so
	// again after every pingEvery. That finds communicators that have been closed, hosts that are
	// silent, and calls that differ so much that no message of one matches the other.
	firstPing = 50 * time.Millisecond
	pingEvery = 200 * time.Millisecond
)

// Watchdog is the failure detector of one communicator. It has no goroutine of its own: a call that
// has made no progress for a while tells it which members it is waiting for.
type Watchdog struct {
	plane *Plane
	group *group.Group
	comm  Comm

	collective WaitState // belongs to the goroutine that runs the communicator's collective
	scanning   atomic.Bool
	blamed     atomic.Bool

	mu       sync.Mutex
	peers    map[int]*peerState // by member
	reported uint64             // the latest collective whose stall this rank has logged
}

// WaitState is the watchdog's state for one wait. It belongs to one goroutine at a time. The zero
// value is ready, and End makes it so again.
type WaitState struct {
	listedIn            *Plane // not nil while the wait is listed in the plane's Status
	nextCheck, nextPing time.Duration
	pings               int
	stalled             bool
}

// End says that the wait is over.
func (s *WaitState) End() {
	if s.listedIn != nil {
		s.listedIn.unlistWait(s)
		*s = WaitState{}
	}
}

// check has the endpoint fail the requests that need a missing member which is gone, and returns an
// error if the host of one is silent. It reports whether it has sent pings. In a collective, c is
// the call, and otherwise it is nil.
func (w *Watchdog) check(s *WaitState, waited time.Duration, missing []int, c *call.Call) (pinged bool, err error) {
	p, now := w.plane, backoff.Now()
	if now < s.nextCheck || len(missing) == 0 {
		return false, nil
	}
	s.nextCheck = now + checkEvery
	if waited < firstPing || now >= s.nextPing {
		p.cfg.Endpoint.DrainAll()
	}
	for _, member := range missing {
		rank := w.group.Members[member]
		switch {
		case member == w.group.Rank:
		case p.neighbourIsGone(rank):
			p.cfg.Endpoint.PeerExited(rank, p.cfg.Topology.Closed(rank))
		case waited >= firstPing && !w.failIfClosed(member) && p.timedOut(rank):
			return false, w.Unreachable(member, fmt.Sprintf("no heartbeat for %v", p.cfg.Heartbeat))
		}
	}
	if waited < firstPing || now < s.nextPing {
		return false, nil
	}
	s.nextPing = now + pingEvery
	s.pings++
	m := message{kind: ping, context: w.group.Context}
	if c != nil {
		m.number, m.body = c.Seq, append(m.body, c.Signature[:]...)
	}
	// The first missing member is pinged every time, and the others in turn.
	w.startPing(missing[0], m)
	w.startPing(missing[s.pings%len(missing)], m)
	return true, nil
}

// WatchCollective is called by a collective that has made no progress for the time waited, and that
// needs the missing members in order to make any. It returns an error if the call must stop. The
// same goroutine calls EndCollective when the call is over.
func (w *Watchdog) WatchCollective(c *call.Call, waited time.Duration, missing []int) error {
	p, s := w.plane, &w.collective
	pinged, err := w.check(s, waited, missing, c)
	if err != nil || waited < firstPing {
		return err
	}
	if pinged {
		p.listWait(s, waited, w.describe(c), missing)
		if waited >= scanAfter && !w.scanning.Swap(true) {
			seq := c.Seq
			p.tasks.Go(func() { w.scan(seq) })
		}
	}
	if waited >= p.cfg.Stall && !s.stalled {
		s.stalled = true
		w.requestStallReport(c)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for member, peer := range w.peers {
		if peer.seq == c.Seq && peer.signature != c.Signature {
			return c.Mismatch(w.group.Rank, member, &peer.signature)
		}
	}
	return nil
}

// EndCollective ends the wait that WatchCollective has watched, if there was one.
func (w *Watchdog) EndCollective() { w.collective.End() }

// WatchMessage is called by a send, a receive or a probe that has waited for the missing members. It
// returns an error if the call must stop. describe puts the call into words for Status.
func (w *Watchdog) WatchMessage(s *WaitState, waited time.Duration, missing []int, describe func() string) error {
	pinged, err := w.check(s, waited, missing, nil)
	if pinged {
		w.plane.listWait(s, waited, describe(), missing)
	}
	return err
}

func (w *Watchdog) describe(c *call.Call) string {
	text := fmt.Sprintf("%v #%d on %s", c.Kind, c.Seq, w.group.Name)
	if arguments := c.Describe(); arguments != "" {
		text += " (" + arguments + ")"
	}
	return text
}
