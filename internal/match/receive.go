package match

import (
	"errors"
	"slices"
)

var errProtocol = errors.New("malformed frame")

// inbox is the receiving half of a peer.
type inbox struct {
	posted  requests // waiting for a message
	accepts requests // waiting for data frames
	early   []*early // messages waiting for a receive, in order of arrival
	held    int      // credit that the peer has spent and not got back
	owed    int      // the part of that which is for messages that have been received

	reader
	// The frame being read. Its body goes to one of these, or nowhere.
	request *Request
	message *early
}

// early is a message that came before its receive: its bytes, or an offer of them.
type early struct {
	head
	bytes []byte
}

func (m *Envelope) takes(other *Envelope) bool {
	return m.Context == other.Context && m.Tag == other.Tag
}

// Recv starts receiving a message from r.Peer into buf.
func (e *Endpoint) Recv(r *Request, buf []byte) {
	r.start(buf)
	e.lock()
	defer e.mu.Unlock()
	p := e.peer(r.Peer)
	switch i := slices.IndexFunc(p.early, func(m *early) bool { return r.takes(&m.Envelope) }); {
	case i >= 0:
		e.claim(p, r, i)
		p.flush()
	case p.lost != nil:
		r.finish(p.lost)
	default:
		p.posted = append(p.posted, r)
	}
	if p.busy() {
		e.activate(p)
	}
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
	r.Envelope, r.Size, r.id = h.Envelope, int(h.size), h.id
	r.buf = r.buf[:min(len(r.buf), r.Size)]
	if h.kind == eager {
		r.moved = len(r.buf)
		if p.owed += r.Size + eagerOverhead; p.owed >= e.budget/4 && p.first == len(p.queue) {
			p.push(frame{kind: refund})
		}
		return
	}
	p.push(frame{kind: accept, id: h.id, size: len(r.buf)})
	if len(r.buf) == 0 {
		r.finish(nil)
	} else {
		p.accepts = append(p.accepts, r)
	}
}

// drain reads frames until the link is empty or has had its turn, and reports whether it
// read anything.
func (e *Endpoint) drain(p *peer) bool {
	read := 0
	for read < maxData && p.busy() {
		n, more, err := p.fill(p.link)
		if read += n; err == nil && n > 0 {
			err = e.parse(p)
		}
		if err != nil {
			e.lose(p, err)
			return true
		}
		if !more {
			break
		}
	}
	if read > 0 {
		p.flush()
	}
	return read > 0
}

// parse acts on all that fill has read.
func (e *Endpoint) parse(p *peer) error {
	for p.finishBody() {
		if r := p.request; r != nil && r.moved < len(r.buf) {
			p.accepts = append(p.accepts, r)
		} else if r != nil {
			r.finish(nil)
		}
		p.request, p.message = nil, nil
		var h head
		if !p.nextHead(&h) {
			break
		}
		if err := e.obey(p, &h); err != nil {
			return err
		}
	}
	return nil
}

func (e *Endpoint) obey(p *peer, h *head) error {
	const maxSize = 1 << 56
	if p.credit += int(h.credit); p.credit > e.budget || h.size > maxSize {
		return errProtocol
	}
	switch h.kind {
	case eager, offer:
		return e.arrived(p, h)
	case accept:
		return p.accepted(h)
	case data:
		return p.continued(h)
	case withdraw:
		if r := p.accepts.takeID(h.id); r != nil {
			r.finish(ErrWithdrawn)
		}
		p.early = slices.DeleteFunc(p.early, func(m *early) bool { return m.kind == offer && m.id == h.id })
		return nil
	case refund:
		return nil
	}
	return errProtocol
}

func (e *Endpoint) arrived(p *peer, h *head) error {
	body := 0
	if h.kind == eager {
		body = int(h.size)
		if p.held += body + eagerOverhead; p.held > e.budget {
			return errProtocol
		}
	}
	if r := p.posted.take(func(r *Request) bool { return r.takes(&h.Envelope) }); r != nil {
		e.pair(p, r, h)
		if h.kind == eager {
			p.request = r
			p.expect(r.buf, body)
		}
		return nil
	}
	m := e.spare.get(body)
	m.head = *h
	p.early = append(p.early, m)
	if body > 0 {
		p.message = m
		p.expect(m.bytes, body)
	}
	return nil
}

func (p *peer) continued(h *head) error {
	size := int(h.size)
	if size > maxData {
		return errProtocol
	}
	r := p.accepts.takeID(h.id)
	if r == nil { // cancelled
		p.expect(nil, size)
		return nil
	}
	p.request = r
	if size > len(r.buf)-r.moved {
		return errProtocol
	}
	p.expect(r.buf[r.moved:], size)
	r.moved += size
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
