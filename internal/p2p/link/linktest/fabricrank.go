package linktest

import (
	"syscall"

	"github.com/gompirun/gompi/internal/p2p/link"
)

// fabricRank is the transport of one rank. The fabric's lock guards it.
type fabricRank struct {
	fabric   *Fabric
	rank     int
	poller   *link.Poller
	events   link.Events
	watching bool
	incoming []int
	gone     bool // it has been killed or closed
	closed   bool
	reported chan struct{} // is closed once the latest event has been delivered; nil if there has been none
}

func (t *fabricRank) wake() {
	if t.watching {
		t.poller.Wake()
	}
}

func (t *fabricRank) Reaches(int) bool { return true }

func (t *fabricRank) Connect(peer int, g link.Generation) (link.Link, error) {
	f := t.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	p, other := f.pair(t.rank, peer), f.rank(peer)
	if c := p.latest; c.made() && g <= c.generation {
		if c.taken[t.rank] {
			return nil, nil
		}
		return t.take(c, other), nil
	}
	g = max(g, p.next)
	p.next = g + 1
	if err := t.dialError(p, other); err != nil {
		t.report(func() { t.events.ConnectFailed(peer, g, err) })
		return nil, nil
	}
	if g == 0 {
		other.incoming = append(other.incoming, t.rank)
		other.wake()
		return t.take(p.latest, other), nil
	}
	if p.latest.made() {
		other.handOver(p.latest, t) // it may hold bytes, although the peer has not called Incoming yet
	}
	p.latest = f.newConnection(t.rank, peer, g)
	t.handOver(p.latest, other)
	other.handOver(p.latest, t)
	return nil, nil
}

func (t *fabricRank) dialError(p *pair, peer *fabricRank) error {
	switch {
	case t.gone:
		return syscall.ENETDOWN
	case p.dialErr != nil:
		return p.dialErr
	case peer.gone:
		return syscall.ECONNREFUSED
	}
	return nil
}

// take returns this rank's end of a connection.
func (t *fabricRank) take(c *connection, peer *fabricRank) link.Link {
	c.taken[t.rank] = true
	return &fabricLink{self: t, peer: peer, out: c.out[t.rank], in: c.out[peer.rank]}
}

// handOver gives this rank its end of a connection by an event, unless it has that already.
func (t *fabricRank) handOver(c *connection, peer *fabricRank) {
	if !c.taken[t.rank] {
		l := t.take(c, peer)
		t.report(func() { t.events.Connected(peer.rank, c.generation, l) })
	}
}

// report calls event on another goroutine, after the earlier events. It does nothing unless the transport
// is open.
func (t *fabricRank) report(event func()) {
	if t.events == nil || t.closed {
		return
	}
	earlier, done := t.reported, make(chan struct{})
	t.reported = done
	go func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		event()
	}()
}

func (t *fabricRank) Incoming(peers []int) []int {
	t.fabric.mu.Lock()
	defer t.fabric.mu.Unlock()
	peers = append(peers, t.incoming...)
	t.incoming = nil
	return peers
}

func (t *fabricRank) Watch() {
	t.fabric.mu.Lock()
	defer t.fabric.mu.Unlock()
	t.watching = true
	if len(t.incoming) > 0 {
		t.poller.Ready()
	}
}

func (t *fabricRank) Unwatch() {
	t.fabric.mu.Lock()
	defer t.fabric.mu.Unlock()
	t.watching = false
}

func (t *fabricRank) Close() error {
	t.fabric.mu.Lock()
	t.gone, t.closed = true, true
	reported := t.reported
	t.fabric.mu.Unlock()
	if reported != nil {
		<-reported
	}
	return nil
}
