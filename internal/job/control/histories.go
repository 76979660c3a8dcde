package control

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/job/control/overlay"
	"github.com/gompirun/gompi/internal/meter/history"
)

// History returns the rank's latest calls.
func (p *Plane) History() history.History {
	p.registry.mu.Lock()
	open := slices.Collect(maps.Keys(p.registry.open))
	p.registry.mu.Unlock()
	return p.Recorder.Read(open)
}

// toCompare chooses the members whose histories a report compares: this one, some of those that it suspects, and some others.
func (w *Watchdog) toCompare(suspects, others []int) []int {
	members := slices.Concat([]int{w.group.Rank}, suspects[:min(len(suspects), maxListed)])
	for i := 0; i < len(others) && len(members) < overlay.Direct; i++ {
		if !slices.Contains(members, others[i]) {
			members = append(members, others[i])
		}
	}
	slices.Sort(members)
	return slices.Compact(members)
}

// askEach starts a survey of one rank for each of some members.
func (w *Watchdog) askEach(members []int, wait time.Duration, request message) (asked []*survey) {
	p := w.plane
	for _, member := range members {
		asked = append(asked, p.startRouted(p.tasks.Context(), question{request, wait, []int{w.group.Members[member]}}))
	}
	return asked
}

// historySurvey is a question for the histories of some members.
type historySurvey struct {
	members []int
	asked   []*survey
}

// askHistories starts asking some members, which are in ascending order. claim is the number of the request.
func (w *Watchdog) askHistories(members []int, wait time.Duration, claim uint64) historySurvey {
	return historySurvey{members, w.askEach(members, wait, message{kind: historyQuery, context: w.group.Context, number: claim})}
}

// histories is the result of a historySurvey.
type histories struct {
	byMember map[int]history.History
	absent   []int
	granted  uint64 // the claim that the lowest member which has replied has granted, or 0
}

func (s historySurvey) result() histories {
	all := histories{byMember: map[int]history.History{}}
	for i, member := range s.members {
		reply := s.asked[i].result()[0]
		h, ok := history.Decode(reply.body)
		if reply.kind != ack || !ok {
			all.absent = append(all.absent, member)
			continue
		}
		all.byMember[member] = h
		if all.granted == 0 {
			all.granted = reply.number
		}
	}
	return all
}

// attribute returns what a report says of the histories, which may be nothing.
func (h histories) attribute() []any {
	clauses := history.Compare(h.byMember)
	if len(clauses) == 0 {
		return nil
	}
	if len(h.absent) > 0 {
		clauses = append(clauses, "no answer from "+ranklist.Phrase(h.absent))
	}
	return []any{slog.String("histories", strings.Join(clauses, "; "))}
}
