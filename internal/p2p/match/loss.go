package match

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/fault"
)

// ErrLeft is why requests fail whose peer has closed in good order.
var ErrLeft = errors.New("it has closed")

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
	e.sleep.stir(e.dialer)
}

// HangUp says that a neighbour has closed or died, which a pipe cannot tell by itself. It
// is lost once all that it wrote has been read.
func (e *Endpoint) HangUp(rank int, closed bool) {
	e.lock()
	defer e.mu.Unlock()
	if p := e.reach(rank); p.pipe != nil && p.lost == nil {
		if p.ending = io.EOF; closed {
			p.ending = ErrLeft
		}
		p.pipe.End()
	}
}

// Lost returns why nothing more will come from a peer, or nil. It connects to the peer, so
// that it can tell later.
func (e *Endpoint) Lost(rank int) error {
	e.lock()
	defer e.mu.Unlock()
	return e.reach(rank).lost
}

// Written returns how many frames have gone to a peer.
func (e *Endpoint) Written(rank int) uint64 {
	e.lock()
	defer e.mu.Unlock()
	if p := e.peers[rank]; p != nil {
		return p.framesOut
	}
	return 0
}

// Abandon is for a peer that left a context when it had Written so many frames. If they
// have all arrived, it fails the requests that still need the peer there, and returns true.
func (e *Endpoint) Abandon(rank int, context, frames uint64) bool {
	e.lock()
	defer e.mu.Unlock()
	p := e.peer(rank)
	if p.framesIn < frames && p.lost == nil {
		return false
	}
	waiting := slices.Concat(p.posted, p.accepts, p.offered, requests{p.owner, p.request})
	for _, f := range p.queue[p.first:] {
		waiting = append(waiting, f.request)
	}
	for _, r := range waiting {
		if r != nil && r.Context == context {
			e.end(r, ErrLeft)
		}
	}
	return true
}

// Forget drops the messages of a context that nobody has received, and all that come later.
func (e *Endpoint) Forget(context uint64) {
	e.lock()
	defer e.mu.Unlock()
	if e.forgotten == nil {
		e.forgotten = map[uint64]struct{}{}
	}
	e.forgotten[context] = struct{}{}
	for _, p := range e.known {
		p.early = slices.DeleteFunc(p.early, func(m *early) bool {
			if m.Context != context {
				return false
			}
			if m == p.message {
				p.message = nil
				p.expect(nil, len(p.into))
			}
			if m.kind == eager {
				e.refund(p, len(m.bytes))
			}
			e.spare.put(m)
			return true
		})
		p.flush()
	}
}

// Forgotten reports whether Forget has been called for a context.
func (e *Endpoint) Forgotten(context uint64) bool {
	e.lock()
	defer e.mu.Unlock()
	_, gone := e.forgotten[context]
	return gone
}

// Close fails the requests that are not done, and closes the links. Messages whose sends
// are done still arrive, unless that takes past the deadline.
func (e *Endpoint) Close(deadline time.Time) error {
	e.lock()
	defer e.mu.Unlock()
	e.closed = true
	e.wild.fail(fault.ErrClosed)
	for _, p := range e.known {
		if p.pipe == nil && !p.writing() {
			p.push(frame{kind: goodbye})
			p.flush()
		}
		e.lose(p, fault.ErrClosed)
	}
	var errs []error
	for _, p := range e.known {
		if p.link != nil {
			if err := p.link.Close(deadline); err != nil {
				errs = append(errs, fmt.Errorf("the link to rank %d: %w", p.rank, err))
			}
			p.link = nil
		}
	}
	return errors.Join(errs...)
}
