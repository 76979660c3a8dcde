package match

import (
	"errors"
	"io"
	"slices"
)

var (
	errProtocol = errors.New("malformed frame")
	errFlood    = errors.New("it has over a million sends waiting for this rank")
	errVersion  = errors.New("a frame is of another protocol version: all ranks need the same release of gompi")
)

// drain reads frames until the link is empty or has had its turn, and reports whether it
// read anything. Unless it is to read all, it stops when nobody needs more.
func (e *Endpoint) drain(p *peer, all bool) bool {
	read, ahead := 0, socketAhead
	if p.pipe != nil {
		ahead = pipeAhead
	}
	for read < maxData && (all && p.lost == nil || e.busy(p)) {
		n, more, err := p.fill(p.link, ahead)
		if read += n; err == nil && n > 0 {
			p.bytesIn += int64(n)
			err = e.parse(p)
		}
		if err != nil {
			if p.ending != nil && errors.Is(err, io.EOF) {
				err = p.ending
			}
			e.lose(p, err)
			return true
		}
		if !more && (!all || n == 0) {
			break
		}
	}
	if read > 0 && p.writing() {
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
		if p.inFrame {
			p.request, p.message, p.inFrame = nil, nil, false
			p.framesIn++
		}
		var h head
		if whole, err := p.nextHead(&h); !whole {
			return err
		}
		p.inFrame = true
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
	case goodbye:
		return ErrLeft
	case eager, offer, ticket:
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
