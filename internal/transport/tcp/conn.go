// Package tcp carries bytes between ranks over sockets.
package tcp

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/netauth"
)

// Conn is a connected, nonblocking socket that Go's network poller knows nothing of.
type Conn struct {
	fd     int
	iov    [2]unix.Iovec
	cipher *cipher // nil without TLS
}

// Detach takes the socket out of c, which it closes.
func Detach(c net.Conn) (*Conn, error) {
	defer c.Close()
	encrypted, isSealed := c.(*netauth.TLSConn)
	if isSealed {
		c = encrypted.Socket()
	}
	sc, ok := c.(syscall.Conn)
	if !ok {
		return nil, fmt.Errorf("a %T has no socket", c)
	}
	raw, err := sc.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	var dupErr error
	if err := raw.Control(func(s uintptr) { fd, dupErr = unix.FcntlInt(s, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return nil, err
	}
	if dupErr != nil {
		return nil, os.NewSyscallError("fcntl", dupErr)
	}
	if to, ok := c.RemoteAddr().(*net.TCPAddr); ok && to.IP.IsLoopback() {
		stopPacing(fd)
	}
	detached := &Conn{fd: fd}
	if isSealed {
		detached.cipher = newCipher(encrypted, detached)
	}
	return detached, nil
}

// Write sends what the socket takes now of head and then body, perhaps nothing. What it
// reports as taken reaches the peer without further calls.
func (c *Conn) Write(head, body []byte) (int, error) {
	if c.cipher != nil {
		return c.cipher.write(head, body)
	}
	return c.writePlain(head, body)
}

func (c *Conn) writePlain(head, body []byte) (int, error) {
	n, err := c.send(head, body)
	return outcome("send", n, err)
}

// Read fills first and then second with what has arrived, perhaps nothing.
// It returns io.EOF once the peer has closed.
func (c *Conn) Read(first, second []byte) (int, error) {
	if c.cipher != nil {
		return c.cipher.read(first, second)
	}
	return c.readPlain(first, second)
}

func (c *Conn) readPlain(first, second []byte) (int, error) {
	n, err := c.recv(first, second)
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

var errUnsent = errors.New("its peer has not taken all that was sent, and may not get it")

// Close closes the socket. Closing while the peer still writes would reset the
// connection and lose what is on its way out, so it first waits for that to be
// acknowledged, until the deadline at the latest.
func (c *Conn) Close(deadline time.Time) error {
	var discard [4096]byte
	var lost error
	for c.sending() {
		if !time.Now().Before(deadline) {
			lost = errUnsent
			break
		}
		n, err := c.readPlain(discard[:], nil)
		if err != nil { // the peer has closed, and will read no more
			break
		}
		if n == 0 {
			time.Sleep(time.Millisecond)
		}
	}
	if c.cipher != nil {
		c.cipher.stop()
	}
	return errors.Join(lost, unix.Close(c.fd))
}

func (c *Conn) sending() bool {
	if c.cipher != nil {
		if _, backlog := c.cipher.state(); backlog {
			return true
		}
	}
	return unsent(c.fd) > 0
}

// Poller sleeps until one of several sockets is ready. The zero value watches none.
type Poller struct {
	fds   []unix.PollFd
	ready bool // a Conn holds bytes that its socket no longer shows
}

// Add has the next Sleep watch c.
func (p *Poller) Add(c *Conn, read, write bool) {
	if c.cipher != nil {
		buffered, backlog := c.cipher.state()
		p.ready, write = p.ready || read && buffered, write || backlog
	}
	var events int16
	if read {
		events |= unix.POLLIN
	}
	if write {
		events |= unix.POLLOUT
	}
	p.fds = append(p.fds, unix.PollFd{Fd: int32(c.fd), Events: events})
}

// Sleep returns when a socket is ready or the time is up, and forgets the sockets.
func (p *Poller) Sleep(limit time.Duration) {
	if !p.ready {
		_, _ = unix.Poll(p.fds, int(max(limit.Milliseconds(), 1))) // the caller's next read or write reports any fault
	}
	p.fds, p.ready = p.fds[:0], false
}
