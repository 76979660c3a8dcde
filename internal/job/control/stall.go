package control

import (
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault/ranklist"
)

// replyWait is how long a stall report waits for a rank, which may be stopped.
const replyWait = time.Second

// requestStallReport asks the first member that replies to log the stall of a collective. All waiting
// ranks ask the same member, so the job logs the stall once.
func (w *Watchdog) requestStallReport(c *call.Call) {
	p := w.plane
	m := message{reportStall, w.group.Context, c.Seq, fmt.Appendf(nil, "%s has waited %v", w.describe(c), p.cfg.Stall)}
	p.tasks.Go(func() {
		for _, rank := range w.group.Members {
			select {
			case reply := <-p.startRequest(rank, m):
				if reply.kind == ack {
					return
				}
			case <-time.After(replyWait):
			}
		}
	})
}

// startStallReport starts logging the stall of a collective, unless this rank has done so already.
func (w *Watchdog) startStallReport(seq uint64, headline string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reported < seq {
		w.reported = seq
		w.plane.tasks.Go(func() { w.logStall(seq, headline) })
	}
}

// logStall logs which members have arrived in a collective, and what the others are doing.
func (w *Watchdog) logStall(seq uint64, headline string) {
	p, g := w.plane, w.group
	replies := make([]<-chan message, g.Size())
	for member, rank := range g.Members {
		replies[member] = p.startRequest(rank, message{kind: statusQuery, context: g.Context})
	}
	expired := make(chan struct{})
	defer time.AfterFunc(replyWait, func() { close(expired) }).Stop()
	var arrived, missing []int
	var statuses []string
	stillWaiting := false
	for member, pending := range replies {
		reply := message{kind: ack, body: []byte("does not answer: it may be stopped")}
		select {
		case reply = <-pending:
		case <-expired:
			if len(pending) > 0 {
				reply = <-pending
			}
		}
		if reply.kind == gone {
			reply.body = []byte("has exited or closed")
		}
		if activity := decodeActivity(reply.number); activity.Seq >= seq {
			arrived = append(arrived, member)
			stillWaiting = stillWaiting || activity.in(seq)
			continue
		}
		missing = append(missing, member)
		statuses = append(statuses, fmt.Sprintf("rank %d on %s %s", member, p.cfg.Job.HostName(g.Members[member]), reply.body))
	}
	if stillWaiting {
		p.cfg.Logger.Warn(headline, "arrived", ranklist.Phrase(arrived), "missing", ranklist.Phrase(missing), "last_seen", shortList(statuses, "; "))
	}
}
