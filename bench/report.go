package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// A row is one measurement. Its fields are its JSON form.
type row interface{ cells() []cell }

// A cell is a row's entry in one column of the table.
type cell struct {
	title string
	width int // negative to align left
	text  string
}

// A report prints rows as they come. If standard error is a terminal, it keeps a line of
// progress below them. Its methods may run concurrently.
type report struct {
	mu             sync.Mutex
	stdout, stderr io.Writer
	json           bool
	progress       bool
	done, total    int
}

func newReport(stdout, stderr io.Writer, json bool, total int) *report {
	r := &report{stdout: stdout, stderr: stderr, json: json, total: total}
	if f, ok := stderr.(*os.File); ok {
		r.progress = term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
	}
	r.drawProgress()
	return r
}

func (r *report) drawProgress() {
	const width = 24
	if r.progress && r.done < r.total {
		fmt.Fprintf(r.stderr, "\r[%-*s] %d of %d measured", width, strings.Repeat("=", width*r.done/r.total), r.done, r.total)
	}
}

func (r *report) eraseProgress() {
	if r.progress {
		fmt.Fprint(r.stderr, "\r\x1b[K")
	}
}

// pause locks the report and erases its progress line, until resume is called.
func (r *report) pause() {
	r.mu.Lock()
	r.eraseProgress()
}

func (r *report) resume() {
	r.drawProgress()
	r.mu.Unlock()
}

// setProgress is for a command whose progress is not counted in rows.
func (r *report) setProgress(done, total int) {
	r.pause()
	defer r.resume()
	r.done, r.total = done, total
}

func (r *report) close() {
	r.pause()
	defer r.resume()
	r.progress = false
}

// add prints a row, after the table's header if it is the first.
func (r *report) add(row row) error {
	r.pause()
	defer r.resume()
	r.done++
	if r.json {
		return json.NewEncoder(r.stdout).Encode(row)
	}
	var header, line strings.Builder
	for _, c := range row.cells() {
		fmt.Fprintf(&header, "%*s  ", c.width, c.title)
		fmt.Fprintf(&line, "%*s  ", c.width, c.text)
	}
	text := strings.TrimRight(line.String(), " ") + "\n"
	if r.done == 1 {
		text = strings.TrimRight(header.String(), " ") + "\n" + text
	}
	_, err := io.WriteString(r.stdout, text)
	return err
}

// note prints something that is not a row: as JSON, or else as its text.
func (r *report) note(n fmt.Stringer) error {
	r.pause()
	defer r.resume()
	if r.json {
		return json.NewEncoder(r.stdout).Encode(n)
	}
	_, err := io.WriteString(r.stdout, n.String())
	return err
}

// Write passes on what a job writes to standard error.
func (r *report) Write(p []byte) (int, error) {
	r.pause()
	defer r.resume()
	return r.stderr.Write(p)
}
