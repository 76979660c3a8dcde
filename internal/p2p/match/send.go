package match

import (
	"bytes"
	"slices"

	"github.com/gompirun/gompi/internal/sys/fifo"
)

// sender is the sending half of a peer.
type sender struct {
	credit      int // what eager messages may still cost
	lastID      uint64
	awaitingCTS requests
	queue       fifo.Queue[frame]

	// The frame that is being written.
	encoded    [longHeader]byte
	head, body []byte   // the parts that have not been written yet
	owner      *Request // the request that the frame advances, if any
}

// frame is a frame that waits to be written. Only eager, rts, token and data frames have a request.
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

// SendToken starts sending r.Peer a token, which is not 0, in place of a message of some size. The
// token is matched as that message would be, and the receiver's buffer is not written.
func (e *Endpoint) SendToken(r *Request, size int, token uint64) {
	r.start(nil)
	r.Size, r.Token = size, token
	e.send(r)
}

func (e *Endpoint) send(r *Request) {
	e.lock()
	p, f := e.connect(r.Peer), frame{kind: rts, request: r}
	cost, eagerLimit := len(r.buf)+eagerOverhead, e.creditLimit/2
	if cost > p.credit && cost <= eagerLimit && p.link != nil {
		// The peer may have returned credit that has not been read yet.
		if e.drain(p, true) {
			e.sleepers.wake()
		}
	}
	switch {
	case p.sendErr != nil:
		r.finish(p.sendErr)
	case r.Token != 0:
		f.kind = token
	case cost <= min(p.credit, eagerLimit):
		p.credit -= cost
		f.kind = eager
	default:
		p.lastID++
		r.id = p.lastID
	}
	if p.link != nil && p.sendErr == nil && !p.writing() {
		p.beginFrame(f)
	} else {
		p.push(f)
	}
	p.flush()
	if p.sending() {
		e.activate(p)
	}
	e.mu.Unlock()
}

func (s *sender) writing() bool { return len(s.head)+len(s.body) > 0 || s.queue.Len() > 0 }
func (s *sender) sending() bool { return s.writing() || len(s.awaitingCTS) > 0 }

func (p *peer) push(f frame) {
	if p.sendErr == nil {
		p.queue.Push(f)
	}
}

// flush writes frames until the link is full or maxData bytes have been written, and reports
// whether it wrote anything.
func (p *peer) flush() bool {
	written := 0
	for p.link != nil && p.writing() && written < maxData {
		if len(p.head)+len(p.body) == 0 {
			f, _ := p.queue.Pop()
			p.beginFrame(f)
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

func (p *peer) beginFrame(f frame) {
	h := header{kind: f.kind, credit: uint32(p.creditOwed), id: f.id, size: uint64(f.size)}
	p.creditReturned()
	r := f.request
	switch f.kind {
	case eager:
		h.Envelope, h.size = r.Envelope, uint64(len(r.buf))
		p.body, p.owner, r.moved = r.buf, r, len(r.buf)
	case token:
		h.Envelope, h.size, h.id, p.owner = r.Envelope, uint64(r.Size), r.Token, r
	case rts:
		h.Envelope, h.size, h.id = r.Envelope, uint64(len(r.buf)), r.id
		p.awaitingCTS = append(p.awaitingCTS, r)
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

// handleCTS starts sending the data of a message, unless its send has been cancelled meanwhile.
func (p *peer) handleCTS(h *header) error {
	r := p.awaitingCTS.takeID(h.id)
	switch {
	case r == nil:
	case h.size > uint64(len(r.buf)):
		p.awaitingCTS = append(p.awaitingCTS, r) // so that it fails with the link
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
	announced := p.awaitingCTS.remove(r)
	if p.owner == r {
		// The link stays usable only if the frame is completed.
		p.body, p.owner = bytes.Clone(p.body), nil
		announced = r.moved < len(r.buf)
	}
	queued := p.queue.Values()
	if i := slices.IndexFunc(queued, func(f frame) bool { return f.request == r }); i >= 0 {
		if queued[i].kind == eager {
			p.credit += len(r.buf) + eagerOverhead
		}
		announced = queued[i].kind == data
		p.queue.Delete(i)
	}
	if announced {
		p.push(frame{kind: cancel, id: r.id})
		p.flush()
	}
}

// failSends ends sending to p permanently. What the peer has written can still be read.
func (p *peer) failSends(err error) {
	if p.sendErr == nil {
		p.sendErr = err
	}
	for _, f := range p.queue.Values() {
		if f.request != nil {
			f.request.finish(err)
		}
	}
	if p.owner != nil {
		p.owner.finish(err)
	}
	p.awaitingCTS.fail(err)
	p.sender = sender{}
}
