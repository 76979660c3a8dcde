package p2p

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// Recv starts receiving a message into v. If the message is longer than v, v gets its first bytes.
func (c *Context) Recv(r *Request, v offload.View) {
	var host []byte
	if !v.OnDevice() {
		host = v.Bytes()
	}
	c.RecvVia(r, v, host)
}

// RecvVia is Recv for a caller that has host memory as long as v, which may be v itself. A message from
// host memory arrives there, and one from device memory arrives in v.
func (c *Context) RecvVia(r *Request, v offload.View, host []byte) {
	c.post(r, v, host, posted)
}

// Probe starts waiting for a message that Recv could match, and leaves it in the unexpected queue.
func (c *Context) Probe(r *Request) { c.post(r, offload.View{}, nil, probing) }

func (c *Context) post(r *Request, v offload.View, host []byte, s stage) {
	e := c.endpoint
	e.lock()
	defer e.mu.Unlock()
	if !c.begin(r, v, false) {
		return
	}
	ch, key, detached := r.channel, match.Key{Peer: r.Peer, Tag: r.Tag}, r.Detached
	r.host = host
	m, blamed, err := c.find(ch, key)
	switch {
	case m != nil && (s == probing || r.refuses(m.size)):
		r.describe(m.from, &m.envelope)
		e.end(r, nil)
	case m != nil:
		p := m.from
		e.matchUnexpected(c, r, m)
		e.flushAnswer(p)
	case err != nil:
		r.Peer = blamed
		e.end(r, err)
	case s == probing:
		r.stage = s
		c.probes.Add(&r.posted, r, key)
	default:
		r.stage = s
		c.receives.Add(&r.posted, r, key)
	}
	e.posted(ch, detached)
}

// find returns the unexpected message that a request on a channel matches. If there is none and none can
// come, it returns the reason, and the peer that it is about.
func (c *Context) find(ch *channel, key match.Key) (m *message, peer int, err error) {
	if ch.peer != nil || c.senderErr == nil {
		return c.unexpected.First(key), key.Peer, ch.err
	}
	for _, key.Peer = range c.lostSenders {
		if m = c.unexpected.First(key); m != nil {
			break
		}
	}
	return m, c.blamed(), c.senderErr
}

// Peek is a probe that does not wait, and that reads the links if it finds no message at once. If it
// returns an error, the result names the peer that this is about.
func (c *Context) Peek(key match.Key) (_ Unmatched, found bool, err error) {
	e := c.endpoint
	e.lock()
	defer e.mu.Unlock()
	if c.err != nil {
		return Unmatched{Peer: key.Peer}, false, c.err
	}
	ch := &c.wildcards
	if key.Peer != match.AnyPeer {
		ch = c.connect(key.Peer)
	}
	ch.markAwaited()
	m, peer, err := c.find(ch, key)
	if m == nil && err == nil {
		if ch.peer == nil {
			e.drainAll()
		} else if ch.peer.link != nil {
			e.drain(ch.peer, true)
		}
		m, peer, err = c.find(ch, key)
	}
	if m == nil {
		return Unmatched{Peer: peer}, false, err
	}
	if ch.peer == nil {
		ch.heard = true
	}
	return Unmatched{m.from.rank, m.tag, m.size}, true, nil
}

// describe records which message a receive or a probe has found.
func (r *Request) describe(p *peer, m *envelope) {
	if r.Peer == match.AnyPeer {
		r.channel.context.wildcards.heard = true
	}
	r.Peer, r.Tag, r.Size, r.Metadata = p.rank, m.tag, m.size, m.metadata
}

// refuses reports whether a receive would have to allocate too much for a message.
func (r *Request) refuses(size int) bool { return r.Limit > 0 && size > r.Limit }

// accept records which message a receive gets.
func (r *Request) accept(ch *channel, m *envelope) {
	if r.channel != ch {
		r.channel.heard = true
		r.channel.remove(r)
		ch.add(r)
		ch.markAwaited()
		ch.context.endpoint.activate(ch.peer)
	}
	r.describe(ch.peer, m)
	if r.Limit > 0 {
		words := make([]uint64, (m.size+7)/8)
		r.view = offload.HostView(unsafe.Pointer(unsafe.SliceData(words)), m.size)
		r.host, r.Received = r.view.Bytes(), r.view.Bytes()
	}
	r.stage, r.wanted = receiving, min(m.size, r.view.Size())
	r.InView = m.flags&fromDevice != 0 || len(r.host) < r.wanted
	switch {
	case !r.InView:
		r.host = r.host[:r.wanted]
	case r.view.OnDevice():
		r.host = nil
	default:
		r.host = r.view.Bytes()[:r.wanted]
	}
}

// toDevice reports whether a matched receive has bytes to put in device memory.
func (r *Request) toDevice() bool { return len(r.host) < r.wanted }

