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
	// maxRecord is the most plaintext that a TLS record holds.
	maxRecord = 16 << 10
	// A backlog is tried again after firstRetry, and ever less often while the socket is full.
	firstRetry = 200 * time.Microsecond
	lastRetry  = 20 * time.Millisecond
)

// tlsStream encrypts and decrypts for a link without waiting. An encrypted record cannot be
// taken back, so the part of it that the socket refuses is kept as a backlog. No more bytes are
// accepted until the backlog has been sent, and a timer sends it if the caller does not call again.
type tlsStream struct {
	mu       sync.Mutex // keeps the timer and the caller apart
	tls      *tls.Conn
	records  *recordIO
	sent     int // how much of records.out the socket has taken
	dropped  int // what it never took, because a write failed
	writeErr error
	readErr  error
	drained  bool // the last read used up all that had arrived

	timer *time.Timer
	pause time.Duration // the timer's delay, or 0 if it is not running
}

func newTLSStream(c *netauth.TLSConn, s *socket) *tlsStream {
	w := &recordIO{socket: s}
	c.Redirect(w)
	return &tlsStream{tls: c.Conn, records: w}
}

func (c *tlsStream) write(head, body []byte) (taken int, err error) {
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
	if len(c.records.out) > 0 && c.pause == 0 {
		c.retryAfter(firstRetry)
	}
	return taken, nil
}

// flush sends what it can of the backlog, and reports whether more may be written.
func (c *tlsStream) flush() bool {
	w := c.records
	if len(w.out) > 0 && c.writeErr == nil {
		var n int
		n, c.writeErr = w.socket.writePlain(w.out[c.sent:], nil)
		c.sent += n
	}
	if c.sent == len(w.out) || c.writeErr != nil {
		c.dropped += len(w.out) - c.sent
		w.out, c.sent = w.out[:0], 0
	}
	return len(w.out) == 0 && c.writeErr == nil
}

func (c *tlsStream) retryAfter(pause time.Duration) {
	c.pause = pause
	if c.timer == nil {
		c.timer = time.AfterFunc(pause, c.retry)
	} else {
		c.timer.Reset(pause)
	}
}

func (c *tlsStream) retry() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
	if len(c.records.out) > 0 {
		c.retryAfter(min(2*c.pause, lastRetry))
	} else {
		c.pause = 0
	}
}

func (c *tlsStream) read(first, second []byte) (total int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
	c.drained = false
	for _, part := range [...][]byte{first, second} {
		for len(part) > 0 && !c.drained && c.readErr == nil {
			n, err := c.tls.Read(part)
			part, total = part[n:], total+n
			c.drained = errors.Is(err, errWouldBlock)
			if !c.drained {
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
func (c *tlsStream) state() (buffered, backlog bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
	return !c.drained, len(c.records.out) > 0
}

// undelivered counts the encrypted bytes that the peer has not acknowledged, whether or not the socket has
// taken them. It adds the rest of the record in which they begin, since the peer cannot decrypt a part.
func (c *tlsStream) undelivered() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
	w := c.records
	switch bytes := unsent(w.socket.fd) + len(w.out) - c.sent + c.dropped; {
	case bytes == 0:
		return 0
	case bytes <= w.lastRecord:
		return w.lastRecord
	default:
		return bytes + maxRecord
	}
}

// stop drops the backlog. From then on the timer leaves the socket alone.
func (c *tlsStream) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeErr = net.ErrClosed
	if c.timer != nil {
		c.timer.Stop()
	}
}

// recordIO is what crypto/tls reads and writes records on. It never waits: a read fails with
// errWouldBlock, and writes collect in out.
type recordIO struct {
	socket     *socket
	out        []byte
	lastRecord int // its length; crypto/tls writes each record in one call
}

// wouldBlockError is temporary, and so leaves a tls.Conn fit to be read again.
type wouldBlockError struct{}

func (wouldBlockError) Error() string   { return "nothing has arrived" }
func (wouldBlockError) Timeout() bool   { return true }
func (wouldBlockError) Temporary() bool { return true }

var errWouldBlock net.Error = wouldBlockError{}

func (w *recordIO) Read(b []byte) (int, error) {
	n, err := w.socket.readPlain(b, nil)
	if n == 0 && err == nil {
		return 0, errWouldBlock
	}
	return n, err
}

func (w *recordIO) Write(b []byte) (int, error) {
	w.out, w.lastRecord = append(w.out, b...), len(b)
	return len(b), nil
}
