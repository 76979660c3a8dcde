package control

import (
	"fmt"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/job/control/overlay"
)

// replyWait is how long a stall report waits for a rank, which may be stopped.
const replyWait = time.Second

// requestStallReport has the stall of a collective logged, once for all ranks that wait in it.
func (w *Watchdog) requestStallReport(c *call.Call) {
	w.startStallReport(c.Seq, fmt.Sprintf("%s has waited %v", w.describe(c), w.plane.cfg.Stall))
}

// startStallReport starts passing the stall of a collective to an earlier member, or logging it if none of those
// replies, unless this rank has done so already.
func (w *Watchdog) startStallReport(seq uint64, headline string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reported < seq {
		w.reported = seq
		w.plane.tasks.Go(func() {
			if !w.passToEarlier(message{reportStall, w.group.Context, seq, []byte(headline)}) {
				w.logStall(seq, headline)
			}
		})
	}
}

// passToEarlier reports whether an earlier member sees to a request. It asks this member's parent, and then ever
// wider ranges of members.
func (w *Watchdog) passToEarlier(request message) bool {
	taken := func(first, end int) bool {
		replies := w.plane.askAll(question{request, replyWait, w.group.Members[first:end]})
		return slices.ContainsFunc(replies, func(reply message) bool { return reply.kind == ack && reply.number == passOn })
	}
	for end := w.group.Rank; end > 0; end = overlay.Parent(end) {
		if parent := overlay.Parent(end); taken(parent, parent+1) || taken(parent+1, end) {
			return true
		}
	}
	return false
}

// logStall logs which members have arrived in a collective, and what the others are doing.
func (w *Watchdog) logStall(seq uint64, headline string) {
	p, g := w.plane, w.group
	progress := make([]uint64, g.Size())
	progress[g.Rank] = w.comm.Activity().progressIn(seq)
	w.seek(message{kind: progressQuery, context: g.Context, number: seq}, replyWait, g.Size(), func(member int, reply message) bool {
		progress[member] = reply.number
		return false
	})
	if !slices.Contains(progress, running) {
		return
	}
	var arrived, missing []int
	for member, got := range progress {
		if got == notCalled {
			missing = append(missing, member)
		} else {
			arrived = append(arrived, member)
		}
	}
	compared := w.askHistories(w.toCompare(missing, arrived), replyWait, 0)
	details := []any{"arrived", ranklist.Phrase(arrived), "missing", ranklist.Phrase(missing), "last_seen", w.listLastSeen(missing)}
	details = append(details, compared.result().attribute()...)
	if p.tasks.Context().Err() == nil {
		p.cfg.Logger.Warn(headline, details...)
	}
}

// listLastSeen says what the first few of some members are doing.
func (w *Watchdog) listLastSeen(members []int) string {
	p, statuses := w.plane, make([]string, len(members))
	q := question{request: message{kind: statusQuery}, wait: replyWait}
	for _, member := range members[:min(len(members), maxListed)] {
		q.ranks = append(q.ranks, w.group.Members[member])
	}
	for i, reply := range p.askAll(q) {
		rank, status := q.ranks[i], string(reply.body)
		switch limit := p.localCause(rank); {
		case reply.kind == ack:
		case reply.kind == gone:
			status = howGone(p.departure(rank))
		case limit != nil:
			status = fmt.Sprint("cannot be asked, since this rank has reached a limit: ", limit)
		default:
			status = "does not answer: it may be stopped"
		}
		statuses[i] = fmt.Sprintf("rank %d on %s %s", members[i], p.cfg.Job.HostName(rank), status)
	}
	return shortList(statuses, "; ")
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
	asked := first.Missing
	if first.Any && len(asked) > maxListed {
		// Many ranks may wait for any member, so each asks those that follow it.
		next, _ := slices.BinarySearch(asked, first.Watchdog.group.Rank)
		asked = slices.Concat(asked[next:], asked[:next])
	}
	if len(asked) > 0 {
		w := first.Watchdog
		compared := w.askHistories(w.toCompare(asked, nil), replyWait, 0)
		details = append(details, "last_seen", w.listLastSeen(asked))
		details = append(details, compared.result().attribute()...)
	}
	if p.tasks.Context().Err() == nil {
		p.cfg.Logger.Warn(fmt.Sprintf("%s has waited %v", first.callAndCaller(), p.cfg.Stall), details...)
	}
}
