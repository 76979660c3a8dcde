package mux

import (
	"bytes"
	"io"
	"sync"
)

// Stream is a two-way stream of bytes within a session.
type Stream struct {
	session *Session
	id      uint32
	changed sync.Cond

	unread   bytes.Buffer
	consumed int   // bytes read for which no credit has been sent
	credit   int   // bytes that may be written
	end      error // what Read returns after unread; nil while the stream is open
}

// newStream creates a stream. The caller holds s.mu.
func (s *Session) newStream(id uint32) *Stream {
	stream := &Stream{session: s, id: id, credit: window, end: s.err}
	stream.changed.L = &s.mu
	if s.err == nil {
		s.streams[id] = stream
	}
	return stream
}

// finish ends the stream. The caller holds the session's lock.
func (s *Stream) finish(end error) {
	s.end = end
	delete(s.session.streams, s.id)
	s.changed.Broadcast()
}

// Read returns all that has arrived, and then io.EOF if either end has closed
// the stream, or else the error that ended the session.
func (s *Stream) Read(p []byte) (int, error) {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	for s.unread.Len() == 0 {
		if s.end != nil {
			return 0, s.end
		}
		s.changed.Wait()
	}
	n, _ := s.unread.Read(p)
	s.consumed += n
	if s.consumed >= window/4 && s.end == nil {
		s.session.send(header{kindCredit, s.id, uint32(s.consumed)}, nil)
		s.consumed = 0
	}
	return n, nil
}

// Write blocks only while the other end has a whole window of unread data.
func (s *Stream) Write(p []byte) (written int, err error) {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	for written < len(p) {
		switch n := min(len(p)-written, s.credit, maxPayload); {
		case s.end != nil:
			return written, io.ErrClosedPipe
		case n == 0:
			s.changed.Wait()
		default:
			s.session.send(header{kindData, s.id, uint32(n)}, p[written:written+n])
			s.credit -= n
			written += n
		}
	}
	return written, nil
}

// Close ends both directions, after what has been written. It never fails, and may be called again.
func (s *Stream) Close() error {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if s.end == nil {
		s.session.send(header{kind: kindClose, stream: s.id}, nil)
		s.finish(io.EOF)
	}
	return nil
}
