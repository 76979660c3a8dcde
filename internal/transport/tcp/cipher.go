package tcp

import (
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
)

const (
	// batch is how much is encrypted for one system call, and so bounds the backlog.
	batch = 64 << 10
	// A backlog is tried again after firstRetry, and ever less often while the socket is full.
	firstRetry = 200 * time.Microsecond
	lastRetry  = 20 * time.Millisecond
)

// cipher encrypts for a Conn without waiting. A record cannot be taken back, so what the
// socket refuses of one is kept as a backlog. Nothing more is taken until that has gone,
// and a timer sends it if the caller does not come back.
type cipher struct {
	mu       sync.Mutex // the timer's against the caller's
	tls      *tls.Conn
	wire     *wire
	sent     int // how much of wire.out
	writeErr error
	readErr  error
	dry      bool // the last read used up all that had arrived

	timer *time.Timer
	pause time.Duration // the timer's, or 0 if it is not running
}

func newCipher(c *netauth.TLSConn, socket *Conn) *cipher {
	w := &wire{socket: socket}
	c.Redirect(w)
	return &cipher{tls: c.Conn, wire: w}
}

func (c *cipher) write(head, body []byte) (taken int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.flush() && len(head)+len(body) > 0 {
		room := batch
		for _, part := range [...]*[]byte{&head, &body} {
			if n := min(len(*part), room); n > 0 && c.writeErr == nil {
				_, c.writeErr = c.tls.Write((*part)[:n])
				*part, room, taken = (*part)[n:], room-n, taken+n
			}
		}
	}
	if c.writeErr != nil {
		return 0, c.writeErr
	}
	if len(c.wire.out) > 0 && c.pause == 0 {
		c.retryAfter(firstRetry)
	}
	return taken, nil
}

// flush sends what it can of the backlog, and reports whether more may be written.
func (c *cipher) flush() bool {
	w := c.wire
	if len(w.out) > 0 && c.writeErr == nil {
		var n int
		n, c.writeErr = w.socket.writePlain(w.out[c.sent:], nil)
		c.sent += n
	}
	if c.sent == len(w.out) || c.writeErr != nil {
		w.out, c.sent = w.out[:0], 0
	}
	return len(w.out) == 0 && c.writeErr == nil
}

func (c *cipher) retryAfter(pause time.Duration) {
	if c.pause = pause; c.timer == nil {
		c.timer = time.AfterFunc(pause, c.retry)
	} else {
		c.timer.Reset(pause)
	}
}

func (c *cipher) retry() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flush(); len(c.wire.out) > 0 {
		c.retryAfter(min(2*c.pause, lastRetry))
	} else {
		c.pause = 0
	}
}

func (c *cipher) read(first, second []byte) (total int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
	c.dry = false
	for _, part := range [...][]byte{first, second} {
		for len(part) > 0 && !c.dry && c.readErr == nil {
			n, err := c.tls.Read(part)
			part, total = part[n:], total+n
			if c.dry = errors.Is(err, errDry); !c.dry {
				c.readErr = err
			}
		}
	}
	if total > 0 {
		return total, nil
	}
	return 0, c.readErr
}

// state reports whether a read may yield something although the socket is empty, and
// whether there is a backlog.
func (c *cipher) state() (buffered, backlog bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
	return !c.dry, len(c.wire.out) > 0
}

// stop drops the backlog. From then on the timer leaves the socket alone.
func (c *cipher) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeErr = net.ErrClosed
	if c.timer != nil {
		c.timer.Stop()
	}
}

// wire is what crypto/tls reads and writes records on. It never waits: a read fails with
// errDry, and writes collect in out.
type wire struct {
	socket *Conn
	out    []byte
}

// dryError is temporary, and so leaves a tls.Conn fit to be read again.
type dryError struct{}

func (dryError) Error() string   { return "nothing has arrived" }
func (dryError) Timeout() bool   { return true }
func (dryError) Temporary() bool { return true }

var errDry net.Error = dryError{}

func (w *wire) Read(b []byte) (int, error) {
	n, err := w.socket.readPlain(b, nil)
	if n == 0 && err == nil {
		return 0, errDry
	}
	return n, err
}

func (w *wire) Write(b []byte) (int, error) {
	w.out = append(w.out, b...)
	return len(b), nil
}
