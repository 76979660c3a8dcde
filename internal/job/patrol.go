package job

import (
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// patrolAfter is how long a collective waits before it also looks for departures among the
// members that it is not waiting for.
const patrolAfter = 150 * time.Millisecond

// patrol breaks the group if a member is gone that cannot have finished a collective. It
// looks as far as the next member that waits in it too, and so patrols the rest.
func (g *Group) patrol(seq uint64) {
	defer g.patrolling.Store(false)
	for step := 1; step < g.Size(); step++ {
		member := (g.Rank + step) % g.Size()
		switch kind, a := g.activityOf(member); {
		case kind == present && a.seq() == seq && a&running != 0:
			return
		case kind == left || kind == absent:
			if g.awaitsArrivals(seq) {
				_ = g.Fail(Left(member)) // the collective's next look finds it
			}
			return
		}
	}
}

// awaitsArrivals reports whether a member has yet to call a collective, in which case none
// has finished it.
func (g *Group) awaitsArrivals(seq uint64) bool {
	for member := range g.Members {
		if kind, a := g.activityOf(member); kind == present && a.seq() < seq {
			return true
		}
	}
	return false
}

// activityOf returns a member's answer to a probe, which has no kind if it is slow to come.
func (g *Group) activityOf(member int) (noticeKind, activity) {
	j, rank := g.Job, g.Members[member]
	if asked := j.line(lineKey{peer: rank}).asked.Load(); asked != 0 && backoff.Now()-time.Duration(asked) > probeEvery {
		return 0, 0
	}
	select {
	case answer := <-j.askAside(rank, notice{noticeHead: noticeHead{Kind: probe, Context: g.Context}}):
		if j.ctx.Err() == nil {
			return answer.Kind, activity(answer.Number)
		}
	case <-time.After(probeEvery):
	}
	return 0, 0
}
