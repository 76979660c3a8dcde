package launch

import (
	"bytes"
	"io"
	"sync"
	"time"
)

// lineHold is how long other output waits for an open line to be finished.
const lineHold = time.Second

// A sink keeps the lines of several sources that write to one file from mixing. A source that stops
// in the middle of a line leaves that line open. The other sources wait briefly for it to be
// finished, and then end it with a newline. Apart from tags, that is the only byte that a sink
// adds.
type sink struct {
	failed chan<- error
	hold   time.Duration

	mu       sync.Mutex
	open     *source       // the source whose line is unfinished, or nil
	released chan struct{} // closed when others may stop waiting for that line; nil if they need not wait
	broken   bool          // a write has failed: the rest is discarded
}

func newSink(failed chan<- error) *sink { return &sink{failed: failed, hold: lineHold} }

// A source is one writer to a sink. Only one goroutine may use it.
type source struct {
	sink *sink
	file io.Writer
	tag  string

	cut    bool // the sink has ended its current line early; guarded by sink.mu
	tagged []byte
}

// write writes data, which is not empty, in one piece.
func (src *source) write(data []byte) {
	s := src.sink
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitTurn(src)
	if s.open != nil && s.open != src {
		s.put(s.open.file, []byte{'\n'})
		s.open.cut = true
		s.open = nil
	}
	s.put(src.file, src.withTags(data, s.open == src))

	if bytes.IndexByte(data, '\n') >= 0 {
		s.open, src.cut = nil, false
		s.release()
	}
	if data[len(data)-1] != '\n' && s.open == nil {
		s.open = src
		if !src.cut { // else a progress bar would hold up the others again and again
			s.released = make(chan struct{})
		}
	}
}

// close says that the source will not finish its line.
func (src *source) close() {
	s := src.sink
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == src {
		s.release()
	}
}

func (src *source) withTags(data []byte, midLine bool) []byte {
	if src.tag == "" {
		return data
	}
	src.tagged = src.tagged[:0]
	for line := range bytes.Lines(data) {
		if !midLine {
			src.tagged = append(src.tagged, src.tag...)
		}
		src.tagged, midLine = append(src.tagged, line...), false
	}
	return src.tagged
}

// awaitTurn waits until no other source has an open line, or the hold time has passed. The caller
// holds s.mu, as it does for release and put.
func (s *sink) awaitTurn(src *source) {
	for s.released != nil && s.open != src {
		released := s.released
		s.mu.Unlock()
		select {
		case <-released:
		case <-time.After(s.hold):
		}
		s.mu.Lock()
		if s.released == released {
			s.release()
		}
	}
}

func (s *sink) release() {
	if s.released != nil {
		close(s.released)
		s.released = nil
	}
}

func (s *sink) put(w io.Writer, data []byte) {
	if s.broken {
		return
	}
	_, err := w.Write(data)
	s.broken = err != nil
	s.check(err)
}

// check reports a write error to the supervisor. It needs no lock.
func (s *sink) check(err error) {
	if err != nil {
		select {
		case s.failed <- err:
		default:
		}
	}
}
