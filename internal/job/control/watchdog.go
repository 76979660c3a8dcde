package control

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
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

// Watchdog is the failure detector of one communicator. A collective that has made no progress for a while
// tells it which members it is waiting for. The plane's monitor finds out the same for messages.
type Watchdog struct {
	plane    *Plane
	group    *group.Group
	comm     Comm
	messages *p2p.Context

	collective     collectiveWait // belongs to the goroutine that runs the communicator's collective
	senders        senders        // belongs to the monitor
	presence       presence
	scanning       atomic.Bool
	unsynchronised atomic.Bool
	failing        atomic.Bool // the monitor has found a reason to break the communicator
	blamed         atomic.Bool

	announcing     sync.Once
	announced      atomic.Pointer[announcement]
	passingOn      atomic.Pointer[fault.Fault] // that of the first flooded notice
	notified       atomic.Bool                 // a notice of a fault has arrived that is not flooded
	deathAnnounced atomic.Bool

	histories historyReport

	mu       sync.Mutex
	missing  []int                // some of the members that the latest collective to wait for long has waited for
	peers    map[int]*memberState // by member
	reported uint64               // the latest collective whose stall this rank has logged or passed on
}

// collectiveWait is the watchdog's state for the running collective.
type collectiveWait struct {
	WaitState
	nextCheck, nextPing time.Duration
	pings               int
	stalled             bool
}

// check has the endpoint fail the requests that need a missing neighbour which is gone, and returns an
// error if the host of a missing member is silent. It reports whether it has sent pings.
func (w *Watchdog) check(c *call.Call, waited time.Duration, missing []int) (pinged bool, err error) {
	p, s, now := w.plane, &w.collective, backoff.Now()
	if now < s.nextCheck || len(missing) == 0 {
		return false, nil
	}
	s.nextCheck = now + checkEvery
	if waited < firstPing || now >= s.nextPing {
		p.drainLinks()
	}
	for _, member := range missing {
		if !p.checkNeighbour(w.group.Members[member]) && waited >= firstPing {
			if err := w.checkHeartbeat(member); err != nil {
				return false, err
			}
		}
	}
	if waited < firstPing || now < s.nextPing {
		return false, nil
	}
	s.nextPing = now + pingEvery
	s.pings++
	m := message{kind: poke, context: w.group.Context, number: c.Seq, body: slices.Clone(c.Signature[:])}
	// The first missing member is pinged every time, and the others in turn. These pings leave the monitor no
	// gap for its pokes, so they are pokes themselves.
	w.startPing(missing[0], m, 0)
	w.startPing(missing[s.pings%len(missing)], m, 0)
	return true, nil
}

// WatchCollective is called by a collective that has made no progress for the time waited, and that
// needs the missing members in order to make any. It returns an error if the call must stop. The
// same goroutine calls EndCollective when the call is over. deadline is that of the call's context, or zero.
func (w *Watchdog) WatchCollective(c *call.Call, deadline time.Time, waited time.Duration, missing []int) error {
	p, s := w.plane, &w.collective
	w.noteMissing(missing)
	pinged, err := w.check(c, waited, missing)
	if err != nil || waited < firstPing {
		return err
	}
	if pinged {
		p.listWait(&s.WaitState, inCollective, waited, Wait{Watchdog: w, Call: w.describe(c), Missing: slices.Clone(missing), Deadline: deadline})
		if waited >= scanAfter && !w.unsynchronised.Load() && !w.scanning.Swap(true) {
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
func (w *Watchdog) EndCollective() {
	if s := &w.collective; s.listedIn != nil {
		s.End()
		*s = collectiveWait{}
	}
}

func (w *Watchdog) describe(c *call.Call) string {
	text := fmt.Sprintf("%v #%d on %s", c.Kind, c.Seq, w.group.Name)
	if arguments := c.Describe(); arguments != "" {
		text += " (" + arguments + ")"
	}
	return text
}
