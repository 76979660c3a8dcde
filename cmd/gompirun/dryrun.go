package main

import (
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/gompirun/gompi/internal/launch"
)

// describe writes a row for each program on each host.
func describe(w io.Writer, job launch.Job) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tVIA\tRANKS\tPROGRAM")
	for _, h := range job.Hosts {
		via := "local"
		if len(h.Command) > 0 {
			via = showWords(filepath.Base(h.Command[0]))
		}
		byProgram := make([][]int, len(job.Programs))
		for _, rank := range h.Ranks {
			i := job.ProgramOf(rank)
			byProgram[i] = append(byProgram[i], rank)
		}
		for i, ranks := range byProgram {
			if len(ranks) > 0 {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", h.Name, via, showRanks(ranks), showWords(job.Programs[i].Argv...))
			}
		}
	}
	return table.Flush()
}

// showRanks writes ascending ranks as "0-3,8".
func showRanks(ranks []int) string {
	var runs []string
	for len(ranks) > 0 {
		n := 1
		for n < len(ranks) && ranks[n] == ranks[0]+n {
			n++
		}
		run := strconv.Itoa(ranks[0])
		if n > 1 {
			run += "-" + strconv.Itoa(ranks[n-1])
		}
		runs, ranks = append(runs, run), ranks[n:]
	}
	return strings.Join(runs, ",")
}

// showWords quotes those words whose extent or characters would not show.
func showWords(words ...string) string {
	shown := make([]string, len(words))
	for i, word := range words {
		if shown[i] = strconv.Quote(word); word != "" && shown[i] == `"`+word+`"` && !strings.Contains(word, " ") {
			shown[i] = word
		}
	}
	return strings.Join(shown, " ")
}
