package compare

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/bench/internal/figures"
)

// A summary covers the cells of one operation, or of a whole case.
type summary struct {
	head
	Operations    int     `json:"operations,omitempty"` // of a whole case
	Sizes         int     `json:"sizes"`                // the number of cells
	GeometricMean float64 `json:"geometric_mean"`
	Least         float64 `json:"least"`
}

func summarise(h head, rows []row) summary {
	var ratios []float64
	for _, r := range rows {
		ratios = append(ratios, r.Ratio)
	}
	return summary{head: h, Sizes: len(rows), GeometricMean: figures.Rounded(figures.GeometricMean(ratios)), Least: slices.Min(ratios)}
}

// lines returns the rows, the failures and the summary of each operation, and then the summary of the case.
func (r results) lines() (lines []line) {
	var operations []string
	for _, x := range r.rows {
		operations = appendNew(operations, x.Operation)
	}
	compared := len(operations)
	for _, f := range r.failures {
		operations = appendNew(operations, f.Operation)
	}
	for _, operation := range operations {
		rows := slices.DeleteFunc(slices.Clone(r.rows), func(x row) bool { return x.Operation != operation })
		for _, x := range rows {
			lines = append(lines, x)
		}
		for _, f := range r.failures {
			if f.Operation == operation {
				lines = append(lines, f)
			}
		}
		if len(rows) > 0 {
			lines = append(lines, summarise(rows[0].head, rows))
		}
	}
	if compared > 0 {
		whole := summarise(r.head, r.rows)
		whole.Operations = compared
		lines = append(lines, whole)
	}
	return lines
}

func appendNew[T comparable](list []T, v T) []T {
	if slices.Contains(list, v) {
		return list
	}
	return append(list, v)
}

// A line is printed as its JSON form, or as a line of the table.
type line interface {
	// text returns the line of the table, which starts with the operation in a column of this width.
	text(width int) string
}

const columns = "%-*s %8s %9s %9s %6s  %-11s  %s"

func (r row) text(width int) string {
	size, spread := "-", fmt.Sprintf("%.2f-%.2f", slices.Min(r.Ratios), slices.Max(r.Ratios))
	if r.Bytes > 0 {
		size = figures.Size(r.Bytes)
	}
	last := r.Peer
	if b := r.Beside; b != nil {
		name := map[string]string{plainForm: "as a bound plan; the plain call", "start": "Start and Wait"}[b.Form]
		last = fmt.Sprintf("%-12s  (%s: %s µs, %.2f)", r.Peer, name, figures.Short(b.Micros), b.Ratio)
	}
	return fmt.Sprintf(columns, width, r.Operation, size, figures.Short(r.Micros), figures.Short(r.PeerMicros), fmt.Sprintf("%.2f", r.Ratio), spread, last)
}

func (f failure) text(width int) string { return fmt.Sprintf("%-*s  %s", width, f.Operation, f) }

func (s summary) text(width int) string {
	if s.Operation == "" {
		return fmt.Sprintf("%s, all operations: geometric mean %.2f, least %.2f\n", s.Case, s.GeometricMean, s.Least)
	}
	return fmt.Sprintf("%-*s  geometric mean %.2f, least %.2f\n", width, s.Operation, s.GeometricMean, s.Least)
}

func (r results) print(out Output) error {
	var b bytes.Buffer
	width := len("operation")
	for _, x := range r.rows {
		width = max(width, len(x.Operation))
	}
	if !out.JSON {
		runs := ""
		if r.Runs > 0 {
			runs = fmt.Sprint(", runs: ", r.Runs)
		}
		fmt.Fprintf(&b, "%s (ranks: %d, rounds: %d%s)\n", r.Case, r.Ranks, r.Rounds, runs)
		fmt.Fprintf(&b, columns+"\n", width, "operation", "size", "gompi µs", "peer µs", "ratio", "range", "best peer")
	}
	for _, l := range r.lines() {
		if !out.JSON {
			fmt.Fprintln(&b, l.text(width))
		} else if err := json.NewEncoder(&b).Encode(l); err != nil {
			return err
		}
	}
	_, err := out.Results.Write(b.Bytes())
	return err
}
