package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
)

const messagePrefix = "gompirun: "

// A destination takes one stream of one rank, from one goroutine.
type destination interface {
	// write is given whole lines where possible, and never an empty slice. It may block.
	write(data []byte)
	close()
}

// output carries the ranks' standard output and error to our own. Each stream
// has a goroutine; a slow reader holds up the ranks through their pipes.
type output struct {
	stdout, stderr *outputFile
	tagged         bool
	failed         chan error    // the first failed write
	printed        chan struct{} // closed when the last message of printAsync has been written
}

// An outputFile is gompirun's own standard output or standard error.
type outputFile struct {
	file    *os.File
	sink    *sink
	copies  []*os.File // the files of --output-filename, by rank, or nil
	copying sync.WaitGroup
}

func newOutput(job *Job) (*output, error) {
	failed := make(chan error, 1)
	o := &output{
		stdout:  &outputFile{file: os.Stdout, sink: newSink(failed)},
		stderr:  &outputFile{file: os.Stderr, sink: newSink(failed)},
		tagged:  job.TagOutput,
		failed:  failed,
		printed: make(chan struct{}),
	}
	close(o.printed)
	a, errA := os.Stdout.Stat()
	b, errB := os.Stderr.Stat()
	if errA == nil && errB == nil && os.SameFile(a, b) {
		o.stderr.sink = o.stdout.sink
	}
	for rank := 0; job.OutputDir != "" && rank < job.Ranks; rank++ {
		if err := o.createCopies(filepath.Join(job.OutputDir, "rank."+strconv.Itoa(rank))); err != nil {
			return nil, fmt.Errorf("cannot keep the ranks' output: %w", err)
		}
	}
	return o, nil
}

func (o *output) createCopies(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for name, to := range map[string]*outputFile{"stdout": o.stdout, "stderr": o.stderr} {
		f, err := os.Create(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		to.copies = append(to.copies, f)
	}
	return nil
}

// open returns the destination of a rank's stream. drain waits until it is closed.
func (o *output) open(kind streamKind, rank int) destination {
	to := o.stdout
	if kind == streamStderr {
		to = o.stderr
	}
	d := &rankOutput{source: source{sink: to.sink, file: to.file}, done: to.copying.Done}
	if o.tagged {
		d.tag = "[" + strconv.Itoa(rank) + "] "
	}
	if to.copies != nil {
		d.kept = to.copies[rank]
	}
	to.copying.Add(1)
	return d
}

type rankOutput struct {
	source
	kept *os.File // the file of --output-filename, or nil
	done func()
}

func (r *rankOutput) write(data []byte) {
	if r.kept != nil {
		_, err := r.kept.Write(data)
		r.sink.check(err)
	}
	r.source.write(data)
}

func (r *rankOutput) close() {
	if r.kept != nil {
		r.sink.check(r.kept.Close())
	}
	r.source.close()
	r.done()
}

// drain waits for all streams, and ends standard error with the given message, if any.
func (o *output) drain(message string) {
	if o.stderr.sink == o.stdout.sink {
		o.stdout.copying.Wait()
	}
	o.stderr.copying.Wait()
	o.print(message)
	o.stdout.copying.Wait()
}

// printAsync prints a message on standard error in the background, after any earlier ones. Only the
// supervisor's goroutine may call it, and only before drain.
func (o *output) printAsync(message string) {
	before, done := o.printed, make(chan struct{})
	o.printed = done
	o.stderr.copying.Go(func() {
		defer close(done)
		<-before
		o.print(message)
	})
}

func (o *output) print(message string) {
	if message != "" {
		own := &source{sink: o.stderr.sink, file: o.stderr.file}
		own.write([]byte(messagePrefix + message + "\n"))
	}
}
