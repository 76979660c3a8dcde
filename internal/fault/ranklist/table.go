package ranklist

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"
)

// maxCell is the most characters of a cell that are shown.
const maxCell = 1000

// Row says where one rank runs, and what it is doing.
type Row struct{ Host, Where string }

// Table writes the table of ranks, given the row of each. Ranks that have the same row share it.
func Table(byRank []Row) string {
	var rows []Row
	ranks := map[Row][]int{}
	for rank, r := range byRank {
		if ranks[r] == nil {
			rows = append(rows, r)
		}
		ranks[r] = append(ranks[r], rank)
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "RANKS\tHOST\tWHERE")
	for _, r := range rows {
		fmt.Fprintf(table, "\n%s\t%s\t%s", Column(ranks[r]), Printable(r.Host), Printable(r.Where))
	}
	_ = table.Flush() // a Builder takes everything
	return text.String()
}

// Printable keeps the names of hosts, files, operators and types, which are the user's, from breaking a table or a line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, fmt.Sprintf("%.*s", maxCell, text))
}
