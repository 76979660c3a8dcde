// Package netcost measures what messages between two ranks cost. It uses links of its own, which a real
// transport makes, and waits for them as a collective does. One rank calls Measure, and the other Answer.
//
// A Pair belongs to one goroutine, and keeps no caller's buffer.
package netcost

import (
	"context"
	"errors"
	"sync"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Pair is one rank's end of some parallel links to a peer.
type Pair struct {
	peer   int
	poller *link.Poller
	flows  []*flow
	links  []link.Link // those of the flows, once all are connected
	waiter backoff.Waiter
}

// Open prepares a link on each of some networks, and listens on them. Each link has a transport of its own,
// since a transport makes only one link to a peer.
// It replaces the Network, Events and Poller of r.
func Open(provider link.Provider, r link.Resources, peer int, networks []link.Network) (*Pair, error) {
	poller, err := link.NewPoller()
	if err != nil {
		return nil, err
	}
	p := &Pair{peer: peer, poller: poller}
	for _, network := range networks {
		f := &flow{settled: make(chan struct{})}
		r.Network, r.Events, r.Poller = network, f, poller
		if f.transport, err = provider.Open(r); err != nil {
			return nil, errors.Join(err, p.Close())
		}
		p.flows = append(p.flows, f)
	}
	return p, nil
}

// Close closes the links, which ends the peer's Answer.
func (p *Pair) Close() (err error) {
	for _, f := range p.flows {
		err = errors.Join(err, f.close())
	}
	return errors.Join(err, p.poller.Close())
}

// dial asks for all links, and waits for them.
func (p *Pair) dial(ctx context.Context) error {
	for _, f := range p.flows {
		if l, err := f.transport.Connect(p.peer, 0); l != nil || err != nil {
			f.settle(l, err)
		}
	}
	return p.awaitLinks(ctx)
}

func (p *Pair) awaitLinks(ctx context.Context) error {
	for _, f := range p.flows {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.settled:
		}
		if f.err != nil {
			return f.err
		}
		p.links = append(p.links, f.link)
	}
	return nil
}

// pause follows each pass over the links. Unless the pass has moved some bytes, it waits a little.
func (p *Pair) pause(ctx context.Context, moved int, write bool) error {
	if moved > 0 {
		p.waiter.Reset()
		return ctx.Err()
	}
	// A waiter counts many polls before it first reads the clock. That many system calls would keep a peer
	// on the same core from answering, for several times as long as a round trip takes.
	step := backoff.PollAgain
	for waited := p.waiter.Waited(); step == backoff.PollAgain && p.waiter.Waited() == waited; {
		step = p.waiter.Next()
	}
	switch step {
	case backoff.PollAgain:
	case backoff.Nap:
		p.sleep(backoff.NapLimit(), write)
	case backoff.Sleep:
		p.sleep(backoff.For(backoff.MaxSleep), write)
	}
	return ctx.Err()
}

func (p *Pair) sleep(limit backoff.Limit, write bool) {
	for _, l := range p.links {
		l.Watch(write)
	}
	p.poller.Sleep(limit)
	for _, f := range p.flows {
		f.transport.Unwatch()
	}
}

// flow receives the outcome of one link from its transport.
type flow struct {
	transport link.Transport
	settling  sync.Once
	settled   chan struct{} // closed once link and err are final
	link      link.Link
	err       error
}

func (f *flow) Connected(_ int, _ link.Generation, l link.Link)   { f.settle(l, nil) }
func (f *flow) ConnectFailed(_ int, _ link.Generation, err error) { f.settle(nil, err) }

// settle keeps the first outcome, and closes any link that comes after it.
func (f *flow) settle(l link.Link, err error) {
	first := false
	f.settling.Do(func() {
		first, f.link, f.err = true, l, err
		close(f.settled)
	})
	if !first && l != nil {
		l.Close()
	}
}

func (f *flow) close() error {
	err := f.transport.Close()
	f.settle(nil, errors.New("the pair is closed"))
	if f.link != nil {
		err = errors.Join(err, f.link.Close())
	}
	return err
}
