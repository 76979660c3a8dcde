package launch

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxLine is the longest line, newline included, that is held until whole.
	maxLine = 4 << 20
	// promptDelay is how long rank 0's unfinished line is held back.
	promptDelay = 100 * time.Millisecond
	// maxLeftover bounds the last reads from a pipe that some process outside
	// the job keeps filling. It is more than a pipe holds.
	maxLeftover = 16 << 20

	minRead = 4 << 10
	maxRead = 64 << 10
)

// A pipeCopier copies one output pipe of one rank, a whole number of lines at a time.
type pipeCopier struct {
	pipe    *os.File
	to      destination
	prompts bool // show an unfinished line after promptDelay
	stopped atomic.Bool

	pending []byte    // read but not written; holds no newline
	showAt  time.Time // when pending is to be shown as a prompt, or zero
}

// stop makes copy finish with what the pipe holds now. It may run concurrently
// with copy, which checks stopped after each change to the deadline.
func (s *pipeCopier) stop() {
	s.stopped.Store(true)
	_ = s.pipe.SetReadDeadline(time.Unix(1, 0))
}

func (s *pipeCopier) copy() {
	defer s.pipe.Close()
	for size := minRead; ; {
		if s.prompts {
			_ = s.pipe.SetReadDeadline(s.showAt)
		}
		if s.stopped.Load() {
			s.copyLeftover()
			break
		}
		room := s.room(size)
		n, err := s.pipe.Read(room)
		s.consume(n)
		if n == len(room) {
			size = maxRead
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			if !s.stopped.Load() {
				s.flush(len(s.pending))
			}
		} else if err != nil {
			break
		}
	}
	s.flush(len(s.pending))
	s.to.close()
}

// copyLeftover reads until the pipe, which does not block, is empty.
func (s *pipeCopier) copyLeftover() {
	raw, err := s.pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for total := 0; total < maxLeftover; {
			n, _ := syscall.Read(int(fd), s.room(minRead))
			if n <= 0 {
				return
			}
			s.consume(n)
			total += n
		}
	})
}

// room returns space after pending for at least size bytes.
func (s *pipeCopier) room(size int) []byte {
	s.pending = slices.Grow(s.pending, size)
	return s.pending[len(s.pending):cap(s.pending)]
}

// consume adds n bytes that were read into room, and writes the lines that they complete.
func (s *pipeCopier) consume(n int) {
	old := len(s.pending)
	s.pending = s.pending[:old+n]
	if last := bytes.LastIndexByte(s.pending[old:], '\n'); last >= 0 {
		s.flush(old + last + 1)
	}
	if len(s.pending) >= maxLine {
		s.flush(len(s.pending))
	}
	// A long line that is still arriving is not a prompt, so each large read restarts the delay.
	if s.prompts && len(s.pending) > 0 && (s.showAt.IsZero() || n >= minRead) {
		s.showAt = time.Now().Add(promptDelay)
	}
}

func (s *pipeCopier) flush(n int) {
	if n > 0 {
		s.to.write(s.pending[:n])
	}
	s.pending = s.pending[:copy(s.pending, s.pending[n:])]
	s.showAt = time.Time{}
}
