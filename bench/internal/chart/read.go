// Package chart draws the JSON lines of gompibench compare and of gompibench model as SVG.
//
// It keeps no state, and is the only package that links the plotting library.
package chart

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// A panel is one plot against size, with a line for each series.
type panel struct {
	title, unit string
	series      []*series
	ofRatios    bool
}

type series struct {
	name   string
	points []point
}

type point struct{ bytes, value float64 }

// A sheet holds the rows of panels of one chart.
type sheet struct {
	rows   []string
	panels map[string][]*panel
	cases  []string // those that have a panel of ratios
}

func (s *sheet) add(row, title, unit, name string, p point) error {
	if !(p.bytes > 0 && p.value > 0) {
		return fmt.Errorf("%s has the value %g at %g bytes, and both must be above 0", name, p.value, p.bytes)
	}
	if s.panels[row] == nil {
		s.rows = append(s.rows, row)
	}
	i := slices.IndexFunc(s.panels[row], func(p *panel) bool { return p.title == title })
	if i < 0 {
		i, s.panels[row] = len(s.panels[row]), append(s.panels[row], &panel{title: title, unit: unit})
	}
	into := s.panels[row][i]
	j := slices.IndexFunc(into.series, func(s *series) bool { return s.name == name })
	if j < 0 {
		j, into.series = len(into.series), append(into.series, &series{name: name})
	}
	line := into.series[j]
	line.points = append(line.points, p)
	slices.SortStableFunc(line.points, func(a, b point) int { return cmp.Compare(a.bytes, b.bytes) })
	return nil
}

type timed struct {
	Micros float64 `json:"us"`
}

// record holds the fields that charts use, from a line of compare or of model.
type record struct {
	line int

	Bytes float64
	timed
	Case, Operation string
	Ratio           float64
	Peers           map[string]float64 `json:"peers_us"`

	Record, Path, Placement string
	Host, Device, Auto      json.RawMessage // these are objects only in a record of a cell
}

func (s *sheet) take(r record) (err error) {
	if r.Record == "cell" {
		for i, raw := range [...]json.RawMessage{r.Auto, r.Host, r.Device} {
			var t timed
			name := [...]string{"auto", "host operator", "device operator"}[i]
			err = cmp.Or(err, json.Unmarshal(raw, &t))
			err = cmp.Or(err, s.add("path "+r.Path, r.Path+", "+r.Placement, "µs", name, point{r.Bytes, t.Micros}))
		}
		return err
	}
	if r.Peers == nil {
		return nil // a table or a summary
	}
	for i, name := range append([]string{"gompi"}, slices.Sorted(maps.Keys(r.Peers))...) {
		micros := r.Micros
		if i > 0 {
			micros = r.Peers[name]
		}
		err = cmp.Or(err, s.add("case "+r.Case, r.Case+": latency", "µs", name, point{r.Bytes, micros}))
		err = cmp.Or(err, s.add("case "+r.Case, r.Case+": bandwidth", "GB/s", name, point{r.Bytes, r.Bytes / micros / 1e3}))
	}
	return err
}

// takeRatio adds a line of compare to a sheet that has a panel for each case, and in it a series for each operation.
func (s *sheet) takeRatio(r record) error {
	if r.Peers == nil || r.Operation == "" {
		return s.take(r)
	}
	if !slices.Contains(s.cases, r.Case) {
		s.cases = append(s.cases, r.Case)
	}
	i := slices.Index(s.cases, r.Case)
	row := fmt.Sprint("ratios ", i/ratiosInRow)
	if err := s.add(row, r.Case, "best peer's time / gompi's", r.Operation, point{r.Bytes, r.Ratio}); err != nil {
		return err
	}
	s.panels[row][i%ratiosInRow].ofRatios = true
	return nil
}

const maxLine, maxRows, ratiosInRow = 1 << 20, 32, 2

// read takes the times of a comparison of one operation, and the ratios of a comparison of several.
func read(in io.Reader) (*sheet, error) {
	records, err := readRecords(in)
	if err != nil {
		return nil, err
	}
	operations := map[string]bool{}
	for _, r := range records {
		if r.Peers != nil && r.Operation != "" {
			operations[r.Operation] = true
		}
	}
	s := &sheet{panels: map[string][]*panel{}}
	take := s.take
	if len(operations) > 1 {
		take = s.takeRatio
	}
	for _, r := range records {
		err := take(r)
		if err == nil && len(s.rows) > maxRows {
			err = fmt.Errorf("a chart holds at most %d rows of panels", maxRows)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
	}
	if len(s.rows) == 0 {
		return nil, errors.New("there is nothing to draw: give it the output of gompibench compare or of gompibench model, with -format json")
	}
	return s, nil
}

func readRecords(in io.Reader) (records []record, _ error) {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLine)
	for number := 1; lines.Scan(); number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		r := record{line: number}
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		if r.Operation != "startup" { // it has no size
			records = append(records, r)
		}
	}
	return records, lines.Err()
}
