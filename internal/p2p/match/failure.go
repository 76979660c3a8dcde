package match

import (
	"errors"
	"io"
	"slices"
)

// ErrPeerClosed is the error of a request whose peer has closed in good order.
var ErrPeerClosed = errors.New("the peer has closed")

// failPeer fails all requests that need p. Messages that arrived whole can still be received.
func (e *Endpoint) failPeer(p *peer, err error) {
	if p.recvErr == nil {
		p.recvErr = err
	}
	p.failSends(p.recvErr)
	e.failReceives(p)
	e.sleepers.wake()
}

// PeerExited says that a peer has closed or died, which some links cannot find out by themselves.
// Its requests fail once all that it wrote has been read.
func (e *Endpoint) PeerExited(rank int, closed bool) {
	e.lock()
	defer e.mu.Unlock()
	p := e.connect(rank)
	if p.link == nil || p.recvErr != nil {
		return
	}
	p.eofErr = io.EOF
	if closed {
		p.eofErr = ErrPeerClosed
	}
	p.link.PeerExited()
}

// PeerErr returns why nothing more will come from a peer, or nil. It connects to the peer, so
// that a later call can tell.
func (e *Endpoint) PeerErr(rank int) error {
	e.lock()
	defer e.mu.Unlock()
	return e.connect(rank).recvErr
}

// FramesSent returns how many frames have been written to a peer.
func (e *Endpoint) FramesSent(rank int) uint64 {
	e.lock()
	defer e.mu.Unlock()
	if p := e.peers[rank]; p != nil {
		return p.framesOut
	}
	return 0
}

// PeerClosedContext says that a peer has closed a context after it had sent this many frames. If
// they have all arrived, it fails the context's requests that need the peer, and reports true.
func (e *Endpoint) PeerClosedContext(rank int, context, frames uint64) bool {
	e.lock()
	defer e.mu.Unlock()
	p := e.peer(rank)
	if p.framesIn < frames && p.recvErr == nil {
		return false
	}
	waiting := slices.Concat(p.posted, p.awaitingData, p.awaitingCTS, requests{p.owner, p.request})
	for _, f := range p.queue.Values() {
		waiting = append(waiting, f.request)
	}
	for _, r := range waiting {
		if r != nil && r.Context == context {
			e.end(r, ErrPeerClosed)
		}
	}
	return true
}

// CloseContext discards the unexpected messages of a context, and all that arrive for it later.
func (e *Endpoint) CloseContext(context uint64) {
	e.lock()
	defer e.mu.Unlock()
	if e.closedContexts == nil {
		e.closedContexts = map[uint64]struct{}{}
	}
	e.closedContexts[context] = struct{}{}
	for _, p := range e.known {
		p.unexpected = slices.DeleteFunc(p.unexpected, func(m *unexpected) bool {
			if m.Context != context {
				return false
			}
			if m == p.message {
				p.message = nil
				p.expect(nil, len(p.into))
			}
			if m.kind == eager {
				e.returnCredit(p, len(m.bytes))
			}
			e.free.put(m)
			return true
		})
		p.flush()
	}
}

// ContextClosed reports whether CloseContext has been called for a context.
func (e *Endpoint) ContextClosed(context uint64) bool {
	e.lock()
	defer e.mu.Unlock()
	_, closed := e.closedContexts[context]
	return closed
}
