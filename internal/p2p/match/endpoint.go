// Package match sends messages of bytes between ranks, and pairs each with a receive.
//
// Of two messages from one rank that a receive could take, it takes the earlier. Small ones
// go at once, within a budget that bounds what a receiver may have to keep; others wait
// until their receive is posted.
//
// Nothing moves by itself: whoever waits calls Progress. A request's buffer belongs to
// the Endpoint until the request is done or cancelled. All methods may run concurrently.
package match

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/shmem"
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

// Dialer makes an endpoint's links. The endpoint is locked during its calls.
type Dialer interface {
	// Connect is called once for each peer that is needed, and must not wait. If it returns
	// neither a link nor an error, it leads to Attach or Lose later.
	Connect(peer int) (Link, error)
	// Callers appends the peers that have newly connected without an Attach.
	Callers(peers []int) []int
	// Called reports whether Callers would find any.
	Called() bool
	// Bell returns the bell that the peers' pipes ring.
	Bell() *shmem.Bell
}

// Endpoint is one rank's end of all its links.
type Endpoint struct {
	budget int
	dialer Dialer

	mu        sync.Mutex
	posters   atomic.Int32 // goroutines that wait for mu with work to do
	peers     []*peer      // nil until used
	known     []*peer      // those that are not nil
	active    []*peer      // those that may have something to move
	wild      requests     // receives from any peer, and all probes
	sequence  uint64       // of receives posted and early messages, together
	spare     spares
	forgotten map[uint64]struct{} // contexts
	callers   []int
	closed    bool
	sleep     sleepers
}

// peer is the state of the traffic with one other rank.
type peer struct {
	rank    int
	link    Link
	pipe    *shmem.Pipe // the link, if it is one
	dialled bool
	listed  bool  // in active
	ending  error // what the end of its pipe means
	lost    error // why nothing more will arrive
	deaf    error // why nothing more can be sent

	framesOut, framesIn uint64 // whole ones
	bytesOut, bytesIn   int64

	outbox
	inbox
}

// New returns the endpoint of a rank in a job of the given size.
func New(size int, dialer Dialer) *Endpoint {
	const total, least = 4 << 20, 64 << 10
	return &Endpoint{budget: max(total/max(size-1, 1), least), dialer: dialer, peers: make([]*peer, size)}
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
		e.peers[rank], e.known = p, append(e.known, p)
	}
	return p
}

// reach returns a peer whose link is made, lost or on its way.
func (e *Endpoint) reach(rank int) *peer {
	if p := e.peers[rank]; p != nil && p.dialled {
		return p
	}
	p := e.peer(rank)
	if p.dialled = true; p.lost != nil {
		return p
	}
	if link, err := e.dialer.Connect(rank); err != nil {
		e.lose(p, err)
	} else if link != nil {
		p.attach(link)
	}
	return p
}

func (p *peer) attach(link Link) {
	p.link, p.dialled = link, true
	p.pipe, _ = link.(*shmem.Pipe)
}

// activate has Progress attend to p.
func (e *Endpoint) activate(p *peer) {
	if !p.listed {
		p.listed = true
		e.active = append(e.active, p)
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
	p.attach(link)
	e.sleep.stir(e.dialer)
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
	if len(e.wild) > 0 {
		e.listenToAll()
	}
	pulse, kept := Idle, 0
	for _, p := range e.active {
		switch {
		case !e.busy(p):
			p.listed = false
			continue
		case p.link == nil:
			pulse = max(pulse, Connecting)
		default:
			wrote := p.writing() && p.flush()
			if read := e.drain(p, false); read || wrote {
				pulse = Moved
			}
		}
		e.active[kept] = p
		kept++
	}
	e.active = e.active[:kept]
	if pulse == Moved {
		e.sleep.stir(e.dialer)
	}
	e.mu.Unlock()
	return pulse
}

// Sweep reads the links that nobody is waiting on, so that their senders can go on as far as
// their credit lets them.
func (e *Endpoint) Sweep() {
	e.lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	e.listenToAll()
	for _, p := range e.known {
		if p.link != nil && e.drain(p, true) {
			e.sleep.stir(e.dialer)
		}
	}
}

func (e *Endpoint) listenToAll() {
	if e.dialer.Called() {
		e.callers = e.dialer.Callers(e.callers[:0])
		for _, rank := range e.callers {
			e.reach(rank)
		}
	}
	for _, p := range e.known {
		if p.link != nil && p.lost == nil {
			e.activate(p)
		}
	}
}

func (e *Endpoint) busy(p *peer) bool {
	return p.lost == nil && (p.receiving() || p.sending() || len(e.wild) > 0 && p.link != nil)
}

// Traffic counts the links of one transport, and the bytes that they have carried.
type Traffic struct{ Links, Sent, Received int64 }

// Traffic returns the counts so far.
func (e *Endpoint) Traffic() (pipes, sockets Traffic) {
	e.lock()
	defer e.mu.Unlock()
	for _, p := range e.known {
		t := &sockets
		if p.pipe != nil {
			t = &pipes
		}
		if t.Sent, t.Received = t.Sent+p.bytesOut, t.Received+p.bytesIn; p.link != nil {
			t.Links++
		}
	}
	return pipes, sockets
}
