package communicator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// followAfter is how long a request must have been tested before it counts as a wait.
const followAfter = 50 * time.Millisecond

// messageWait is a long wait for messages, as the control plane sees it.
type messageWait struct {
	ops      []*operation
	anyOne   bool // one of them is enough
	withPlan bool // so is the run of a plan
	deadline time.Time
}

// list tells the control plane of a wait that is about to park, unless it has been told before.
func (w *waiter) list(ctx context.Context, requests []Request, anyOne bool) {
	if w.listed.Listed() {
		return
	}
	m := &messageWait{anyOne: anyOne}
	m.deadline, _ = ctx.Deadline()
	for _, r := range requests {
		if r.pendingMessage() {
			m.ops = append(m.ops, r.op)
		}
		m.withPlan = m.withPlan || anyOne && r.plan != nil
	}
	if len(m.ops) > 0 {
		w.ticket.Parks()
		m.ops[0].comm.watchdog.Block(&w.listed, m)
	}
}

// follow tells the control plane of a started message, once the program has polled for it for some time.
func (op *operation) follow(after time.Duration) {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.followed.Listed() || op.transfer.Done() {
		return
	}
	now := backoff.Now()
	op.firstTest = cmp.Or(op.firstTest, now)
	if waited := now - op.firstTest; waited >= after {
		op.comm.watchdog.Follow(&op.followed, waited, &messageWait{ops: []*operation{op}})
	}
}

func (op *operation) pending() bool { return !op.transfer.Done() }

func (m *messageWait) Over() bool { return !slices.ContainsFunc(m.ops, (*operation).pending) }

// Describe names the first pending message, and the members that those of its communicator wait for.
func (m *messageWait) Describe() control.Wait {
	first := m.ops[max(slices.IndexFunc(m.ops, (*operation).pending), 0)]
	c := first.comm
	w := control.Wait{Watchdog: c.watchdog, Call: first.describe(), Any: m.anyOne, Partial: m.withPlan, Deadline: m.deadline}
	others, wildcard := -1, false
	for _, op := range m.ops {
		if op != first && !op.pending() {
			continue
		}
		others++
		switch {
		case op.comm != c:
			w.Partial = w.Partial || m.anyOne
		case op.peer == match.AnyPeer:
			wildcard = true
		default:
			w.Missing = append(w.Missing, op.peer)
		}
	}
	if wildcard && (m.anyOne || len(w.Missing) == 0) {
		w.Any = true
		for member := range c.Size() {
			if member != c.Rank() {
				w.Missing = append(w.Missing, member)
			}
		}
	}
	if others > 0 {
		w.Call += fmt.Sprintf(" and %d more", others)
	}
	slices.Sort(w.Missing)
	w.Missing = slices.Compact(w.Missing)
	return w
}

func (op *operation) describe() string {
	if op.partOf != "" {
		return fmt.Sprintf("%s %d on %s", op.partOf, op.tag, op.comm.group.Name)
	}
	tag := "any tag"
	if op.tag != match.AnyTag {
		tag = fmt.Sprint("tag ", op.tag)
	}
	return fmt.Sprintf("%v on %s (%s)", op.verb, op.comm.group.Name, tag)
}
