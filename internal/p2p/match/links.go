package match

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/link"
)

// transport is an open transport.
type transport struct {
	link.Transport
	link.Traits
}

// Config is what an endpoint is made from.
type Config struct {
	Rank, Size int
	// Providers are in order of preference: a peer is reached by the first that can. Between
	// them they must reach every rank, this one included.
	Providers []link.Provider
	// Access returns the memory and the network for the provider with an index. It may be nil if no
	// provider needs them.
	Access func(provider int) (link.Memory, link.Network)
}

// Open opens the transports of a rank, and returns its endpoint. Links are made on first use.
func Open(cfg Config) (*Endpoint, error) {
	poller, err := link.NewPoller()
	if err != nil {
		return nil, err
	}
	e := &Endpoint{rank: cfg.Rank, creditLimit: max(totalCredit/max(cfg.Size-1, 1), leastCredit), peers: make([]*peer, cfg.Size)}
	e.sleepers.poller = poller
	resources := link.Resources{Rank: cfg.Rank, Events: (*events)(e), Poller: poller}
	e.lock() // a peer may connect as soon as one transport is open
	for i, p := range cfg.Providers {
		if cfg.Access != nil {
			resources.Memory, resources.Network = cfg.Access(i)
		}
		var t link.Transport
		if t, err = p.Open(resources); err != nil {
			break
		}
		e.transports = append(e.transports, &transport{t, p.Traits()})
	}
	e.mu.Unlock()
	if err != nil {
		return nil, errors.Join(err, e.Close(time.Now()))
	}
	return e, nil
}

// transportTo returns the index of the transport that links this rank to another.
func (e *Endpoint) transportTo(rank int) int {
	return slices.IndexFunc(e.transports, func(t *transport) bool { return t.Reaches(rank) })
}

// TransportName names the least preferred transport that this rank needs to reach the others
// among some ranks.
func (e *Endpoint) TransportName(ranks ...int) string {
	last := 0
	for _, rank := range ranks {
		if rank != e.rank {
			last = max(last, e.transportTo(rank))
		}
	}
	return e.transports[last].Name
}

// connect returns a peer whose link has been made, has failed or is being made.
func (e *Endpoint) connect(rank int) *peer {
	if p := e.peers[rank]; p != nil && p.dialled {
		return p
	}
	p := e.peer(rank)
	p.dialled = true
	if p.recvErr != nil {
		return p
	}
	l, err := p.transport.Connect(rank)
	if err != nil {
		e.failPeer(p, err)
	} else if l != nil {
		p.attach(l)
	}
	return p
}

func (p *peer) attach(l link.Link) { p.link, p.records, p.dialled = l, l.Records(), true }

// events is an Endpoint as its transports see it.
type events Endpoint

func (ev *events) Connected(rank int, l link.Link) {
	e := (*Endpoint)(ev)
	e.lock()
	defer e.mu.Unlock()
	p := e.peer(rank)
	if p.link == nil && p.recvErr == nil {
		p.attach(l)
		e.sleepers.wake()
		return
	}
	if e.closed {
		_, _ = l.Write((&header{kind: fin}).encode(&p.encoded), nil) // otherwise the peer takes this rank for dead
	}
	_ = l.Close(time.Now()) // no message was written
}

func (ev *events) ConnectFailed(rank int, err error) {
	e := (*Endpoint)(ev)
	e.lock()
	defer e.mu.Unlock()
	if p := e.peer(rank); p.link == nil {
		e.failPeer(p, err)
	}
}

// Traffic counts the links of one transport, and the bytes that they have carried.
type Traffic struct {
	Transport             string
	Links, Sent, Received int64
}

// Traffic returns the counts so far, for each transport. After Close there are no links,
// and the bytes stay.
func (e *Endpoint) Traffic() []Traffic {
	e.lock()
	defer e.mu.Unlock()
	all := make([]Traffic, len(e.transports))
	for i, t := range e.transports {
		all[i].Transport = t.Name
	}
	for _, p := range e.known {
		t := &all[slices.Index(e.transports, p.transport)]
		t.Sent += p.bytesOut
		t.Received += p.bytesIn
		if p.link != nil {
			t.Links++
		}
	}
	return all
}

// Close fails the requests that are not done, and closes the transports and the links. Messages
// whose sends are done still arrive, unless that takes past the deadline. No goroutine may be in
// Progress or Sleep.
func (e *Endpoint) Close(deadline time.Time) error {
	e.lock()
	e.closed = true
	e.wildcards.fail(fault.ErrClosed)
	for _, p := range e.known {
		if p.transport.DetectsClose && !p.writing() {
			p.push(frame{kind: fin}) // so that the peer can tell the end of the stream from a death
			p.flush()
		}
		e.failPeer(p, fault.ErrClosed)
	}
	e.mu.Unlock()

	var errs []error
	for _, t := range e.transports {
		errs = append(errs, t.Close()) // without the lock, which its goroutines may be waiting for
	}

	e.lock()
	defer e.mu.Unlock()
	for _, p := range e.known {
		if p.link == nil {
			continue
		}
		if err := p.link.Close(deadline); err != nil {
			errs = append(errs, fmt.Errorf("the link to rank %d: %w", p.rank, err))
		}
		p.link, p.records = nil, nil
	}
	return errors.Join(append(errs, e.sleepers.poller.Close())...)
}
