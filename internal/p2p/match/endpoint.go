// Package match sends messages of bytes between ranks, and matches each with a receive.
//
// Of two messages from one rank that a receive could match, it matches the earlier. Small messages
// are sent eagerly, against credit that bounds the receiver's unexpected queue. All others use a
// rendezvous: the sender sends an RTS, and the data follows the receiver's CTS.
//
// Nothing moves by itself: whoever waits calls Progress. A request's buffer belongs to the
// Endpoint until the request is done or cancelled. All methods may run concurrently.
package match

import (
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/link"
)

// A rank grants its peers totalCredit between them, but each of them at least leastCredit.
const totalCredit, leastCredit = 4 << 20, 64 << 10

// Endpoint is one rank's end of all its links.
type Endpoint struct {
	rank        int
	creditLimit int          // for each peer
	transports  []*transport // in order of preference

	mu             sync.Mutex
	posters        atomic.Int32 // goroutines that wait for mu and have work to do
	peers          []*peer      // by rank; nil until used
	known          []*peer      // those that are not nil
	active         []*peer      // those that may have something to send or receive
	wildcards      requests     // receives from any peer, and all probes
	sequence       uint64       // numbers posted receives and unexpected messages together
	free           freeList
	closedContexts map[uint64]struct{}
	incoming       []int
	closed         bool
	sleepers       sleepers
}

// peer is the state of the traffic with one rank.
type peer struct {
	rank      int
	transport *transport
	link      link.Link    // nil until connected
	records   link.Records // nil unless the link has them
	dialled   bool
	listed    bool  // it is in active
	eofErr    error // if not nil, what the end of the link's stream means
	recvErr   error // why nothing more will arrive
	sendErr   error // why nothing more can be sent

	framesOut, framesIn uint64 // complete frames
	bytesOut, bytesIn   int64

	sender
	receiver
}

// lock takes mu ahead of the goroutines that only poll.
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
		p = &peer{rank: rank, transport: e.transports[e.transportTo(rank)]}
		p.credit = e.creditLimit
		if e.closed {
			p.recvErr, p.sendErr = fault.ErrClosed, fault.ErrClosed
		}
		e.peers[rank], e.known = p, append(e.known, p)
	}
	return p
}

// activate puts p on the list that Progress works through.
func (e *Endpoint) activate(p *peer) {
	if !p.listed {
		p.listed = true
		e.active = append(e.active, p)
	}
}

// busy reports whether a request needs the link to p.
func (e *Endpoint) busy(p *peer) bool {
	return p.recvErr == nil && (p.receiving() || p.sending() || len(e.wildcards) > 0 && p.link != nil)
}

// Result is what a call of Progress has achieved.
type Result uint8

// The results.
const (
	Idle       Result = iota
	Connecting        // nothing has moved, and another goroutine is making a link that is needed
	Moved
)

// Progress sends and receives what it can without waiting, a bounded amount for each peer.
func (e *Endpoint) Progress() Result {
	if e.posters.Load() != 0 || !e.mu.TryLock() {
		return Idle
	}
	if len(e.wildcards) > 0 {
		e.activateAll()
	}
	result, kept := Idle, 0
	for _, p := range e.active {
		switch {
		case !e.busy(p):
			p.listed = false
			continue
		case p.link == nil:
			result = max(result, Connecting)
		default:
			wrote := p.writing() && p.flush()
			if read := e.drain(p, false); read || wrote {
				result = Moved
			}
		}
		e.active[kept] = p
		kept++
	}
	e.active = e.active[:kept]
	if result == Moved {
		e.sleepers.wake()
	}
	e.mu.Unlock()
	return result
}

// DrainAll also reads the links that no request needs, so that their senders can go on as far as
// their credit allows.
func (e *Endpoint) DrainAll() {
	e.lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	e.activateAll()
	for _, p := range e.known {
		if p.link != nil && e.drain(p, true) {
			e.sleepers.wake()
		}
	}
}

// activateAll accepts the links that peers have asked for, and activates every live link.
func (e *Endpoint) activateAll() {
	e.incoming = e.incoming[:0]
	for _, t := range e.transports {
		e.incoming = t.Incoming(e.incoming)
	}
	for _, rank := range e.incoming {
		e.connect(rank)
	}
	for _, p := range e.known {
		if p.link != nil && p.recvErr == nil {
			e.activate(p)
		}
	}
}
