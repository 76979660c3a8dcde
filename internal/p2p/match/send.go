package match

import (
	"bytes"
	"slices"
)

// outbox is the sending half of a peer.
type outbox struct {
	credit  int // what eager messages may still cost
	lastID  uint64
	offered requests // waiting for an accept
	queue   []frame  // from index first on
	first   int

	// The frame being written.
	encoded    [longHead]byte
	head, body []byte
	owner      *Request // whose bytes body is, if anyone's
}

// frame waits for its turn on the link. An accept or a withdraw has no request.
type frame struct {
	kind    frameKind
	request *Request
	id      uint64
	size    int
}

// Send starts sending buf to r.Peer.
func (e *Endpoint) Send(r *Request, buf []byte) {
	r.start(buf)
	e.send(r)
}

// Announce starts sending r.Peer a ticket above 0 that stands for a message of some size.
// It takes that message's place in the order, and the receiver's buffer is left alone.
func (e *Endpoint) Announce(r *Request, size int, ticket uint64) {
	r.start(nil)
	r.Size, r.Ticket = size, ticket
	e.send(r)
}

func (e *Endpoint) send(r *Request) {
	e.lock()
	p, f := e.reach(r.Peer), frame{kind: offer, request: r}
	cost := len(r.buf) + eagerOverhead
	if cost > p.credit && cost <= e.budget/2 && p.link != nil && e.drain(p, true) { // for refunds
		e.sleep.stir(e.dialer)
	}
	switch {
	case p.deaf != nil:
		r.finish(p.deaf)
	case r.Ticket != 0:
		f.kind = ticket
	case cost <= min(p.credit, e.budget/2):
		p.credit -= cost
		f.kind = eager
	default:
		p.lastID++
		r.id = p.lastID
	}
	if p.link != nil && p.deaf == nil && !p.writing() {
		p.begin(f)
	} else {
		p.push(f)
	}
	if p.flush(); p.sending() {
		e.activate(p)
	}
	e.mu.Unlock()
}

func (o *outbox) writing() bool { return len(o.head)+len(o.body) > 0 || o.first < len(o.queue) }
func (o *outbox) sending() bool { return o.writing() || len(o.offered) > 0 }

func (p *peer) push(f frame) {
	if p.deaf != nil {
		return
	}
	if p.first > len(p.queue)/2 {
		p.queue, p.first = slices.Delete(p.queue, 0, p.first), 0
	}
	p.queue = append(p.queue, f)
}

// flush writes frames until the link is full or has had its turn, and reports whether it
// wrote anything.
func (p *peer) flush() bool {
	written := 0
	for p.link != nil && p.writing() && written < maxData {
		if len(p.head)+len(p.body) == 0 {
			f := p.queue[p.first]
			p.queue[p.first] = frame{}
			p.first++
			p.begin(f)
		}
		body := p.body[:min(len(p.body), maxData)]
		n, err := p.link.Write(p.head, body)
		if err != nil {
			p.failSends(err)
			return true
		}
		written += n
		full := n < len(p.head)+len(body)
		fromHead := min(n, len(p.head))
		p.head, p.body = p.head[fromHead:], p.body[n-fromHead:]
		if full {
			break
		}
		if len(p.body) == 0 {
			p.endFrame()
		}
	}
	p.bytesOut += int64(written)
	return written > 0
}

func (p *peer) begin(f frame) {
	h := head{kind: f.kind, credit: uint32(p.owed), id: f.id, size: uint64(f.size)}
	p.held -= p.owed
	p.owed = 0
	switch r := f.request; f.kind {
	case eager:
		h.Envelope, h.size = r.Envelope, uint64(len(r.buf))
		p.body, p.owner, r.moved = r.buf, r, len(r.buf)
	case ticket:
		h.Envelope, h.size, h.id, p.owner = r.Envelope, uint64(r.Size), r.Ticket, r
	case offer:
		h.Envelope, h.size, h.id = r.Envelope, uint64(len(r.buf)), r.id
		p.offered = append(p.offered, r)
	case data:
		p.body, p.owner = r.buf[r.moved:min(r.moved+maxData, len(r.buf))], r
		h.size, h.id = uint64(len(p.body)), r.id
		r.moved += len(p.body)
	}
	p.head = h.encode(&p.encoded)
}

func (p *peer) endFrame() {
	r := p.owner
	p.body, p.owner = nil, nil
	p.framesOut++
	switch {
	case r == nil:
	case r.moved < len(r.buf):
		p.push(frame{kind: data, request: r})
	default:
		r.finish(nil)
	}
}

// accepted starts the bytes of an offered message, unless that was withdrawn meanwhile.
func (p *peer) accepted(h *head) error {
	r := p.offered.takeID(h.id)
	switch {
	case r == nil:
	case h.size > uint64(len(r.buf)):
		p.offered = append(p.offered, r)
		return errProtocol
	case h.size == 0:
		r.finish(nil)
	default:
		r.buf = r.buf[:h.size]
		p.push(frame{kind: data, request: r})
	}
	return nil
}

func (p *peer) cancelSend(r *Request) {
	announced := p.offered.remove(r)
	if p.owner == r {
		// The link stays usable only if the frame is completed.
		p.body, p.owner = bytes.Clone(p.body), nil
		announced = r.moved < len(r.buf)
	}
	if i := slices.IndexFunc(p.queue, func(f frame) bool { return f.request == r }); i >= 0 {
		if p.queue[i].kind == eager {
			p.credit += len(r.buf) + eagerOverhead
		}
		announced = p.queue[i].kind == data
		p.queue = slices.Delete(p.queue, i, i+1)
	}
	if announced {
		p.push(frame{kind: withdraw, id: r.id})
		p.flush()
	}
}

// failSends ends sending for good. What the peer wrote before it went can still be read.
func (p *peer) failSends(err error) {
	if p.deaf == nil {
		p.deaf = err
	}
	for _, f := range p.queue[p.first:] {
		if f.request != nil {
			f.request.finish(err)
		}
	}
	if p.owner != nil {
		p.owner.finish(err)
	}
	p.offered.fail(err)
	p.outbox = outbox{}
}
