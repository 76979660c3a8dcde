// Package mux carries many streams over one pair of pipes, and notices when
// the other end has gone silent.
//
// Each stream has its own flow-control window, so a stream that nobody reads blocks neither the
// other streams nor the heartbeats. One end opens streams and the other accepts them. Nothing here
// keeps a caller's buffer. All methods may run concurrently.
package mux

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// heartbeatsPerTimeout is how many heartbeats an end sends in the time that it waits for one.
const heartbeatsPerTimeout = 10

// ErrTimeout ends a session whose other end has sent nothing for too long.
var ErrTimeout = errors.New("the other end is silent")

// Session is one end of a connection.
type Session struct {
	accept   func(label uint32, s *Stream)
	received atomic.Bool
	wake     chan struct{} // there is something to send
	done     chan struct{}

	mu      sync.Mutex // also guards the streams' fields
	err     error
	unsent  []byte // encoded frames; the streams' windows bound their size
	streams map[uint32]*Stream
	lastID  uint32
}

// New starts a session, which ends with ErrTimeout if nothing arrives for the given timeout. Once
// the session has ended, the caller closes r and w.
//
// The end that opens streams passes a nil accept. At the other end, accept is called for each new
// stream before any later frame is read. It must not block, nor call the stream's methods on the
// calling goroutine.
func New(r io.Reader, w io.Writer, timeout time.Duration, accept func(label uint32, s *Stream)) *Session {
	s := &Session{
		accept:  accept,
		wake:    make(chan struct{}, 1),
		done:    make(chan struct{}),
		streams: make(map[uint32]*Stream),
	}
	go func() { s.end(s.receive(bufio.NewReaderSize(activityReader{r, &s.received}, maxPayload))) }()
	go s.transmit(w)
	go s.heartbeat(timeout / heartbeatsPerTimeout)
	return s
}

// Open starts a stream, without waiting. The label tells the other end what it is for.
func (s *Session) Open(label uint32) *Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	s.send(header{kindOpen, s.lastID, label}, nil)
	return s.newStream(s.lastID)
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err says why the session has ended, or is nil.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close ends the session and drops what is unsent. What has arrived can still be read.
func (s *Session) Close() { s.end(io.ErrClosedPipe) }

func (s *Session) end(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // or an unfinished stream would seem complete
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return
	}
	s.err = err
	for _, stream := range s.streams {
		stream.finish(err)
	}
	close(s.done)
}

// send queues a frame. The caller holds s.mu.
func (s *Session) send(h header, payload []byte) {
	if s.err != nil {
		return
	}
	s.unsent = append(h.append(s.unsent), payload...)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// transmit writes the queued frames. A failed write does not end the session, because frames may
// still be arriving; receive ends it after reading them.
func (s *Session) transmit(w io.Writer) {
	for batch := []byte(nil); ; {
		select {
		case <-s.wake:
		case <-s.done:
			return
		}
		s.mu.Lock()
		batch, s.unsent = s.unsent, batch[:0]
		s.mu.Unlock()
		if _, err := w.Write(batch); err != nil {
			return
		}
	}
}

// heartbeat sends heartbeats, and ends the session when the other end times out. It counts ticks
// and not elapsed time, so that a pause of this process does not cause a timeout.
func (s *Session) heartbeat(interval time.Duration) {
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	for quiet := 0; quiet < heartbeatsPerTimeout; {
		select {
		case <-ticks.C:
		case <-s.done:
			return
		}
		quiet++
		if s.received.Swap(false) {
			quiet = 0
		}
		s.mu.Lock()
		s.send(header{kind: kindHeartbeat}, nil)
		s.mu.Unlock()
	}
	s.end(ErrTimeout)
}

// An activityReader records that bytes have arrived, so that a frame that arrives slowly does not
// cause a timeout.
type activityReader struct {
	io.Reader
	received *atomic.Bool
}

func (l activityReader) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	l.received.Store(true)
	return n, err
}

func (s *Session) receive(r io.Reader) error {
	buf := make([]byte, maxPayload)
	for {
		h, payload, err := readFrame(r, buf)
		if err == nil {
			err = s.handleFrame(h, payload)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Session) handleFrame(h header, payload []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := s.streams[h.stream]
	switch {
	case s.err != nil:
		return s.err
	case h.kind == kindOpen && (s.accept == nil || h.stream != s.lastID+1):
		return fmt.Errorf("%w: stream %d opened out of turn", errProtocol, h.stream)
	case h.kind == kindOpen:
		s.lastID++
		s.accept(h.number, s.newStream(h.stream))
	case stream == nil: // a heartbeat, or a frame sent before the other end saw our Close
	case h.kind == kindData && stream.unread.Len()+len(payload) > window,
		h.kind == kindCredit && h.number > uint32(window-stream.credit):
		return fmt.Errorf("%w: stream %d exceeds its window", errProtocol, h.stream)
	case h.kind == kindData:
		stream.unread.Write(payload)
		stream.changed.Broadcast()
	case h.kind == kindCredit:
		stream.credit += int(h.number)
		stream.changed.Broadcast()
	case h.kind == kindClose:
		stream.finish(io.EOF)
	}
	return nil
}
