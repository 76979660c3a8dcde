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

// socketLink is a link over a nonblocking socket that Go's network poller knows nothing of. Its
// caller polls it, which is over twice as fast as parking in the network poller.
type socketLink struct {
	fd     int
	iov    [2]unix.Iovec
	tls    *tlsStream // nil without TLS
	poller *link.Poller
}

// newSocketLink takes the socket out of c, which it closes.
func newSocketLink(c net.Conn, options Options, poller *link.Poller) (*socketLink, error) {
	defer c.Close()
	encrypted, usesTLS := c.(*netauth.TLSConn)
	if usesTLS {
		c = encrypted.Socket()
	}
	socket, ok := c.(*net.TCPConn)
	if !ok {
		return nil, fmt.Errorf("a %T has no TCP socket", c)
	}
	if err := options.apply(socket); err != nil {
		return nil, err
	}
	fd, err := duplicate(socket)
	if err != nil {
		return nil, err
	}
	if to, ok := c.RemoteAddr().(*net.TCPAddr); ok && to.IP.IsLoopback() {
		stopPacing(fd)
	}
	l := &socketLink{fd: fd, poller: poller}
	if usesTLS {
		l.tls = newTLSStream(encrypted, l)
	}
	return l, nil
}

func (o Options) apply(socket *net.TCPConn) (err error) {
	if o.SendBuffer > 0 {
		err = socket.SetWriteBuffer(o.SendBuffer)
	}
	if o.ReceiveBuffer > 0 && err == nil {
		err = socket.SetReadBuffer(o.ReceiveBuffer)
	}
	return err
}

func duplicate(socket *net.TCPConn) (fd int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var dupErr error
	if err := raw.Control(func(s uintptr) { fd, dupErr = unix.FcntlInt(s, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return 0, err
	}
	return fd, os.NewSyscallError("fcntl", dupErr)
}

func (l *socketLink) Write(head, body []byte) (int, error) {
	if l.tls != nil {
		return l.tls.write(head, body)
	}
	return l.writePlain(head, body)
}

func (l *socketLink) writePlain(head, body []byte) (int, error) {
	n, err := l.send(head, body)
	return outcome("send", n, err)
}

func (l *socketLink) Read(first, second []byte) (int, error) {
	if l.tls != nil {
		return l.tls.read(first, second)
	}
	return l.readPlain(first, second)
}

func (l *socketLink) readPlain(first, second []byte) (int, error) {
	n, err := l.recv(first, second)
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

func (l *socketLink) Records() link.Records { return nil }

func (l *socketLink) Watch(write bool) {
	if l.tls != nil {
		buffered, backlog := l.tls.state()
		if buffered {
			l.poller.Ready()
		}
		write = write || backlog
	}
	l.poller.Add(l.fd, write)
}

// Undelivered counts what the peer has not acknowledged. Closing while the peer still writes would reset
// the connection, and lose those bytes.
func (l *socketLink) Undelivered() int {
	if l.tls != nil {
		return l.tls.undelivered()
	}
	return unsent(l.fd)
}

func (l *socketLink) Close() error {
	if l.tls != nil {
		l.tls.stop()
	}
	return os.NewSyscallError("close", unix.Close(l.fd))
}
