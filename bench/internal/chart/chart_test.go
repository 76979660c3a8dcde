package chart

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

// texts draws some lines, and returns the text that an XML parser finds in the chart.
func texts(t *testing.T, lines string) (found []string) {
	t.Helper()
	var svg bytes.Buffer
	if err := Draw(&svg, strings.NewReader(lines)); err != nil {
		t.Fatal(err)
	}
	for d := xml.NewDecoder(&svg); ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return found
		}
		if err != nil {
			t.Fatal(err)
		}
		if text, ok := token.(xml.CharData); ok {
			found = append(found, string(text))
		}
	}
}

func TestChartsHoldTheirLabelsAsText(t *testing.T) {
	for lines, want := range map[string][]string{
		`{"case":"<b>&x","bytes":8,"us":0.2,"peers_us":{"</text>$a_1$":0.5}}` + "\r\n\n" +
			`{"case":"<b>&x","bytes":8388608,"us":900,"peers_us":{"</text>$a_1$":2000}}` + "\n" +
			`{"case":"<b>&x","geometric_mean":2}`: {"<b>&x: latency", "<b>&x: bandwidth", "gompi", "</text>$a_1$", "8 KiB", "100"},
		`{"case":"<b>","operation":"bcast","bytes":8,"us":1,"ratio":4.5,"peers_us":{"p":4.5}}` + "\n" +
			`{"case":"tcp","operation":"<path d=\"1.25\"","bytes":8,"us":1,"ratio":1,"peers_us":{"p":1}}` + "\n" +
			`{"case":"startup","operation":"startup","bytes":0,"us":1,"ratio":1,"peers_us":{"p":1}}`: {"<b>", "tcp", "bcast", `<path d="1.25"`, "0.5", "4"},
		`{"record":"table","path":"shm"}` + "\n" +
			`{"record":"cell","path":"shm","placement":"pinned","bytes":8,"host":{"us":1},"device":{"us":2},"auto":{"us":1}}` + "\n" +
			`{"record":"summary","auto":{"close":1}}`: {"shm, pinned", "auto", "host operator", "device operator"},
	} {
		found := texts(t, lines)
		for _, text := range want {
			if !slices.Contains(found, text) {
				t.Errorf("%q is not among %q", text, found)
			}
		}
	}
}

func TestBandwidthIsSizeOverTime(t *testing.T) {
	s, err := read(strings.NewReader(`{"case":"c","bytes":4000,"us":2,"peers_us":{"p":8}}`))
	if err != nil {
		t.Fatal(err)
	}
	if lines := s.panels["case c"][1].series; lines[0].points[0] != (point{4000, 2}) || lines[1].points[0] != (point{4000, 0.5}) {
		t.Errorf("got %+v and %+v", lines[0], lines[1])
	}
}

func TestSeveralOperationsGiveAPanelOfRatiosForEachCase(t *testing.T) {
	s, err := read(strings.NewReader(`{"case":"a","operation":"bcast","bytes":8,"us":1,"ratio":3,"peers_us":{"p":4}}
		{"case":"a","operation":"reduce","bytes":8,"us":1,"ratio":5,"peers_us":{"p":4}}
		{"case":"a","operations":2,"geometric_mean":3.9}
		{"case":"b","operation":"bcast","bytes":8,"us":1,"ratio":2,"peers_us":{"p":4}}`))
	if err != nil {
		t.Fatal(err)
	}
	if row := s.panels[s.rows[0]]; len(s.rows) != 1 || len(row) != 2 || row[0].series[1].points[0] != (point{8, 5}) || len(row[1].series) != 1 {
		t.Errorf("got %+v", s)
	}
}

func TestBadInputIsExplained(t *testing.T) {
	for lines, want := range map[string]string{
		"":                  "nothing to draw",
		"{}\nsize  latency": "line 2",
		`{"case":"c","bytes":8,"us":0,"peers_us":{}}`: "line 1: gompi has the value 0",
	} {
		if err := Draw(io.Discard, strings.NewReader(lines)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", lines, err, want)
		}
	}
}
