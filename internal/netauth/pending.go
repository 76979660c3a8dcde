package netauth

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	handshakeTimeout = 10 * time.Second
	maxHandshakes    = 4096
	acceptRetry      = 5 * time.Millisecond
)

// ServeHandshakes accepts connections until l is closed. It calls handle, on a new goroutine, with
// each connection whose dialler proves that it holds the secret. From then on handle owns the
// connection. Its context ends when l is closed.
//
// Handshakes run concurrently, for ten seconds at most, and use at most a quarter of the process's
// descriptors. At that limit, a new connection replaces the oldest one that has sent no greeting,
// so that idle unauthenticated clients cannot delay a rank. A rank whose connection is replaced dials
// again: see Redial.
//
// ServeHandshakes returns after all handshakes have ended, and all calls of handle.
func ServeHandshakes(l net.Listener, s Secret, self int32, handle func(context.Context, net.Conn, Hello)) {
	serveHandshakes(l, s, self, handle, handshakeLimit(), handshakeTimeout)
}

func handshakeLimit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return maxHandshakes
	}
	return int(min(max(files.Cur/4, 1), maxHandshakes))
}

func serveHandshakes(l net.Listener, s Secret, self int32, handle func(context.Context, net.Conn, Hello), limit int, timeout time.Duration) {
	var (
		pending    pendingSet
		handshakes sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(context.Background())
	for {
		c, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil {
			// Descriptors or memory have run out, perhaps because of unauthenticated clients.
			pending.dropSilent(time.Second)
			time.Sleep(acceptRetry)
			continue
		}
		p := pending.add(c, limit)
		handshakes.Go(func() {
			_ = c.SetDeadline(time.Now().Add(timeout))
			// The connection leaves the set before the dialler learns of its success, so it is never
			// dropped after that.
			h, err := accept(c, s, self, func() { pending.markGreeted(p) }, func() bool { return s != (Secret{}) && pending.remove(p) })
			if err != nil {
				pending.remove(p)
				c.Close()
				return
			}
			_ = c.SetDeadline(time.Time{})
			handle(ctx, c, h)
		})
	}
	cancel()
	pending.dropAll()
	handshakes.Wait()
}

// A pendingSet holds the connections whose handshake is under way, oldest first.
type pendingSet struct {
	mu    sync.Mutex
	conns []*pendingConn
}

// A pendingConn is a connection whose handshake is under way.
type pendingConn struct {
	conn       net.Conn
	acceptedAt time.Time
	greeted    bool
}

// add adds a connection. If the set is full, it first closes the oldest connection that has sent no
// greeting, or else the oldest of all.
func (l *pendingSet) add(c net.Conn, limit int) *pendingConn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.conns) >= limit {
		i := max(0, slices.IndexFunc(l.conns, func(p *pendingConn) bool { return !p.greeted }))
		l.conns[i].conn.Close()
		l.conns = slices.Delete(l.conns, i, i+1)
	}
	p := &pendingConn{conn: c, acceptedAt: time.Now()}
	l.conns = append(l.conns, p)
	return p
}

func (l *pendingSet) markGreeted(p *pendingConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p.greeted = true
}

// remove takes p out of the set. It reports false if p had already been dropped and closed.
func (l *pendingSet) remove(p *pendingConn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.conns, p)
	if i >= 0 {
		l.conns = slices.Delete(l.conns, i, i+1)
	}
	return i >= 0
}

func (l *pendingSet) dropSilent(age time.Duration) {
	l.drop(func(p *pendingConn) bool { return !p.greeted && time.Since(p.acceptedAt) >= age })
}

func (l *pendingSet) dropAll() { l.drop(func(*pendingConn) bool { return true }) }

func (l *pendingSet) drop(unwanted func(*pendingConn) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns = slices.DeleteFunc(l.conns, func(p *pendingConn) bool {
		if !unwanted(p) {
			return false
		}
		p.conn.Close()
		return true
	})
}
