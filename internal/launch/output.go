package launch

import (
	"os"
	"strconv"
	"sync"
)

const messagePrefix = "gompirun: "

// output carries the ranks' standard output and error to our own. Each stream
// has a goroutine; a slow reader holds up the ranks through their pipes.
type output struct {
	stdout, stderr *outlet
	tagged         bool
	failed         chan error // the first failed write
	streams        []*stream
}

// An outlet is one of our own two output files.
type outlet struct {
	file    *os.File
	sink    *sink
	copying sync.WaitGroup
}

func newOutput(tagged bool) *output {
	failed := make(chan error, 1)
	o := &output{
		stdout: &outlet{file: os.Stdout, sink: newSink(failed)},
		stderr: &outlet{file: os.Stderr, sink: newSink(failed)},
		tagged: tagged,
		failed: failed,
	}
	a, errA := os.Stdout.Stat()
	b, errB := os.Stderr.Stat()
	if errA == nil && errB == nil && os.SameFile(a, b) {
		o.stderr.sink = o.stdout.sink
	}
	return o
}

// pipe starts a stream from a rank to an outlet. It returns the rank's end,
// for the caller to close.
func (o *output) pipe(rank int, to *outlet) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s := &stream{pipe: r, prompts: rank == 0, to: &source{sink: to.sink, file: to.file}}
	if o.tagged {
		s.to.tag = "[" + strconv.Itoa(rank) + "] "
	}
	o.streams = append(o.streams, s)
	to.copying.Go(s.copy)
	return w, nil
}

// drain delivers what is left in the pipes, and ends standard error with the
// given message, if any. It does not wait for the pipes to be closed.
func (o *output) drain(message string) {
	for _, s := range o.streams {
		s.stop()
	}
	if o.stderr.sink == o.stdout.sink {
		o.stdout.copying.Wait()
	}
	o.stderr.copying.Wait()
	o.say(message)
	o.stdout.copying.Wait()
}

func (o *output) say(message string) {
	if message != "" {
		own := &source{sink: o.stderr.sink, file: o.stderr.file}
		own.write([]byte(messagePrefix + message + "\n"))
	}
}
