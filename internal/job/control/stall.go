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
	replies := w.queryStatus(allMembers(g.Size()))
	var arrived, missing []int
	var statuses []string
	stillWaiting := false
	for member, reply := range replies {
		if activity := decodeActivity(reply.number); activity.Seq >= seq {
			arrived = append(arrived, member)
			stillWaiting = stillWaiting || activity.in(seq)
			continue
		}
		missing = append(missing, member)
		statuses = append(statuses, w.lastSeen(member, reply))
	}
	if stillWaiting {
		p.cfg.Logger.Warn(headline, "arrived", ranklist.Phrase(arrived), "missing", ranklist.Phrase(missing), "last_seen", shortList(statuses, "; "))
	}
}

func allMembers(size int) []int {
	members := make([]int, size)
	for member := range members {
		members[member] = member
	}
	return members
}

// queryStatus returns the reply of each of some members to a statusQuery. For one that does not reply in
// time, the body says what is known instead.
func (w *Watchdog) queryStatus(members []int) []message {
	p, g := w.plane, w.group
	pending, replies := make([]<-chan message, len(members)), make([]message, len(members))
	for i, member := range members {
		pending[i] = p.startRequest(g.Members[member], message{kind: statusQuery, context: g.Context})
	}
	expired := make(chan struct{})
	defer time.AfterFunc(replyWait, func() { close(expired) }).Stop()
	for i, member := range members {
		reply := &replies[i]
		select {
		case *reply = <-pending[i]:
		case <-expired:
			if len(pending[i]) > 0 {
				*reply = <-pending[i]
			}
		}
		switch limit := p.localCause(g.Members[member]); {
		case reply.kind == gone:
			reply.body = []byte(howGone(p.departure(g.Members[member])))
		case reply.kind == noReply && limit != nil:
			reply.body = fmt.Append(nil, "cannot be asked, since this rank has reached a limit: ", limit)
		case reply.kind == noReply:
			reply.body = []byte("does not answer: it may be stopped")
		}
	}
	return replies
}

func (w *Watchdog) lastSeen(member int, reply message) string {
	return fmt.Sprintf("rank %d on %s %s", member, w.plane.cfg.Job.HostName(w.group.Members[member]), reply.body)
}

// logStalledWaits logs waits other than those in collectives, the longest first. Each rank logs its own.
func (p *Plane) logStalledWaits(waits []describedWait) {
	first := &waits[0]
	details := []any{"missing", first.awaited()}
	if len(waits) > 1 {
		details = append(details, "others", statusOf(waits[1:]))
	}
	if unmatched := unmatchedOf(waits); unmatched != "" {
		details = append(details, "unmatched", unmatched)
	}
	asked, statuses := first.Missing[:min(len(first.Missing), maxListed)], make([]string, len(first.Missing))
	for i, reply := range first.Watchdog.queryStatus(asked) {
		statuses[i] = first.Watchdog.lastSeen(asked[i], reply)
	}
	if len(statuses) > 0 {
		details = append(details, "last_seen", shortList(statuses, "; "))
	}
	if p.tasks.Context().Err() == nil {
		p.cfg.Logger.Warn(fmt.Sprintf("%s has waited %v", first.callAndCaller(), p.cfg.Stall), details...)
	}
}
