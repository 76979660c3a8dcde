package p2p

import (
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/list"
)

// PeerState is what this rank knows of another's life. It only ever advances from Present, and from Gone.
type PeerState uint8

// The states.
const (
	Present PeerState = iota
	Gone              // it no longer listens, and it is not yet known whether it has closed
	Left              // it has closed the job
	Died              // it has exited without that
)

// The errors of requests that need a peer.
var (
	ErrPeerClosed = errors.New("the peer has closed the communicator")
	ErrPeerGone   = errors.New("the peer has left the job or died")
	errReset      = errors.New("the connection to it broke, and messages may have been lost")
)

// peer is the state of the traffic with one rank.
type peer struct {
	rank      int
	state     PeerState
	err       error // why nothing more will ever arrive
	transport *transport

	generation link.Generation // of the link that it has, or that it will ask for next
	link       link.Link       // nil until connected
	records    link.Records    // nil unless the link has them
	dialled    bool            // the link of this generation has been asked for
	redialled  bool            // that was because the last one had ended, and nothing has arrived since

	channels list.List[channel]
	requests int  // on those channels
	listed   bool // it is in the endpoint's active
	talks    bool // it has sent a message

	bytesOut, bytesIn        int64
	bytesLent, bytesBorrowed int64

	slots [slotKinds]peerSlots

	sender
	receiver
	delivery
}

func (p *peer) rendezvous(r *Request) *match.Table[*Request] {
	if r.sends {
		return &p.sends
	}
	return &p.receives
}

func (e *Endpoint) peer(rank int) *peer {
	p := e.peers[rank]
	if p == nil {
		p = &peer{rank: rank, transport: e.transports[e.transportTo(rank)]}
		p.credit = e.creditLimit
		if e.closed {
			p.err = fault.ErrClosed
		}
		e.peers[rank], e.known = p, append(e.known, p)
	}
	return p
}

// PeerState returns the state of a rank.
func (e *Endpoint) PeerState(rank int) PeerState {
	e.lock()
	defer e.mu.Unlock()
	if p := e.peers[rank]; p != nil {
		return p.state
	}
	return Present
}

// SetPeerState records that a rank is no longer present. Its requests fail once all that it wrote has
// been read.
func (e *Endpoint) SetPeerState(rank int, s PeerState) {
	e.lock()
	defer e.mu.Unlock()
	p := e.peer(rank)
	p.advanceState(s)
	if p.err != nil || p.transport.DetectsClose {
		return // the link ends by itself, or cannot be made
	}
	e.acceptLinks()
	e.drainWhole(p)
	e.failPeer(p, ErrPeerGone)
}

func (p *peer) advanceState(s PeerState) {
	if p.state == Present || p.state == Gone {
		p.state = max(p.state, s)
	}
}

// Link asks for the link to a rank, whose end then shows whether that has closed or died.
func (e *Endpoint) Link(rank int) {
	e.lock()
	defer e.mu.Unlock()
	if !e.flushing {
		e.connect(rank)
	}
}

// Linked reports whether the link to a rank has been made or is being made.
func (e *Endpoint) Linked(rank int) bool {
	e.lock()
	defer e.mu.Unlock()
	return e.peers[rank] != nil && e.peers[rank].linked()
}

func (p *peer) linked() bool { return p.dialled && p.err == nil }

// connect returns a peer whose link has been made, has failed or is being made.
func (e *Endpoint) connect(rank int) *peer {
	p := e.peer(rank)
	if p.dialled || p.err != nil {
		return p
	}
	p.dialled = true
	l, err := p.transport.Connect(rank, p.generation)
	switch {
	case err != nil && !p.transport.DetectsClose:
		e.failPeer(p, err)
	case err != nil:
		e.connectFailed(p, err)
	case l != nil:
		e.attach(p, l)
	}
	return p
}

// attach makes l the link to a peer. That the peer is there shows that an earlier link was reset.
func (e *Endpoint) attach(p *peer, l link.Link) {
	p.link, p.records, p.dialled = l, l.Records(), true
	for ch := range p.channels.All {
		if ch.interrupted {
			e.failChannel(ch, errReset)
		}
	}
	p.announceLosses()
	e.flush(p)
	e.activate(p)
	e.interruptSleep()
}

// closeLink closes the link to a peer, and forgets all that belongs to it.
func (e *Endpoint) closeLink(p *peer) {
	if p.link == nil {
		return
	}
	p.noteLosses()
	_ = p.link.Close() // it has nothing more to carry
	p.link, p.records, p.dialled = nil, nil, false
	p.generation++
	e.endAnswering(p)
	e.resetReceiver(p)
	e.resetSender(p)
	e.interruptSleep()
}

// linkEnded deals with the end of a link. The peer may have died, or the connection may have been reset.
// Dialling again shows which, and the channels that the link has carried wait until then.
func (e *Endpoint) linkEnded(p *peer, err error) {
	redialled := p.redialled
	e.closeLink(p)
	switch {
	case p.state != Present:
		e.failPeer(p, ErrPeerGone)
	case errors.Is(err, errProtocol) || errors.Is(err, errFlood) || !p.transport.DetectsClose:
		e.failPeer(p, err)
	case redialled:
		e.failChannels(p, fmt.Errorf("%w: %w", errReset, err))
	case !e.flushing || p.undelivered():
		p.redialled = true
		e.connect(p.rank)
	}
}

// connectFailed fails the channels to a peer. Unless the peer is gone, a later channel dials again.
func (e *Endpoint) connectFailed(p *peer, err error) {
	p.generation++
	p.dialled = false
	switch gone := netauth.PeerIsGone(err); {
	case gone && p.redialled: // its last link has ended without a fin
		p.advanceState(Died)
	case gone:
		p.advanceState(Gone)
	}
	if p.state != Present {
		e.failPeer(p, ErrPeerGone)
	} else {
		e.failChannels(p, err)
	}
}

// failPeer fails all requests that need p, now and later. Messages that arrived whole can still be received.
func (e *Endpoint) failPeer(p *peer, err error) {
	if p.err == nil {
		p.err = err
		e.closeLink(p)
		e.failChannels(p, err)
	}
}

func (e *Endpoint) failChannels(p *peer, err error) {
	p.redialled = false
	for ch := range p.channels.All {
		e.failChannel(ch, err)
	}
	p.controls = controls{}
	e.interruptSleep()
}

// events is an Endpoint as its transports see it.
type events Endpoint

func (ev *events) Connected(rank int, g link.Generation, l link.Link) {
	e := (*Endpoint)(ev)
	e.lock()
	defer e.mu.Unlock()
	p := e.peer(rank)
	if e.advanceTo(p, g) {
		e.attach(p, l)
		return
	}
	if e.closed {
		_, _ = l.Write((&header{kind: fin}).encode(&p.encoded), nil) // otherwise the peer takes this rank for dead
	}
	_ = l.Close() // no message was written
}

// advanceTo reports whether p needs the outcome of a generation. If the peer has gone on to that from the present
// link, it first reads what is left there.
func (e *Endpoint) advanceTo(p *peer, g link.Generation) bool {
	if g > p.generation {
		e.drainWhole(p)
		e.closeLink(p)
		p.generation = g
	}
	return g == p.generation && p.link == nil && p.err == nil
}

func (ev *events) ConnectFailed(rank int, g link.Generation, err error) {
	e := (*Endpoint)(ev)
	e.lock()
	defer e.mu.Unlock()
	p := e.peer(rank)
	if e.advanceTo(p, g) {
		e.connectFailed(p, err)
	}
}
