package history

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// parse reads calls such as "a1 b2@7 a3!": collective 1 on communicator a, collective 2 on b from line 7, and another collective 3
// on a than the usual one. "..." stands for calls that have been forgotten. A rank has the communicators a and b.
func parse(calls string) History {
	h := History{Contexts: []uint64{'a', 'b'}, Complete: !strings.HasPrefix(calls, "...")}
	for word := range strings.FieldsSeq(strings.TrimPrefix(calls, "...")) {
		text, site, _ := strings.Cut(word, "@")
		c := Call{Context: uint64(text[0]), Text: text, Site: site}
		if _, err := fmt.Sscanf(strings.TrimSuffix(text[1:], "!"), "%d", &c.Seq); err != nil {
			panic(err)
		}
		h.Collectives, h.Contexts = append(h.Collectives, c), append(h.Contexts, c.Context)
	}
	return h
}

func TestWhereHistoriesPart(t *testing.T) {
	for _, c := range []struct {
		name  string
		ranks []string
		want  string
	}{
		{"one rank is behind", []string{"a1 a2 a3", "a1 a2", "a1 a2 a3"},
			"they agree up to a2; rank 1 then called nothing; ranks 0, 2 then called a3"},
		{"a mismatch", []string{"a1 a2", "a1 a2!"},
			"they agree up to a1; rank 0 then called a2; rank 1 then called a2!"},
		{"started calls match again after a mismatch", []string{"a1 a2 a3", "a1 a2! a3"},
			"they agree up to a1; rank 0 then called a2, a3; rank 1 then called a2!, a3"},
		{"a skipped call shows in the lines long before the mismatch", []string{"a1@1 a2@2 a3@1 a4@2 a5@1", "a1@1 a2@2 a3@2 a4@1 a5!@3"},
			"they agree up to a2 at 2; rank 0 then called a3 at 1, a4 at 2, a5 at 1; rank 1 then called a3 at 2, a4 at 1, a5! at 3"},
		{"an earlier call from another line is no parting", []string{"a1@1 a2@5 a3@6", "a1@2 a2@5"},
			"they agree up to a2 at 5; rank 0 then called a3 at 6; rank 1 then called nothing"},
		{"two programs", []string{"a1@x a2@x", "a1@y"},
			"they agree up to a1 at x; rank 0 then called a2 at x; rank 1 then called nothing"},
		{"opposite orders", []string{"a1 a2 b1", "a1 b1 a2"},
			"they agree up to a1; rank 0 then called a2, b1; rank 1 then called b1, a2"},
		{"opposite orders that have done no harm", []string{"a1 b1 a2 a3", "b1 a1 a2"},
			"they agree up to a2; rank 0 then called a3; rank 1 then called nothing"},
		{"a call that one rank never made", []string{"a1 b1 a2", "a1 a2"},
			"they agree up to a1; rank 0 then called b1, a2; rank 1 then called a2"},
		{"communicators that not all have", []string{"c1 a1 c2", "d1 d2 a1"},
			"they agree up to a1; rank 0 then called c2; rank 1 then called nothing"},
		{"rings that have forgotten different calls", []string{"... b7 a5 a6", "... a5"},
			"they agree up to a5; rank 0 then called a6; rank 1 then called nothing"},
		{"the first call differs", []string{"a1", "a1!"},
			"they have agreed on no collective yet; rank 0 then called a1; rank 1 then called a1!"},
		{"one rank is far ahead", []string{"... a91 a92 a93 a94 a95 a96 a97", "a1"},
			"they agree on none of their last 64 collectives; rank 0 then called a91, a92, 3 more, a96, a97; rank 1 then called a1"},
		{"nothing has been called", []string{"", ""}, ""},
		{"one rank", []string{"a1"}, ""},
	} {
		byRank := map[int]History{}
		for rank, calls := range c.ranks {
			byRank[rank] = parse(calls)
		}
		if got := strings.Join(Compare(byRank), "; "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestRanksThatDifferOnlyInTheirWaitsShareAClause(t *testing.T) {
	byRank := map[int]History{0: parse("a1 a2"), 1: parse("a1 a2"), 2: parse("a1")}
	byRank[1].Collectives[1].Waited = 3 * time.Second
	want := "\nThe ranks' histories: they agree up to a1\n  rank 2 then called nothing\n  ranks 0-1 then called a2 [waited 3s]"
	if got := Paragraph(byRank); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestManyContinuationsAreCutShortButKeepTheMostCommon(t *testing.T) {
	byRank := map[int]History{}
	for rank := range 100 {
		h := parse("a1")
		if rank < 20 {
			h.Messages = []Call{{Text: fmt.Sprint("recv\nfrom ", rank+1)}}
		}
		byRank[rank] = h
	}
	clauses := Compare(byRank)
	got := strings.Join(clauses[maxClauses-1:], "; ")
	if want := "rank 6 then called recv?from 7; ranks 20-99 then called nothing; left out: ranks 7-19"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
