package control

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/sys/backoff"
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
	limit atomic.Pointer[error]
}

func (p *Plane) conn(key connKey) *conn {
	c, ok := p.conns.Load(key)
	if !ok {
		c, _ = p.conns.LoadOrStore(key, new(conn))
	}
	return c.(*conn)
}

// pendingSince returns since when a request to a peer has had no reply, or 0.
func (p *Plane) pendingSince(peer int) time.Duration {
	return time.Duration(p.conn(connKey{peer: peer}).pendingSince.Load())
}

// localCause returns the limit of this process that keeps a request from reaching a peer, or nil.
func (p *Plane) localCause(peer int) error {
	if err := p.conn(connKey{peer: peer}).limit.Load(); err != nil {
		return *err
	}
	return nil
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
		c.socket, c.stopClosing = socket, context.AfterFunc(ctx, func() { socket.Close() })
	}
	if err = m.write(c.socket); err == nil {
		reply, err = readMessage(c.socket)
	}
	if err != nil {
		c.stopClosing()
		c.socket.Close()
		c.socket = nil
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

// broadcast sends m to some ranks, leaving out this one. It returns a channel that is closed when
// each has replied or is gone.
func (p *Plane) broadcast(ranks []int, m message) <-chan struct{} {
	var pending atomic.Int32
	done := make(chan struct{})
	finish := func() {
		if pending.Add(-1) == 0 {
			p.undelivered.Add(-1)
			close(done)
		}
	}
	p.undelivered.Add(1)
	pending.Store(int32(len(ranks)) + 1)
	for _, peer := range ranks {
		started := peer != p.rank && p.tasks.Go(func() {
			p.request(peer, m)
			finish()
		})
		if !started {
			finish()
		}
	}
	finish()
	return done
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

// timedOut reports whether a rank on another host has left a request without a reply for longer
// than the heartbeat. Time in which this process made no such check does not count, since it may
// have been stopped itself.
func (p *Plane) timedOut(peer int) bool {
	h, now := &p.heartbeats, p.noteRunning()
	if _, local := p.cfg.Topology.LocalRank(peer); local {
		return false
	}
	since := p.pendingSince(peer)
	return since != 0 && p.localCause(peer) == nil && now-max(since, time.Duration(h.checkingSince.Load())) > p.cfg.Heartbeat
}
