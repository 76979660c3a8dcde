package main

import (
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/launch"
)

// describe writes a row for each program on each host, and then a line about MPS if the job uses it.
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
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", h.Name, via, ranklist.Column(ranks), showWords(job.Programs[i].Argv...))
			}
		}
	}
	if job.MPS {
		fmt.Fprintln(table, "Each host runs a private MPS daemon for the job.")
	}
	return table.Flush()
}

// showWords joins words with spaces. It quotes those that are empty, or contain a space or a
// character that needs escaping.
func showWords(words ...string) string {
	shown := make([]string, len(words))
	for i, word := range words {
		shown[i] = strconv.Quote(word)
		if word != "" && shown[i] == `"`+word+`"` && !strings.Contains(word, " ") {
			shown[i] = word
		}
	}
	return strings.Join(shown, " ")
}
