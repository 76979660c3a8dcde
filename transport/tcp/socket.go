package tcp

import (
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/link"
)

// socket is a stream of bytes over a nonblocking socket that Go's network poller knows nothing of. Its
// caller polls it, which is over twice as fast as parking in the network poller. Its exported
// methods are as in link.Link.
type socket struct {
	fd     int
	iov    [2]unix.Iovec
	joined []byte     // holds a short head and body
	tls    *tlsStream // nil without TLS
	poller *link.Poller

	written   int64 // the bytes that Write has taken
	delivered int64 // how many of them were known to be delivered when that was last looked up
}

// newSocket takes the socket out of c, which it closes.
func newSocket(c net.Conn, options Options, poller *link.Poller) (*socket, error) {
	defer c.Close()
	encrypted, usesTLS := c.(*netauth.TLSConn)
	if usesTLS {
		c = encrypted.Socket()
	}
	conn, ok := c.(*net.TCPConn)
	if !ok {
		return nil, fmt.Errorf("a %T has no TCP socket", c)
	}
	if err := options.apply(conn); err != nil {
		return nil, err
	}
	fd, err := duplicate(conn)
	if err != nil {
		return nil, err
	}
	if to, ok := c.RemoteAddr().(*net.TCPAddr); ok && to.IP.IsLoopback() {
		stopPacing(fd)
	}
	s := &socket{fd: fd, poller: poller}
	if usesTLS {
		s.tls = newTLSStream(encrypted, s)
	}
	return s, nil
}

func (o Options) apply(c *net.TCPConn) (err error) {
	if o.SendBuffer > 0 {
		err = c.SetWriteBuffer(o.SendBuffer)
	}
	if o.ReceiveBuffer > 0 && err == nil {
		err = c.SetReadBuffer(o.ReceiveBuffer)
	}
	return err
}

func duplicate(c *net.TCPConn) (fd int, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, err
	}
	var dupErr error
	if err := raw.Control(func(s uintptr) { fd, dupErr = unix.FcntlInt(s, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return 0, err
	}
	return fd, os.NewSyscallError("fcntl", dupErr)
}

func (s *socket) Write(head, body []byte) (n int, err error) {
	if s.tls != nil {
		n, err = s.tls.write(head, body)
	} else {
		n, err = s.writePlain(head, body)
	}
	s.written += int64(n)
	return n, err
}

// joinUpTo is the longest write for which a copy costs less than passing the kernel two buffers.
const joinUpTo = 1 << 10

func (s *socket) writePlain(head, body []byte) (int, error) {
	if len(head) > 0 && len(body) > 0 && len(head)+len(body) <= joinUpTo {
		s.joined = append(append(s.joined[:0], head...), body...)
		head, body = s.joined, nil
	}
	n, err := s.send(head, body)
	return outcome("send", n, err)
}

func (s *socket) Read(first, second []byte) (int, error) {
	if s.tls != nil {
		return s.tls.read(first, second)
	}
	return s.readPlain(first, second)
}

func (s *socket) readPlain(first, second []byte) (int, error) {
	n, err := s.recv(first, second)
	if n == 0 && err == 0 {
		return 0, io.EOF
	}
	return outcome("recv", n, err)
}

func outcome(call string, n int, err syscall.Errno) (int, error) {
	switch err {
	case 0:
		return n, nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, os.NewSyscallError(call, err)
}

func (s *socket) Watch(write bool) {
	if s.tls != nil {
		buffered, backlog := s.tls.state()
		if buffered {
			s.poller.Ready()
		}
		write = write || backlog
	}
	s.poller.Add(s.fd, write)
}

// watchOutput is Watch for a socket that is not being read.
func (s *socket) watchOutput(write bool) {
	if s.tls != nil {
		_, backlog := s.tls.state()
		write = write || backlog
	}
	s.poller.AddOutput(s.fd, write)
}

// undeliveredBefore returns how many of the first end bytes that were written may be undelivered.
func (s *socket) undeliveredBefore(end int64) int64 {
	if s.delivered < end {
		s.delivered = max(s.delivered, s.written-int64(s.Undelivered()))
	}
	return max(end-s.delivered, 0)
}

// Undelivered counts what the peer has not acknowledged. Closing while the peer still writes would reset
// the connection, and lose those bytes.
func (s *socket) Undelivered() int {
	if s.tls != nil {
		return s.tls.undelivered()
	}
	return unsent(s.fd)
}

func (s *socket) Close() error {
	if s.tls != nil {
		s.tls.stop()
	}
	return os.NewSyscallError("close", unix.Close(s.fd))
}
