package match

import (
	"slices"

	"github.com/gompirun/gompi/internal/fault"
)

// maxEarly bounds the offers and tickets of one peer that are kept, as its credit does the rest.
const maxEarly = 1 << 20

// inbox is the receiving half of a peer.
type inbox struct {
	posted  requests // waiting for a message
	accepts requests // waiting for data frames
	early   []*early // messages waiting for a receive, in order of arrival
	held    int      // credit that the peer has spent and not got back
	owed    int      // the part of that which is for messages that have been received

	reader
	inFrame bool
	// The frame being read. Its body goes to one of these, or nowhere.
	request *Request
	message *early
}

// early is a message that came before its receive: its bytes, or an offer of them.
type early struct {
	head
	bytes    []byte
	sequence uint64
}

func (r *Request) takes(from int, m *Envelope) bool {
	return r.Context == m.Context && (r.Tag == m.Tag || r.Tag == AnyTag && m.Tag >= 0) && (r.Peer == from || r.Peer == AnyPeer)
}

// Recv starts receiving a message from r.Peer into buf.
func (e *Endpoint) Recv(r *Request, buf []byte) {
	r.start(buf)
	e.post(r)
}

// Probe starts waiting for a message that a Recv could take, and leaves it where it is.
// Like a receive from any peer, it does not fail when a peer is lost.
func (e *Endpoint) Probe(r *Request) {
	r.start(nil)
	r.peek = true
	e.post(r)
}

func (e *Endpoint) post(r *Request) {
	e.lock()
	e.sequence++
	r.sequence = e.sequence
	p, i := e.findEarly(r)
	switch {
	case i >= 0 && r.peek:
		r.describe(p, &p.early[i].head)
		r.finish(nil)
	case i >= 0:
		e.claim(p, r, i)
		p.flush()
	case r.peek || p == nil:
		if e.wild = append(e.wild, r); e.closed {
			e.wild.fail(fault.ErrClosed)
		}
	case p.lost != nil:
		r.finish(p.lost)
	default:
		p.posted = append(p.posted, r)
	}
	if p != nil && e.busy(p) {
		e.activate(p)
	}
	e.mu.Unlock()
}

// findEarly returns the oldest message that r takes. Without one the index is negative,
// and the peer is r's own or nil.
func (e *Endpoint) findEarly(r *Request) (from *peer, index int) {
	if r.Peer != AnyPeer {
		from = e.reach(r.Peer)
		return from, from.firstFor(r)
	}
	index = -1
	for _, p := range e.known {
		if i := p.firstFor(r); i >= 0 && (from == nil || p.early[i].sequence < from.early[index].sequence) {
			from, index = p, i
		}
	}
	return from, index
}

func (p *peer) firstFor(r *Request) int {
	for i, m := range p.early {
		if r.takes(p.rank, &m.Envelope) {
			return i
		}
	}
	return -1
}

// takeReceive removes and returns the oldest receive that takes a message, or nil.
func (e *Endpoint) takeReceive(p *peer, m *Envelope) *Request {
	takes := func(r *Request) bool { return !r.peek && r.takes(p.rank, m) }
	own, wild := slices.IndexFunc(p.posted, takes), slices.IndexFunc(e.wild, takes)
	switch {
	case wild >= 0 && (own < 0 || e.wild[wild].sequence < p.posted[own].sequence):
		return e.wild.takeAt(wild)
	case own >= 0:
		return p.posted.takeAt(own)
	}
	return nil
}

func (r *Request) describe(p *peer, h *head) {
	r.Peer, r.Envelope, r.Size = p.rank, h.Envelope, int(h.size)
}

func (in *inbox) receiving() bool {
	return len(in.posted)+len(in.accepts) > 0 || in.request != nil
}

// claim gives r the message that came early at index i.
func (e *Endpoint) claim(p *peer, r *Request, i int) {
	m := p.early[i]
	p.early = slices.Delete(p.early, i, i+1)
	e.pair(p, r, &m.head)
	switch {
	case m == p.message:
		// The rest of it can go straight to its place.
		arrived := len(m.bytes) - len(p.into)
		n := copy(r.buf, m.bytes[:arrived])
		p.message, p.request = nil, r
		p.expect(r.buf[n:], len(p.into))
	case m.kind == eager:
		copy(r.buf, m.bytes)
		r.finish(nil)
	}
	e.spare.put(m)
}

// pair tells r which message it gets, and answers the sender.
func (e *Endpoint) pair(p *peer, r *Request, h *head) {
	r.describe(p, h)
	r.Matched, r.id, r.buf = true, h.id, r.buf[:min(len(r.buf), r.Size)]
	if h.kind == ticket {
		r.Ticket = h.id
		r.finish(nil)
		return
	}
	if h.kind == eager {
		r.moved = len(r.buf)
		e.refund(p, r.Size)
		return
	}
	p.push(frame{kind: accept, id: h.id, size: len(r.buf)})
	if len(r.buf) == 0 {
		r.finish(nil)
	} else {
		p.accepts = append(p.accepts, r)
	}
}

// refund gives back the credit of an eager message, once enough has come together.
func (e *Endpoint) refund(p *peer, size int) {
	if p.owed += size + eagerOverhead; p.owed >= e.budget/4 && p.first == len(p.queue) {
		p.push(frame{kind: refund})
	}
}

func (e *Endpoint) arrived(p *peer, h *head) error {
	body := 0
	if h.kind == ticket && h.id == 0 {
		return errProtocol
	}
	if h.kind == eager {
		body = int(h.size)
		if p.held += body + eagerOverhead; p.held > e.budget {
			return errProtocol
		}
	}
	if r := e.takeReceive(p, &h.Envelope); r != nil {
		e.pair(p, r, h)
		if h.kind == eager {
			p.request = r
			p.expect(r.buf, body)
		}
		return nil
	}
	if _, gone := e.forgotten[h.Context]; gone {
		if p.expect(nil, body); h.kind == eager {
			e.refund(p, body)
		}
		return nil
	}
	if len(p.early) >= maxEarly {
		return errFlood
	}
	e.wild = slices.DeleteFunc(e.wild, func(r *Request) bool {
		if !r.takes(p.rank, &h.Envelope) {
			return false
		}
		r.describe(p, h)
		r.finish(nil)
		return true
	})
	m := e.spare.get(body)
	e.sequence++
	m.head, m.sequence = *h, e.sequence
	p.early = append(p.early, m)
	if body > 0 {
		p.message = m
		p.expect(m.bytes, body)
	}
	return nil
}

func (p *peer) cancelReceive(r *Request) {
	p.posted.remove(r)
	p.accepts.remove(r)
	if p.request == r {
		p.request = nil
		p.expect(nil, len(p.into)+p.skip)
	}
}

func (e *Endpoint) failReceives(p *peer) {
	p.posted.fail(p.lost)
	p.accepts.fail(p.lost)
	if p.request != nil {
		p.request.finish(p.lost)
	}
	p.early = slices.DeleteFunc(p.early, func(m *early) bool {
		whole := m.kind == eager && m != p.message
		if !whole {
			e.spare.put(m)
		}
		return !whole
	})
	p.request, p.message, p.reader = nil, nil, reader{}
}
