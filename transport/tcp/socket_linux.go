package tcp

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The socket never blocks, so these calls bypass the scheduler. Invariant: iov points
// at a caller's buffers only during a call.

func (l *socketLink) send(head, body []byte) (int, syscall.Errno) {
	return l.transfer(unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.MSG_NOSIGNAL, head, body)
}

func (l *socketLink) recv(first, second []byte) (int, syscall.Errno) {
	return l.transfer(unix.SYS_RECVFROM, unix.SYS_RECVMSG, 0, first, second)
}

func (l *socketLink) transfer(single, vectored, flags uintptr, a, b []byte) (int, syscall.Errno) {
	if len(a) == 0 {
		a, b = b, nil
	}
	if len(b) == 0 {
		n, _, errno := unix.RawSyscall6(single, uintptr(l.fd), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a)), flags, 0, 0)
		return int(n), errno
	}
	l.iov[0].Base, l.iov[1].Base = &a[0], &b[0]
	l.iov[0].SetLen(len(a))
	l.iov[1].SetLen(len(b))
	msg := unix.Msghdr{Iov: &l.iov[0], Iovlen: 2}
	n, _, errno := unix.RawSyscall(vectored, uintptr(l.fd), uintptr(unsafe.Pointer(&msg)), flags)
	l.iov[0].Base, l.iov[1].Base = nil, nil
	return int(n), errno
}

// unsent returns how many bytes the peer has not acknowledged.
func unsent(fd int) int {
	n, _ := unix.IoctlGetUint32(fd, unix.SIOCOUTQ)
	return int(n)
}

// stopPacing switches a socket on loopback, where there is no congestion to avoid, to Reno. Every
// kernel has Reno, and it keeps no timers and no model of the path.
func stopPacing(fd int) {
	_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // or else it is only slower
}
