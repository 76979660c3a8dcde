package ranklist

import (
	"strings"
	"testing"
)

func TestLists(t *testing.T) {
	for _, c := range []struct {
		ranks          []int
		column, phrase string
	}{
		{nil, "", "no rank"},
		{[]int{4, 4}, "4", "rank 4"},
		{[]int{1, 0}, "0-1", "ranks 0-1"},
		{[]int{8, 0, 1, 2, 2, 3}, "0-3,8", "ranks 0-3, 8"},
	} {
		if column, phrase := Column(c.ranks), Phrase(c.ranks); column != c.column || phrase != c.phrase {
			t.Errorf("%v: got %q and %q", c.ranks, column, phrase)
		}
	}
}

func TestOnlyPhrasesAreCut(t *testing.T) {
	var even []int
	for rank := 0; rank < 2000; rank += 2 {
		even = append(even, rank)
	}
	if got := Phrase(even); !strings.HasPrefix(got, "ranks 0, 2, ") || !strings.HasSuffix(got, ", 38 and 980 more") {
		t.Errorf("got %q", got)
	}
	if got := Column(even); !strings.HasSuffix(got, ",1996,1998") {
		t.Errorf("got %q", got)
	}
}
