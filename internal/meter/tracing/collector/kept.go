package collector

import (
	"cmp"
	"slices"
)

// kept holds the calls of one rank that the trace has: at most limit, of which half are its first ones, and the rest its latest.
// They arrive in any order.
type kept struct {
	limit int
	calls []*call
}

func (k *kept) add(c *call) {
	if k.limit == 0 {
		return
	}
	k.calls = append(k.calls, c)
	if len(k.calls) >= k.limit+k.limit/2 {
		k.trim()
	}
}

// trim sorts the calls, and drops those in the middle that are too many.
func (k *kept) trim() {
	slices.SortFunc(k.calls, func(a, b *call) int { return cmp.Compare(a.Index, b.Index) })
	k.calls = slices.Delete(k.calls, k.count()/2, k.count()/2+len(k.calls)-k.count())
}

func (k *kept) count() int { return min(len(k.calls), k.limit) }

// copies returns the calls in the order in which they have ended.
func (k *kept) copies() []call {
	k.trim()
	calls := make([]call, len(k.calls))
	for i, c := range k.calls {
		calls[i] = *c
	}
	return calls
}
