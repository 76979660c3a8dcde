package collector

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/meter/tracing"
)

const (
	maxCallRows, maxRankRows = 15, 5
	// A rank is named if it has been late by more than it has waited itself, and the difference is these shares of the job's time
	// and of its lateness.
	leastOfJob, leastOfLateness = 0.02, 0.1
)

// Summary says where the job's time has gone, and which ranks have kept the others waiting. It has no final line feed.
func (c *Collector) Summary() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var present []int
	var whole, longest, inCalls time.Duration
	for i := range c.ranks {
		if r := &c.ranks[i]; r.state != absent {
			lasted := time.Duration(r.ended - r.first)
			present, whole, longest = append(present, i), whole+lasted, max(longest, lasted)
		}
	}
	if len(present) == 0 {
		return noReports
	}
	rows := c.callRows()
	for _, row := range rows {
		inCalls += row.Time
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s ran for %s after Init, and spent %s of it in calls. Counts and times are sums over the ranks.\n",
		ranklist.Phrase(present), brief(longest), percent(inCalls, whole))
	writeCalls(&text, rows, whole)
	c.writeRanks(&text, longest)
	for _, gap := range c.gaps() {
		fmt.Fprintln(&text, "Incomplete:", gap+".")
	}
	return strings.TrimSuffix(text.String(), "\n")
}

const noReports = "no rank has reported its calls: the program has not finished comm.Init, or was built with a gompi that cannot trace; " +
	"for comm.Run, set GOMPI_TRACE or GOMPI_SUMMARY and leave out gompirun"

type callRow struct {
	name, size string
	total
}

// callRows returns the totals, the longest first. The caller holds the lock.
func (c *Collector) callRows() (rows []callRow) {
	keys := slices.SortedFunc(maps.Keys(c.totals), func(a, b totalKey) int {
		return cmp.Or(cmp.Compare(c.totals[b].Time, c.totals[a].Time), cmp.Compare(a.name, b.name), cmp.Compare(a.sizeClass, b.sizeClass))
	})
	for _, key := range keys {
		name := ranklist.Printable(key.name)
		if key.queued {
			name += " (queued)"
		}
		if t := c.totals[key]; t.Calls > 0 {
			rows = append(rows, callRow{name, sizeRange(t.FewestBytes, t.MostBytes), *t})
		}
	}
	var waiting total
	for i := range c.ranks {
		for _, u := range c.ranks[i].unfinished {
			waiting.Add(tracing.Total{Calls: 1, Time: u.Waited, Longest: u.Waited})
			waiting.waited += u.Waited
		}
	}
	if len(rows) > maxCallRows {
		rest := callRow{name: fmt.Sprintf("(%d more)", len(rows)-maxCallRows+1), size: "-"}
		for _, row := range rows[maxCallRows-1:] {
			rest.Add(row.Total)
			rest.waited += row.waited
		}
		rows = append(rows[:maxCallRows-1], rest)
	}
	if waiting.Calls > 0 {
		rows = append(rows, callRow{"(unfinished)", "-", waiting})
	}
	return rows
}

func newTable(w io.Writer, header string) *tabwriter.Writer {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, header)
	return table
}

func writeCalls(w io.Writer, rows []callRow, whole time.Duration) {
	if len(rows) == 0 {
		return
	}
	table := newTable(w, "CALL\tSIZE\tCOUNT\tTIME\tSHARE\tMEAN\tLONGEST\tWAITING")
	for _, r := range rows {
		if r.Time == 0 { // the host has not seen them run
			fmt.Fprintf(table, "%s\t%s\t%d\t-\t-\t-\t-\t-\n", r.name, r.size, r.Calls)
			continue
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\t%s\t%s\n", r.name, r.size, r.Calls, brief(r.Time), percent(r.Time, whole),
			brief(r.Time/time.Duration(r.Calls)), brief(r.Longest), percent(r.waited, r.Time))
	}
	_ = table.Flush() // a Builder takes everything
}

// writeRanks lists the ranks that have kept the others waiting. One that is late because it has waited itself is not to blame for that.
func (c *Collector) writeRanks(w io.Writer, lasted time.Duration) {
	blames := c.blames()
	net := func(rank int) time.Duration { return blames[rank].late.total - blames[rank].waited.total }
	var named []int
	for rank := range blames {
		if float64(net(rank)) > max(leastOfJob*float64(lasted), leastOfLateness*float64(blames[rank].late.total)) {
			named = append(named, rank)
		}
	}
	if len(named) == 0 {
		fmt.Fprintln(w, "No rank was late by much more than it waited itself.")
		return
	}
	slices.SortStableFunc(named, func(a, b int) int { return cmp.Compare(net(b), net(a)) })
	fmt.Fprintln(w, "The ranks that kept the others waiting:")
	table := newTable(w, "RANK\tHOST\tLATE BY\tOTHERS WAITED\tIN CALLS\tWAITED ITSELF")
	for _, rank := range named[:min(len(named), maxRankRows)] {
		b := blames[rank]
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%d\t%s\n", rank, ranklist.Printable(cmp.Or(c.ranks[rank].host, "?")),
			brief(b.late.total), brief(b.caused), b.delays, brief(b.waited.total))
	}
	_ = table.Flush() // as above
	if len(named) > maxRankRows {
		fmt.Fprintf(w, "So did %s, for less long.\n", ranklist.Phrase(named[maxRankRows:]))
	}
}

// gaps says whose reports are incomplete. The caller holds the lock.
func (c *Collector) gaps() (gaps []string) {
	byState := map[rankState][]int{}
	for i := range c.ranks {
		byState[c.ranks[i].state] = append(byState[c.ranks[i].state], i)
	}
	if ranks := byState[absent]; ranks != nil {
		gaps = append(gaps, ranklist.Phrase(ranks)+" reported nothing")
	}
	if ranks := byState[reporting]; ranks != nil {
		gaps = append(gaps, ranklist.Phrase(ranks)+" had not closed yet")
	}
	if ranks := byState[lost]; ranks != nil {
		gaps = append(gaps, fmt.Sprintf("%s ended without Close, so calls of the last %v may be missing",
			ranklist.Phrase(ranks), tracing.BusyFactor*c.welcome.Interval))
	}
	return gaps
}

// brief writes a time with three digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit).String()
}

func percent(part, whole time.Duration) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(whole, 1)))
}

func sizeRange(fewest, most int64) string {
	switch {
	case most == 0:
		return "-"
	case fewest == most:
		return size(most)
	}
	return size(fewest) + " to " + size(most)
}

func size(bytes int64) string {
	value, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; value >= 1024 && len(units) > 1; units = units[1:] {
		value /= 1024
	}
	return fmt.Sprintf("%.4g %s", value, units[0])
}
