package compare

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
)

// savedRuns are the lines of one case from several runs.
type savedRuns struct {
	cells    [][]row // the runs of each cell
	failures []failure
}

// Combine prints the median over saved runs of each cell. The files hold the JSON lines of [Comparison.Run].
func Combine(files []string, out Output) error {
	var order []string
	cases := map[string]*savedRuns{}
	for _, file := range files {
		rows, failures, err := readRun(file)
		if err != nil {
			return err
		}
		for _, r := range rows {
			order, cases[r.Case] = appendNew(order, r.Case), cmp.Or(cases[r.Case], &savedRuns{})
			cases[r.Case].add(r)
		}
		for _, f := range failures {
			if s := cases[f.Case]; s != nil {
				s.failures = appendNew(s.failures, f)
			}
		}
	}
	for _, name := range order {
		r := results{head: cases[name].cells[0][0].head, failures: cases[name].failures}
		r.Operation, r.Runs = "", 0
		for _, runs := range cases[name].cells {
			r.rows, r.Runs = append(r.rows, medianOfRuns(runs)), max(r.Runs, len(runs))
		}
		slices.SortStableFunc(r.rows, func(a, b row) int { return cmp.Compare(a.Bytes, b.Bytes) })
		if err := r.print(out); err != nil {
			return err
		}
	}
	return nil
}

func (s *savedRuns) add(r row) {
	for i, runs := range s.cells {
		if runs[0].Operation == r.Operation && runs[0].Bytes == r.Bytes {
			s.cells[i] = append(runs, r)
			return
		}
	}
	s.cells = append(s.cells, []row{r})
}

// medianOfRuns takes the median of each figure by itself. Runs are far apart in time, so the ratio is the median
// of their ratios, and does not compare one run's peer with another run's gompi.
func medianOfRuns(runs []row) row {
	r := row{head: runs[0].head, Bytes: runs[0].Bytes, Form: runs[0].Form}
	var ours, besideTimes, besideRatios []float64
	theirs := map[string][]float64{}
	for _, run := range runs {
		ours, r.Ratios = append(ours, run.Micros), append(r.Ratios, run.Ratio)
		for name, us := range run.PeersMicros {
			theirs[name] = append(theirs[name], us)
		}
		if b := run.Beside; b != nil {
			besideTimes, besideRatios = append(besideTimes, b.Micros), append(besideRatios, b.Ratio)
			r.Beside = &beside{b.Form, median(besideTimes), median(besideRatios)}
		}
	}
	r.setMedians(ours, theirs)
	r.Runs, r.Ratio = len(runs), median(r.Ratios)
	return r
}

func readRun(file string) (rows []row, failures []failure, _ error) {
	in, err := os.Open(file)
	if err != nil {
		return nil, nil, err
	}
	defer in.Close()
	lines := bufio.NewScanner(in)
	for number := 1; lines.Scan(); number++ {
		text := bytes.TrimSpace(lines.Bytes())
		if len(text) == 0 {
			continue
		}
		var r row
		var f failure
		err := cmp.Or(json.Unmarshal(text, &r), json.Unmarshal(text, &f))
		switch {
		case err != nil:
		case f.Reason != "":
			failures = append(failures, f)
		case r.PeersMicros == nil: // a summary
		case r.Operation == "" || len(r.PeersMicros) == 0 || r.Micros <= 0 || r.Ratio <= 0:
			err = errors.New("a cell needs an operation, a peer, and a time and a ratio above 0")
		default:
			rows = append(rows, r)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s, line %d: %w", file, number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", file, err)
	}
	if rows == nil {
		return nil, nil, fmt.Errorf("%s has no results: give the output of gompibench compare -format json", file)
	}
	return rows, failures, nil
}
