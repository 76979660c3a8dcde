package collector

import (
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/meter/tracing/tracetest"
)

func TestOnlyAnEarlierTraceIsReplaced(t *testing.T) {
	dir := t.TempDir()
	program, trace, link := filepath.Join(dir, "program"), filepath.Join(dir, "job.json"), filepath.Join(dir, "link")
	for _, err := range []error{os.WriteFile(program, []byte("\x7fELF"), 0o600), os.WriteFile(trace, nil, 0o600), os.Symlink(trace, link)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for path, want := range map[string]string{
		program: "is not a trace", dir: "not a regular file", os.DevNull: "not a regular file", filepath.Join(dir, "none", "x"): "no such file",
	} {
		_, err := New(Options{File: path, Calls: 10}, 1, "")
		expectWords(t, fmt.Sprint(err), "cannot write the trace to", path, want)
	}
	for ranks, path := range []string{trace, trace, link} {
		if _, err := New(Options{File: path, Calls: 10}, ranks+1, ""); err != nil || tracetest.Read(t, trace).About.Ranks != ranks+1 {
			t.Errorf("%s has not been written: %v", path, err)
		}
	}
	kept, _ := os.ReadFile(program)
	if left, _ := os.ReadDir(dir); len(left) != 3 || string(kept) != "\x7fELF" {
		t.Errorf("the directory has %v, and the program %q", left, kept)
	}
}

func TestAMalformedReportEndsItsConnectionAlone(t *testing.T) {
	track, shape := []tracing.TrackInfo{{Size: 1}}, []tracing.Description{{}}
	for _, r := range []tracing.Report{
		{Tracks: track, Events: []tracing.Event{{Shape: 1}}},
		{Tracks: track, Shapes: shape, Events: []tracing.Event{{Awaited: 1}}},
		{Totals: []tracing.Total{{}}},
		{Tracks: track, Unfinished: []tracing.Unfinished{{Awaited: []int{-2}}}},
	} {
		c, err := New(Options{Summary: true, Calls: 10}, 1, "")
		if err != nil {
			t.Fatal(err)
		}
		mine, theirs := net.Pipe()
		go func() {
			encoder := gob.NewEncoder(mine)
			_ = encoder.Encode(tracing.Hello{Size: 1})
			_ = gob.NewDecoder(mine).Decode(new(tracing.Welcome))
			_ = encoder.Encode(r)
		}()
		c.Serve(theirs)
		expectWords(t, c.Summary(), "no rank has reported")
	}
}

func TestTheVariablesAreChecked(t *testing.T) {
	t.Setenv("GOMPI_TRACE", "job.json")
	if o, err := (Options{}).Resolve(); err != nil || o != (Options{File: "job.json", Calls: defaultCalls}) {
		t.Errorf("the options are %+v, with the error %v", o, err)
	}
	t.Setenv("GOMPI_SUMMARY", "perhaps")
	t.Setenv("GOMPI_TRACE_CALLS", "5000001")
	_, err := Options{}.Resolve()
	expectWords(t, fmt.Sprint(err), `GOMPI_SUMMARY is "perhaps"`, `GOMPI_TRACE_CALLS is "5000001"`, "5000000")
}
