// Package match sends messages of bytes between ranks, and pairs each with a receive.
//
// Messages from one rank to another with the same envelope are received in the order in
// which they were sent. Small ones go at once, within a budget that bounds what a
// receiver may have to keep; others wait until their receive is posted.
//
// Nothing moves by itself: whoever waits calls Progress. A request's buffer belongs to
// the Endpoint until the request is done or cancelled. All methods may run concurrently.
package match

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/transport/tcp"
)

// Link is a stream of bytes to one peer. Neither Write nor Read waits.
type Link interface {
	// Write sends what it can now of head and then body.
	Write(head, body []byte) (int, error)
	// Read fills first and then second with what has arrived. It returns io.EOF once
	// the peer has closed and all that it wrote has been read.
	Read(first, second []byte) (int, error)
	// Close sees that what was written arrives, until the deadline at the latest.
	Close(deadline time.Time) error
}

// Endpoint is one rank's end of all its links.
type Endpoint struct {
	budget  int
	connect func(peer int)

	mu      sync.Mutex
	posters atomic.Int32 // goroutines that wait for mu with work to do
	peers   []*peer      // nil until used
	active  []*peer      // those that may have something to move
	spare   spares
	closed  bool
}

// peer is the state of the traffic with one other rank.
type peer struct {
	rank    int
	link    Link
	dialled bool
	listed  bool  // in active
	lost    error // why nothing more will arrive
	deaf    error // why nothing more can be sent

	outbox
	inbox
}

// New returns the endpoint of a rank in a job of the given size. It calls connect once for
// each peer that it needs, which must return at once and lead to Attach or Lose.
func New(size int, connect func(peer int)) *Endpoint {
	const total, least, most = 16 << 20, 64 << 10, 4 << 20
	return &Endpoint{budget: min(max(total/size, least), most), connect: connect, peers: make([]*peer, size)}
}

// lock takes mu ahead of goroutines that only poll.
func (e *Endpoint) lock() {
	if !e.mu.TryLock() {
		e.posters.Add(1)
		e.mu.Lock()
		e.posters.Add(-1)
	}
}

func (e *Endpoint) peer(rank int) *peer {
	p := e.peers[rank]
	if p == nil {
		p = &peer{rank: rank}
		p.credit = e.budget
		if e.closed {
			p.lost, p.deaf = fault.ErrClosed, fault.ErrClosed
		}
		e.peers[rank] = p
	}
	return p
}

// activate has Progress attend to p.
func (e *Endpoint) activate(p *peer) {
	if !p.listed {
		p.listed = true
		e.active = append(e.active, p)
	}
	if p.link == nil && !p.dialled {
		p.dialled = true
		e.connect(p.rank)
	}
}

// Attach gives the endpoint its one link to a peer.
func (e *Endpoint) Attach(rank int, link Link) {
	e.lock()
	defer e.mu.Unlock()
	p := e.peer(rank)
	if p.link != nil || p.lost != nil {
		_ = link.Close(time.Now()) // nothing was written
		return
	}
	p.link = link
}

// Lose says that there will be no link to a peer, unless there is one already.
func (e *Endpoint) Lose(rank int, err error) {
	e.lock()
	defer e.mu.Unlock()
	if p := e.peer(rank); p.link == nil {
		e.lose(p, err)
	}
}

// lose fails all that needs p. Messages that arrived whole can still be received.
func (e *Endpoint) lose(p *peer, err error) {
	if p.lost == nil {
		p.lost = err
	}
	p.failSends(p.lost)
	e.failReceives(p)
}

// Pulse is what Progress found.
type Pulse uint8

// The pulses.
const (
	Idle       Pulse = iota
	Connecting       // nothing moved, and other goroutines have a link to make
	Moved
)

// Progress moves what can be moved without waiting, a bounded amount per peer.
func (e *Endpoint) Progress() Pulse {
	if e.posters.Load() != 0 || !e.mu.TryLock() {
		return Idle
	}
	pulse, kept := Idle, 0
	for _, p := range e.active {
		switch {
		case !p.busy():
			p.listed = false
			continue
		case p.link == nil:
			pulse = max(pulse, Connecting)
		default:
			wrote := p.flush()
			if read := p.busy() && e.drain(p); read || wrote {
				pulse = Moved
			}
		}
		e.active[kept] = p
		kept++
	}
	e.active = e.active[:kept]
	e.mu.Unlock()
	return pulse
}

func (p *peer) busy() bool { return p.lost == nil && (p.sending() || p.receiving()) }

// Sleep returns when Progress may have something to move, or after limit.
func (e *Endpoint) Sleep(poller *tcp.Poller, limit time.Duration) {
	e.lock()
	for _, p := range e.active {
		if conn, ok := p.link.(*tcp.Conn); ok && p.busy() {
			poller.Add(conn, true, p.writing())
		}
	}
	e.mu.Unlock()
	poller.Sleep(limit)
}

// Links returns how many peers there is a link to.
func (e *Endpoint) Links() (n int) {
	e.lock()
	defer e.mu.Unlock()
	for _, p := range e.peers {
		if p != nil && p.link != nil {
			n++
		}
	}
	return n
}

// Close fails the requests that are not done, and closes the links. Messages whose sends
// are done still arrive, unless that takes past the deadline.
func (e *Endpoint) Close(deadline time.Time) error {
	e.lock()
	defer e.mu.Unlock()
	e.closed = true
	var errs []error
	for _, p := range e.peers {
		if p == nil {
			continue
		}
		e.lose(p, fault.ErrClosed)
		if p.link != nil {
			errs = append(errs, p.link.Close(deadline))
			p.link = nil
		}
	}
	return errors.Join(errs...)
}
