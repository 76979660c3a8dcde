package history

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gompirun/gompi/internal/fault/ranklist"
)

const (
	// maxClauses bounds the different continuations in a comparison.
	maxClauses = 8
	// Of the collectives of a continuation, the first and the last few are shown.
	firstShown, lastShown = 2, 2
)

// Compare says where the histories of some ranks part. The first clause of the result names the last collective up to
// which they agree, and each further one says what some ranks have called since. It is empty if there is nothing to tell.
func Compare(byRank map[int]History) (clauses []string) {
	ranks := slices.Sorted(maps.Keys(byRank))
	histories := make([]History, len(ranks))
	for i, rank := range ranks {
		histories[i] = byRank[rank]
	}
	if len(ranks) < 2 || !slices.ContainsFunc(histories, func(h History) bool { return len(h.Collectives)+len(h.Messages) > 0 }) {
		return nil
	}
	// Ranks that run different programs never agree on a line.
	agreed := lastAgreement(histories, true)
	if agreed == nil {
		agreed = lastAgreement(histories, false)
	}
	var opening string
	switch {
	case agreed != nil:
		opening = ranklist.Printable("they agree up to " + histories[0].Collectives[agreed[0]-1].String())
	case slices.ContainsFunc(histories, func(h History) bool { return !h.Complete }):
		opening, agreed = fmt.Sprintf("they agree on none of their last %d collectives", keptCollectives), make([]int, len(ranks))
	default:
		opening, agreed = "they have agreed on no collective yet", make([]int, len(ranks))
	}
	return append([]string{opening}, continuations(ranks, histories, agreed)...)
}

// Paragraph returns the clauses of Compare as lines that follow a table of ranks. Each begins with a line feed.
func Paragraph(byRank map[int]History) string {
	clauses := Compare(byRank)
	if len(clauses) == 0 {
		return ""
	}
	return "\nThe ranks' histories: " + strings.Join(clauses, "\n  ")
}

// lastAgreement finds the last collective that all histories have alike, with the same calls before it. It returns how many
// collectives each has up to and including that one, or nil.
func lastAgreement(histories []History, sameSite bool) []int {
	shared, conflicts := sharedContexts(histories), firstConflicts(histories)
	for _, candidate := range slices.Backward(histories[0].Collectives) {
		var ends []int
		for _, h := range histories {
			at := slices.IndexFunc(h.Collectives, func(c Call) bool {
				return c.Seq != 0 && c.Context == candidate.Context && c.Text == candidate.Text && (c.Site == candidate.Site || !sameSite)
			})
			if at < 0 {
				break
			}
			ends = append(ends, at+1)
		}
		if len(ends) == len(histories) && separates(histories, ends, shared, conflicts) {
			return ends
		}
	}
	return nil
}

// sharedContexts returns the communicators that all ranks have.
func sharedContexts(histories []History) []uint64 {
	shared := slices.Clone(histories[0].Contexts)
	for _, h := range histories {
		shared = slices.DeleteFunc(shared, func(context uint64) bool { return !slices.Contains(h.Contexts, context) })
	}
	return shared
}

// firstConflicts returns, by communicator, the first sequence number for which two ranks have different calls.
func firstConflicts(histories []History) map[uint64]uint64 {
	texts, conflicts := map[[2]uint64]string{}, map[uint64]uint64{}
	for _, h := range histories {
		for _, c := range h.Collectives {
			key := [2]uint64{c.Context, c.Seq}
			if other, seen := texts[key]; seen && c.Seq != 0 && other != c.Text && (conflicts[c.Context] == 0 || c.Seq < conflicts[c.Context]) {
				conflicts[c.Context] = c.Seq
			}
			texts[key] = c.Text
		}
	}
	return conflicts
}

// separates reports whether, on the shared communicators, all ranks have made the same calls before their ends.
func separates(histories []History, ends []int, shared []uint64, conflicts map[uint64]uint64) bool {
	for _, context := range shared {
		earliestAfter, someHaveNone := uint64(math.MaxUint64), false
		if seq := conflicts[context]; seq != 0 {
			earliestAfter = seq
		}
		var latest []uint64 // of each history that has a call before its end
		for i, h := range histories {
			own := uint64(0)
			for at, c := range h.Collectives {
				switch {
				case c.Context != context || c.Seq == 0:
				case at < ends[i]:
					own = max(own, c.Seq)
				default:
					earliestAfter = min(earliestAfter, c.Seq)
				}
			}
			if own != 0 {
				latest = append(latest, own)
			}
			someHaveNone = someHaveNone || own == 0 && h.Complete
		}
		if len(latest) > 0 && (someHaveNone || slices.Min(latest) != slices.Max(latest) || latest[0] >= earliestAfter) {
			return false
		}
	}
	return true
}

// continuation is what some ranks have all called after the agreement.
type continuation struct {
	ranks []int
	calls []Call // each has the longest wait among the ranks
}

func continuations(ranks []int, histories []History, agreed []int) (clauses []string) {
	var all []*continuation
	byText := map[string]*continuation{}
	for i, h := range histories {
		calls := append(shorten(h.Collectives[agreed[i]:]), h.Messages...)
		key := fmt.Sprint(calls)
		if byText[key] == nil {
			byText[key] = &continuation{calls: calls}
			all = append(all, byText[key])
		}
		c := byText[key]
		c.ranks = append(c.ranks, ranks[i])
		for at := range min(len(calls), len(c.calls)) {
			c.calls[at].Waited = max(c.calls[at].Waited, calls[at].Waited)
		}
	}
	slices.SortStableFunc(all, func(a, b *continuation) int { return len(a.ranks) - len(b.ranks) }) // the odd ranks first
	var rest []int
	for i, c := range all {
		if i < maxClauses-1 || i == len(all)-1 {
			clauses = append(clauses, c.String())
		} else {
			rest = append(rest, c.ranks...)
		}
	}
	if len(rest) > 0 {
		clauses = append(clauses, "left out: "+ranklist.Phrase(rest))
	}
	return clauses
}

// shorten returns a copy of some calls, in which a count stands for the middle of a long list.
func shorten(calls []Call) []Call {
	omitted := len(calls) - firstShown - lastShown
	if omitted < 2 {
		return slices.Clone(calls)
	}
	return slices.Concat(calls[:firstShown], []Call{{Text: fmt.Sprint(omitted, " more")}}, calls[len(calls)-lastShown:])
}

func (c *continuation) String() string {
	if len(c.calls) == 0 {
		return ranklist.Phrase(c.ranks) + " then called nothing"
	}
	texts := make([]string, len(c.calls))
	for i, call := range c.calls {
		texts[i] = call.String()
		if waited := call.Waited.Round(10 * time.Millisecond); waited > 0 {
			texts[i] += fmt.Sprintf(" [waited %v]", waited)
		}
	}
	return ranklist.Printable(ranklist.Phrase(c.ranks) + " then called " + strings.Join(texts, ", "))
}
