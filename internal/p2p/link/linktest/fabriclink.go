package linktest

import (
	"bytes"
	"io"
	"syscall"

	"github.com/gompirun/gompi/internal/p2p/link"
)

// stream is one direction of a link. The fabric's lock guards it.
type stream struct {
	bytes.Buffer
	capacity    int
	undelivered int // how many bytes at the end of the buffer have not reached the reader
	delayed     bool
	closed      bool // by its writer
	cut         bool
}

func (s *stream) add(b []byte) int {
	s.Write(b)
	if s.delayed {
		s.undelivered += len(b)
	}
	return len(b)
}

// arrived returns how many bytes can be read.
func (s *stream) arrived() int { return s.Len() - s.undelivered }

// end returns the error that follows the bytes that have arrived, or nil.
func (s *stream) end() error {
	switch {
	case s.cut:
		return syscall.ECONNRESET
	case s.closed && !s.delayed:
		return io.EOF
	}
	return nil
}

// fabricLink is one rank's end of a connection.
type fabricLink struct {
	self, peer *fabricRank
	out, in    *stream
}

func (l *fabricLink) broken() bool { return l.out.cut || l.in.closed }

func (l *fabricLink) Write(head, body []byte) (int, error) {
	f := l.self.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	if l.broken() {
		return 0, syscall.EPIPE
	}
	limit := f.part(max(l.out.capacity-l.out.Len(), 0))
	n := l.out.add(head[:min(len(head), limit)])
	n += l.out.add(body[:min(len(body), limit-n)])
	if n > 0 {
		l.peer.wake()
	}
	return n, nil
}

func (l *fabricLink) Read(first, second []byte) (int, error) {
	f := l.self.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	if l.in.arrived() == 0 {
		return 0, l.in.end()
	}
	b := l.in.Next(min(l.in.arrived(), f.part(len(first)+len(second))))
	copy(second, b[copy(first, b):])
	if len(b) > 0 {
		l.peer.wake()
	}
	return len(b), nil
}

func (l *fabricLink) Records() link.Records { return nil }

func (l *fabricLink) Watch(write bool) {
	f := l.self.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	l.self.watching = true
	readable := l.in.arrived() > 0 || l.in.end() != nil
	if readable || write && (l.broken() || l.out.Len() < l.out.capacity) {
		l.self.poller.Ready()
	}
}

func (l *fabricLink) Undelivered() int {
	l.self.fabric.mu.Lock()
	defer l.self.fabric.mu.Unlock()
	return l.out.undelivered
}

func (l *fabricLink) Close() error {
	l.self.fabric.mu.Lock()
	defer l.self.fabric.mu.Unlock()
	l.out.closed = true
	l.peer.wake()
	return nil
}
