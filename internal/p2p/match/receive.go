package match

import (
	"slices"

	"github.com/gompirun/gompi/internal/fault"
)

// receiver is the receiving half of a peer.
type receiver struct {
	posted       requests      // receives that have not been matched
	awaitingData requests      // receives whose CTS has been queued
	unexpected   []*unexpected // in order of arrival
	creditSpent  int           // credit that the peer has spent and not got back
	creditOwed   int           // the part of that which is for messages that have been received

	reader
	inFrame bool
	// The body of the frame that is being read goes to one of these, or is discarded.
	request *Request
	message *unexpected
}

func (r *receiver) receiving() bool {
	return len(r.posted)+len(r.awaitingData) > 0 || r.request != nil
}

func (r *Request) matches(from int, m *Envelope) bool {
	return r.Context == m.Context && (r.Tag == m.Tag || r.Tag == AnyTag && IsUserTag(m.Tag)) && (r.Peer == from || r.Peer == AnyPeer)
}

// Recv starts receiving a message from r.Peer into buf.
func (e *Endpoint) Recv(r *Request, buf []byte) {
	r.start(buf)
	e.post(r)
}

// Probe starts waiting for a message that a Recv could match, and leaves the message in the
// unexpected queue. Like a receive from any peer, it does not fail when a peer is lost.
func (e *Endpoint) Probe(r *Request) {
	r.start(nil)
	r.probe = true
	e.post(r)
}

func (e *Endpoint) post(r *Request) {
	e.lock()
	e.sequence++
	r.sequence = e.sequence
	p, i := e.findUnexpected(r)
	switch {
	case i >= 0 && r.probe:
		r.describe(p, &p.unexpected[i].header)
		r.finish(nil)
	case i >= 0:
		e.matchUnexpected(p, r, i)
		p.flush()
	case (r.probe || p == nil) && e.closed:
		r.finish(fault.ErrClosed)
	case r.probe || p == nil:
		e.wildcards = append(e.wildcards, r)
	case p.recvErr != nil:
		r.finish(p.recvErr)
	default:
		p.posted = append(p.posted, r)
	}
	if p != nil && e.busy(p) {
		e.activate(p)
	}
	e.mu.Unlock()
}

// findUnexpected returns the oldest unexpected message that r matches, as its sender and its index
// in the sender's queue. If there is none, it returns -1 and r's peer, which is nil for AnyPeer.
func (e *Endpoint) findUnexpected(r *Request) (from *peer, index int) {
	if r.Peer != AnyPeer {
		from = e.connect(r.Peer)
		return from, from.firstMatch(r)
	}
	index = -1
	for _, p := range e.known {
		if i := p.firstMatch(r); i >= 0 && (from == nil || p.unexpected[i].sequence < from.unexpected[index].sequence) {
			from, index = p, i
		}
	}
	return from, index
}

func (p *peer) firstMatch(r *Request) int {
	for i, m := range p.unexpected {
		if r.matches(p.rank, &m.Envelope) {
			return i
		}
	}
	return -1
}

// takePosted removes and returns the oldest posted receive that matches a message, or nil.
func (e *Endpoint) takePosted(p *peer, m *Envelope) *Request {
	matches := func(r *Request) bool { return !r.probe && r.matches(p.rank, m) }
	own, wildcard := slices.IndexFunc(p.posted, matches), slices.IndexFunc(e.wildcards, matches)
	switch {
	case wildcard >= 0 && (own < 0 || e.wildcards[wildcard].sequence < p.posted[own].sequence):
		return e.wildcards.takeAt(wildcard)
	case own >= 0:
		return p.posted.takeAt(own)
	}
	return nil
}

func (r *Request) describe(p *peer, h *header) {
	r.Peer, r.Envelope, r.Size = p.rank, h.Envelope, int(h.size)
}