// matchUnexpected gives r a message of the unexpected queue.
func (e *Endpoint) matchUnexpected(c *Context, r *Request, m *message) {
	p := m.from
	e.dequeue(c, m)
	r.accept(c.channel(p), &m.envelope)
	switch {
	case !m.eager:
		e.beginRendezvous(r, m.id, m.flags, m.offered(), m.bytes)
	case r.toDevice():
		r.bounce = m
		if m == p.readingMessage {
			p.readingInto = r
		} else {
			e.uploadBounce(r)
		}
		return
	case m == p.readingMessage:
		// The message is still arriving. The rest of it can go straight to r's buffer.
		n := copy(r.host, m.bytes[:len(m.bytes)-len(p.into)])
		p.readingMessage, p.readingInto = nil, r
		p.expect(r.host[n:], len(p.into))
	default:
		copy(r.host, m.bytes)
		e.release(m)
		e.end(r, nil)
		return
	}
	e.release(m)
}

// handleMessage matches a new message with a posted receive, or adds it to the unexpected queue.
func (e *Endpoint) handleMessage(p *peer, h *header) error {
	if h.kind != rts {
		p.creditSpent += h.size + eagerOverhead
	}
	if p.creditSpent > e.creditLimit || (h.kind == eager) != (h.id == 0) || h.kind == lentEager && h.loan == nil {
		return errProtocol
	}
	e.noteTalk(p)
	c := e.context(h.context)
	if c == nil || !c.takesFrom(p) {
		e.discard(p, h, c == nil)
		return nil
	}
	ch, key := c.channel(p), match.Key{Peer: p.rank, Tag: h.tag}
	ch.used, ch.heard = true, true
	for r := c.receives.First(key); r != nil; r = c.receives.First(key) {
		c.receives.Remove(&r.posted)
		if !r.refuses(h.size) {
			r.accept(ch, &h.envelope)
			e.receiveExpected(p, r, h)
			return nil
		}
		r.describe(p, &h.envelope)
		e.end(r, nil)
	}
	if p.unexpected >= maxUnexpected {
		return errFlood
	}
	for r := c.probes.First(key); r != nil; r = c.probes.First(key) {
		c.probes.Remove(&r.posted)
		r.describe(p, &h.envelope)
		e.end(r, nil)
	}
	e.enqueue(c, e.buffer(p, h))
	return nil
}

// receiveExpected starts on the bytes of a message that has found its receive posted.
func (e *Endpoint) receiveExpected(p *peer, r *Request, h *header) {
	switch {
	case h.kind == rts:
		e.beginRendezvous(r, h.id, h.flags, h.loan, h.carried)
	case r.toDevice():
		m := e.buffer(p, h)
		switch {
		case !m.eager:
			e.beginRendezvous(r, h.id, 0, nil, nil)
			e.release(m)
		case m == p.readingMessage:
			r.bounce, p.readingInto = m, r
		default:
			r.bounce = m
			e.uploadBounce(r)
		}
	case h.kind == eager:
		e.returnCredit(p, h.size)
		if !e.consumeRecord(p, r) {
			p.readingInto = r
			p.expect(r.host, h.size)
		}
	case e.copyHostLoan(p, h.loan, r.host, 0, false):
		e.returnCredit(p, h.size)
		e.acknowledge(r, h.id)
	default:
		e.returnCredit(p, h.size)
		e.beginRendezvous(r, h.id, 0, nil, nil)
	}
}

// consumeRecord has a receive read its eager message in the link, and reports whether it could. That needs the whole body in one part of a record.
func (e *Endpoint) consumeRecord(p *peer, r *Request) bool {
	if r.Consume == nil || r.Size == 0 || r.Size != r.view.Size() || p.records == nil || !p.betweenFrames() {
		return false
	}
	body, _ := p.records.Peek()
	if len(body) < r.Size {
		return false
	}
	r.Consume(body[:r.Size])
	p.records.Discard(r.Size)
	p.bytesIn += int64(r.Size)
	r.Consumed = true
	e.counts.Consumed++
	e.end(r, nil)
	return true
}

// discard drops a message of a context that takes no more. If that has been closed, a sender that would
// wait is told. Otherwise it has failed, and the sender learns why in another way.
func (e *Endpoint) discard(p *peer, h *header, closed bool) {
	switch {
	case h.kind == eager:
		p.expect(nil, h.size)
	case h.kind == lentEager:
		p.push(control{kind: cts, id: h.id})
	case closed && !e.wasBroken(h.context):
		p.push(control{kind: contextClosed, context: h.context})
	}
	if h.kind != rts {
		e.returnCredit(p, h.size)
	}
}

// creditBatch returns how much credit a receiver may owe before it has to return it.
func (e *Endpoint) creditBatch() int { return e.creditLimit / 4 }

// returnCredit notes that the credit of an eager message is owed to its sender. The next frame
// carries it, and once a batch is owed, a frame is queued for that alone.
func (e *Endpoint) returnCredit(p *peer, size int) {
	p.creditOwed += size + eagerOverhead
	if p.creditOwed >= e.creditBatch() && p.controls.Len() == 0 {
		p.push(control{kind: creditReturn})
	}
}

// creditReturned notes that a frame carries all the credit that was owed.
func (r *receiver) creditReturned() {
	r.creditSpent -= r.creditOwed
	r.creditOwed = 0
}
