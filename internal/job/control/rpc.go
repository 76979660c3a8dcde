package control

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/guard"
	"github.com/gompirun/gompi/internal/sys/limits"
)

// redialEvery is the time between attempts to reach a rank that is not known to be gone.
const redialEvery = 100 * time.Millisecond

// connKey names a connection. Recalls have one of their own, since the peer may have to wait for a
// device before it replies to one.
type connKey struct {
	peer    int
	recalls bool
}

// conn carries requests to one peer, one at a time.
type conn struct {
	mu          sync.Mutex
	socket      net.Conn    // nil until dialled
	stopClosing func() bool // undoes closing the socket with the plane

	pendingSince atomic.Int64 // when the request was made that has no reply yet, or 0
	// limit is the error of the latest attempt, if a limit of this process has caused it.
	limit   atomic.Pointer[error]
	refused atomic.Bool // the peer has been found not to listen
}

// close closes the socket, if there is one. The caller holds c.mu.
func (c *conn) close() {
	if c.socket != nil {
		c.stopClosing()
		c.socket.Close()
		c.socket = nil
	}
}

// closeConns waits until the connections for requests are closed, which the end of the plane's context has begun.
func (p *Plane) closeConns() {
	for _, found := range p.conns.Range {
		c := found.(*conn)
		c.mu.Lock()
		c.close()
		c.mu.Unlock()
	}
}

func (p *Plane) conn(key connKey) *conn {
	c, ok := p.conns.Load(key)
	if !ok {
		c, _ = p.conns.LoadOrStore(key, new(conn))
	}
	return c.(*conn)
}

// peekConn returns the connection for the requests to a peer, or nil if none has been made.
func (p *Plane) peekConn(peer int) *conn {
	found, _ := p.conns.Load(connKey{peer: peer})
	c, _ := found.(*conn)
	return c
}

// pendingSince returns since when a request to a peer has had no reply, or 0.
func (p *Plane) pendingSince(peer int) time.Duration {
	if c := p.peekConn(peer); c != nil {
		return time.Duration(c.pendingSince.Load())
	}
	return 0
}

// localCause returns the limit of this process that keeps a request from reaching a peer, or nil.
func (p *Plane) localCause(peer int) error {
	if c := p.peekConn(peer); c != nil {
		if err := c.limit.Load(); err != nil {
			return *err
		}
	}
	return nil
}

// hasRefused reports whether a request has found that a peer no longer listens.
func (p *Plane) hasRefused(peer int) bool {
	c := p.peekConn(peer)
	return c != nil && c.refused.Load()
}

// request returns a peer's reply to m. It keeps trying until the peer is gone or the plane is
// closed, and then the reply is of the kind gone.
func (p *Plane) request(peer int, m message) message {
	if peer == p.rank {
		return p.handle(peer, m)
	}
	c := p.conn(connKey{peer, m.kind == recall})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pendingSince.Store(int64(backoff.Now()))
	defer c.pendingSince.Store(0)
	defer c.limit.Store(nil)
	ctx := p.tasks.Context()
	for tries := 0; ctx.Err() == nil && !p.neighbourIsGone(peer); tries++ {
		reply, err := p.roundTrip(ctx, c, peer, m)
		if err == nil {
			return reply
		}
		if netauth.PeerIsGone(err) {
			c.refused.Store(true)
			break
		}
		if limits.Reached(err) {
			explained := limits.Explain(err)
			c.limit.Store(&explained)
			c.pendingSince.Store(int64(backoff.Now())) // the peer has not been asked, so it has not been silent
		} else {
			c.limit.Store(nil)
		}
		if tries > 0 {
			select {
			case <-ctx.Done():
			case <-time.After(redialEvery):
			}
		}
	}
	return message{kind: gone}
}

// neighbourIsGone reports whether a rank is a neighbour that has closed or died.
func (p *Plane) neighbourIsGone(rank int) bool {
	return p.cfg.Topology.IsNeighbour(rank) && !p.cfg.Topology.Alive(rank)
}

func (p *Plane) roundTrip(ctx context.Context, c *conn, peer int, m message) (reply message, err error) {
	if c.socket == nil {
		socket, err := p.cfg.Job.DialControl(ctx, peer)
		if err != nil {
			return reply, err
		}
		c.socket, c.stopClosing = socket, guard.CloseWhenDone(ctx, socket)
	}
	if err = m.write(c.socket); err == nil {
		reply, err = readMessage(c.socket)
	}
	if err != nil {
		c.close()
	}
	return reply, err
}

// startRequest makes a request on another goroutine, and returns the channel for its reply.
func (p *Plane) startRequest(peer int, m message) <-chan message {
	reply := make(chan message, 1)
	if !p.tasks.Go(func() { reply <- p.request(peer, m) }) {
		reply <- message{kind: gone}
	}
	return reply
}

// deliver runs send on another goroutine, for which Drain waits. It returns a channel that is closed when send
// has returned.
func (p *Plane) deliver(send func()) <-chan struct{} {
	done := make(chan struct{})
	finish := func() {
		p.undelivered.Add(-1)
		close(done)
	}
	p.undelivered.Add(1)
	if !p.tasks.Go(func() { send(); finish() }) {
		finish()
	}
	return done
}

// broadcast sends m directly to a few ranks, leaving out this one. It returns a channel that is closed when
// each has replied or is gone.
func (p *Plane) broadcast(ranks []int, m message) <-chan struct{} {
	var replies []<-chan message
	for _, peer := range ranks {
		if peer != p.rank {
			replies = append(replies, p.startRequest(peer, m))
		}
	}
	return p.deliver(func() {
		for _, reply := range replies {
			<-reply
		}
	})
}

// heartbeats distinguishes a silent peer from this process having been stopped. Its fields are readings
// of backoff.Now.
type heartbeats struct {
	lastCheck     atomic.Int64
	checkingSince atomic.Int64 // since when the checks have followed each other without a gap
}

// noteRunning records that this process is not stopped, and returns the time.
func (p *Plane) noteRunning() time.Duration {
	h, now := &p.heartbeats, backoff.Now()
	if now-time.Duration(h.lastCheck.Swap(int64(now))) > min(p.cfg.Heartbeat/2, time.Second) {
		h.checkingSince.Store(int64(now))
	}
	return now
}

// unanswered returns for how long a request to a peer has had no reply. Time in which this process made no
// such check does not count, since it may have been stopped itself.
func (p *Plane) unanswered(peer int) time.Duration {
	now, since := p.noteRunning(), p.pendingSince(peer)
	if since == 0 || p.localCause(peer) != nil {
		return 0
	}
	return now - max(since, time.Duration(p.heartbeats.checkingSince.Load()))
}

// isSilent reports whether a rank has left a request without a reply for longer than the heartbeat.
func (p *Plane) isSilent(peer int) bool { return p.unanswered(peer) > p.cfg.Heartbeat }

// timedOut reports whether a rank is silent and on another host.
func (p *Plane) timedOut(peer int) bool {
	_, local := p.cfg.Topology.LocalRank(peer)
	return p.isSilent(peer) && !local
}