// matchUnexpected gives r the message at index i of the unexpected queue.
func (e *Endpoint) matchUnexpected(p *peer, r *Request, i int) {
	m := p.unexpected[i]
	p.unexpected = slices.Delete(p.unexpected, i, i+1)
	e.match(p, r, &m.header)
	switch {
	case m == p.message:
		// The message is still arriving. The rest of it can go straight to r's buffer.
		arrived := len(m.bytes) - len(p.into)
		n := copy(r.buf, m.bytes[:arrived])
		p.message, p.request = nil, r
		p.expect(r.buf[n:], len(p.into))
	case m.kind == eager:
		copy(r.buf, m.bytes)
		r.finish(nil)
	}
	e.free.put(m)
}

// match records which message r gets, and queues the credit or the CTS for its sender.
func (e *Endpoint) match(p *peer, r *Request, h *header) {
	r.describe(p, h)
	r.Matched, r.id, r.buf = true, h.id, r.buf[:min(len(r.buf), r.Size)]
	if h.kind == token {
		r.Token = h.id
		r.finish(nil)
		return
	}
	if h.kind == eager {
		r.moved = len(r.buf)
		e.returnCredit(p, r.Size)
		return
	}
	p.push(frame{kind: cts, id: h.id, size: len(r.buf)})
	if len(r.buf) == 0 {
		r.finish(nil)
	} else {
		p.awaitingData = append(p.awaitingData, r)
	}
}

// returnCredit notes that the credit of an eager message is owed to its sender. The next frame
// carries it, and once a quarter of the limit is owed, a frame is queued for that alone.
func (e *Endpoint) returnCredit(p *peer, size int) {
	p.creditOwed += size + eagerOverhead
	if p.creditOwed >= e.creditLimit/4 && p.queue.Len() == 0 {
		p.push(frame{kind: creditReturn})
	}
}

// creditReturned notes that a frame carries all the credit that was owed.
func (r *receiver) creditReturned() {
	r.creditSpent -= r.creditOwed
	r.creditOwed = 0
}

// handleMessage matches a new message with a posted receive, or adds it to the unexpected queue.
func (e *Endpoint) handleMessage(p *peer, h *header) error {
	body := 0
	if h.kind == token && h.id == 0 {
		return errProtocol
	}
	if h.kind == eager {
		body = int(h.size)
		p.creditSpent += body + eagerOverhead
		if p.creditSpent > e.creditLimit {
			return errProtocol
		}
	}
	if r := e.takePosted(p, &h.Envelope); r != nil {
		e.match(p, r, h)
		if h.kind == eager {
			p.request = r
			p.expect(r.buf, body)
		}
		return nil
	}
	if _, closed := e.closedContexts[h.Context]; closed {
		p.expect(nil, body)
		if h.kind == eager {
			e.returnCredit(p, body)
		}
		return nil
	}
	if len(p.unexpected) >= maxUnexpected {
		return errFlood
	}
	e.finishProbes(p, h)
	m := e.free.get(body)
	e.sequence++
	m.header, m.sequence = *h, e.sequence
	p.unexpected = append(p.unexpected, m)
	if body > 0 {
		p.message = m
		p.expect(m.bytes, body)
	}
	return nil
}

// finishProbes completes the probes that a message matches. No receive matches it.
func (e *Endpoint) finishProbes(p *peer, h *header) {
	e.wildcards = slices.DeleteFunc(e.wildcards, func(r *Request) bool {
		if !r.matches(p.rank, &h.Envelope) {
			return false
		}
		r.describe(p, h)
		r.finish(nil)
		return true
	})
}

func (p *peer) cancelReceive(r *Request) {
	p.posted.remove(r)
	p.awaitingData.remove(r)
	if p.request == r {
		p.request = nil
		p.expect(nil, len(p.into)+p.skip)
	}
}

func (e *Endpoint) failReceives(p *peer) {
	p.posted.fail(p.recvErr)
	p.awaitingData.fail(p.recvErr)
	if p.request != nil {
		p.request.finish(p.recvErr)
	}
	p.unexpected = slices.DeleteFunc(p.unexpected, func(m *unexpected) bool {
		complete := m.kind == eager && m != p.message
		if !complete {
			e.free.put(m)
		}
		return !complete
	})
	p.request, p.message, p.reader = nil, nil, reader{}
}
