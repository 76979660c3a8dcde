package tcp

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// send and recv use the first buffer that is not empty: a short transfer is allowed.

func (l *socketLink) send(head, body []byte) (int, syscall.Errno) {
	if len(head) == 0 {
		head = body
	}
	return withErrno(unix.Write(l.fd, head))
}

func (l *socketLink) recv(first, second []byte) (int, syscall.Errno) {
	if len(first) == 0 {
		first = second
	}
	return withErrno(unix.Read(l.fd, first))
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
