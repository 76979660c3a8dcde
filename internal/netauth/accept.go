package netauth

import (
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

// ServeHandshakes accepts connections until l is closed, and hands each one that proves
// the secret to handle, on its own goroutine. From then on handle owns it.
//
// Handshakes run concurrently, for ten seconds at most, and hold at most a
// quarter of the process's descriptors. Past that a newcomer displaces the
// connection that has been silent longest, so strangers keep nobody waiting.
//
// ServeHandshakes returns after all handshakes have ended. It does not wait for handle,
// whose goroutine may not even have started by then.
func ServeHandshakes(l net.Listener, s Secret, self int32, handle func(net.Conn, Hello)) {
	serveHandshakes(l, s, self, handle, handshakeLimit(), handshakeTimeout)
}

func handshakeLimit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return maxHandshakes
	}
	return int(min(max(files.Cur/4, 1), maxHandshakes))
}

func serveHandshakes(l net.Listener, s Secret, self int32, handle func(net.Conn, Hello), limit int, timeout time.Duration) {
	var (
		waiting    lobby
		handshakes sync.WaitGroup
	)
	for {
		c, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil {
			// Descriptors or memory have run out, perhaps because of strangers.
			waiting.dropSilent(time.Second)
			time.Sleep(acceptRetry)
			continue
		}
		g := waiting.enter(c, limit)
		handshakes.Go(func() {
			_ = c.SetDeadline(time.Now().Add(timeout))
			h, err := accept(c, s, self, func() { waiting.greeted(g) })
			if !waiting.leave(g) || err != nil || s == (Secret{}) {
				c.Close()
				return
			}
			_ = c.SetDeadline(time.Time{})
			go handle(c, h)
		})
	}
	waiting.dropAll()
	handshakes.Wait()
}

// A lobby holds the connections whose handshake is under way, oldest first.
type lobby struct {
	mu     sync.Mutex
	guests []*guest
}

type guest struct {
	conn    net.Conn
	arrived time.Time
	spoke   bool
}

// enter adds a connection, first dropping another if the lobby is full.
func (l *lobby) enter(c net.Conn, limit int) *guest {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.guests) >= limit {
		i := max(0, slices.IndexFunc(l.guests, func(g *guest) bool { return !g.spoke }))
		l.guests[i].conn.Close()
		l.guests = slices.Delete(l.guests, i, i+1)
	}
	g := &guest{conn: c, arrived: time.Now()}
	l.guests = append(l.guests, g)
	return g
}

func (l *lobby) greeted(g *guest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g.spoke = true
}

// leave removes g, and reports false if it had been dropped.
func (l *lobby) leave(g *guest) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.guests, g)
	if i >= 0 {
		l.guests = slices.Delete(l.guests, i, i+1)
	}
	return i >= 0
}

func (l *lobby) dropSilent(age time.Duration) {
	l.drop(func(g *guest) bool { return !g.spoke && time.Since(g.arrived) >= age })
}

func (l *lobby) dropAll() { l.drop(func(*guest) bool { return true }) }

func (l *lobby) drop(unwanted func(*guest) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.guests = slices.DeleteFunc(l.guests, func(g *guest) bool {
		if !unwanted(g) {
			return false
		}
		g.conn.Close()
		return true
	})
}
