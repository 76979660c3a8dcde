// Package ranklist writes sets of ranks for people to read. It keeps no state.
package ranklist

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxRuns bounds the runs of consecutive ranks in a sentence.
const maxRuns = 20

// Column writes all the ranks as "0-3,8", for a table.
func Column(ranks []int) string {
	texts, _ := runs(ranks, len(ranks))
	return strings.Join(texts, ",")
}

// Phrase writes ranks as "rank 2" or "ranks 1, 4-9", cut short if there are many runs.
func Phrase(ranks []int) string {
	texts, rest := runs(ranks, maxRuns)
	list := strings.Join(texts, ", ")
	switch {
	case len(ranks) == 0:
		return "no rank"
	case slices.Min(ranks) == slices.Max(ranks):
		return "rank " + list
	case rest > 0:
		return fmt.Sprintf("ranks %s and %d more", list, rest)
	default:
		return "ranks " + list
	}
}

// runs writes at most so many runs, in ascending order, and says how many ranks are left.
func runs(ranks []int, most int) (texts []string, rest int) {
	ranks = slices.Compact(slices.Sorted(slices.Values(ranks)))
	for len(ranks) > 0 && len(texts) < most {
		n := 1
		for n < len(ranks) && ranks[n] == ranks[0]+n {
			n++
		}
		text := strconv.Itoa(ranks[0])
		if n > 1 {
			text += "-" + strconv.Itoa(ranks[n-1])
		}
		texts, ranks = append(texts, text), ranks[n:]
	}
	return texts, len(ranks)
}
