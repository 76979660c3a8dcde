package tcp

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// send and recv use the first buffer that is not empty: a short transfer is allowed.

func (s *socket) send(head, body []byte) (int, syscall.Errno) {
	if len(head) == 0 {
		head = body
	}
	return withErrno(unix.Write(s.fd, head))
}

func (s *socket) recv(first, second []byte) (int, syscall.Errno) {
	if len(first) == 0 {
		first = second
	}
	return withErrno(unix.Read(s.fd, first))
}

func withErrno(n int, err error) (int, syscall.Errno) {
	var errno syscall.Errno
	errors.As(err, &errno)
	return n, errno
}

// unsent returns how many bytes the peer has not acknowledged.
func unsent(fd int) int {
	n, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NWRITE)
	return n
}

func stopPacing(int) {}

// A link has one socket here, so the functions that only stripes need are never called.
const canStripe = false

func readUsage(int) usage { return usage{} }
func limitQueue(int, int) {}

// hasEnded is asked only once a link has ended, and without stripes that is the end of its one socket.
func hasEnded(int) bool { return true }
