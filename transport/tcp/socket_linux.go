package tcp

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The socket never blocks, so these calls bypass the scheduler. They also bypass the wrappers of package unix, since the
// processor mispredicts every return that follows a system call.
//
// Invariant: iov points at a caller's buffers only during a call.

func (s *socket) send(head, body []byte) (int, syscall.Errno) {
	return s.transfer(unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.MSG_NOSIGNAL, head, body)
}

func (s *socket) recv(first, second []byte) (int, syscall.Errno) {
	return s.transfer(unix.SYS_RECVFROM, unix.SYS_RECVMSG, 0, first, second)
}

func (s *socket) transfer(single, vectored, flags uintptr, a, b []byte) (int, syscall.Errno) {
	if len(a) == 0 {
		a, b = b, nil
	}
	if len(b) == 0 {
		n, _, errno := syscall.RawSyscall6(single, uintptr(s.fd), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a)), flags, 0, 0)
		return int(n), errno
	}
	s.iov[0].Base, s.iov[1].Base = &a[0], &b[0]
	s.iov[0].SetLen(len(a))
	s.iov[1].SetLen(len(b))
	msg := unix.Msghdr{Iov: &s.iov[0], Iovlen: 2}
	n, _, errno := syscall.RawSyscall6(vectored, uintptr(s.fd), uintptr(unsafe.Pointer(&msg)), flags, 0, 0, 0)
	s.iov[0].Base, s.iov[1].Base = nil, nil
	return int(n), errno
}

// unsent returns how many bytes the peer has not acknowledged.
func unsent(fd int) int {
	n, _ := unix.IoctlGetUint32(fd, unix.SIOCOUTQ)
	return int(n)
}

// hasEnded reports whether the peer has closed or reset a connection.
func hasEnded(fd int) bool {
	fds := [...]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	n, _ := unix.Poll(fds[:], 0) // after an interruption the caller asks again
	return n > 0
}

// stopPacing switches a socket on loopback, where there is no congestion to avoid, to Reno. Every
// kernel has Reno, and it keeps no timers and no model of the path.
func stopPacing(fd int) {
	_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // or else it is only slower
}

// canStripe says that the system reports what striping needs to know of a socket.
const canStripe = true

// readUsage returns the kernel's counts for a socket. Those that the kernel does not keep are zero.
func readUsage(fd int) usage {
	var info unix.TCPInfo // unix.GetsockoptTCPInfo would allocate it
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.IPPROTO_TCP, unix.TCP_INFO, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return usage{}
	}
	return usage{
		acked:        int64(info.Bytes_acked),
		busy:         time.Duration(info.Busy_time) * time.Microsecond,
		receiverFull: time.Duration(info.Rwnd_limited) * time.Microsecond,
		roundTrip:    time.Duration(info.Min_rtt) * time.Microsecond,
		queued:       info.Notsent_bytes > 0,
	}
}

// limitQueue makes a socket refuse writes while it holds some bytes that it has not yet sent.
func limitQueue(fd, bytes int) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, bytes) // or else a slow stripe is given up later
}
