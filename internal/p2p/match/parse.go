package match

import (
	"errors"
	"io"
	"slices"
)

var (
	errProtocol = errors.New("malformed frame")
	errFlood    = errors.New("it has over a million sends waiting for this rank")
)

// drain reads frames until the link is empty or maxData bytes have been read, and reports whether
// it read anything. Unless all is set, it also stops when no request needs the link.
func (e *Endpoint) drain(p *peer, all bool) bool {
	read := 0
	for read < maxData && (all && p.recvErr == nil || e.busy(p)) {
		n, more, err := p.fill(p.link, p.transport.ReadAhead)
		read += n
		if err == nil && n > 0 {
			p.bytesIn += int64(n)
			err = e.parse(p)
		}
		if err != nil {
			if p.eofErr != nil && errors.Is(err, io.EOF) {
				err = p.eofErr
			}
			e.failPeer(p, err)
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
			p.awaitingData = append(p.awaitingData, r)
		} else if r != nil {
			r.finish(nil)
		}
		if p.inFrame {
			p.request, p.message, p.inFrame = nil, nil, false
			p.framesIn++
		}
		var h header
		if complete, err := p.nextHeader(&h); !complete {
			return err
		}
		p.inFrame = true
		if err := e.handle(p, &h); err != nil {
			return err
		}
	}
	return nil
}

func (e *Endpoint) handle(p *peer, h *header) error {
	const maxSize = 1 << 56
	p.credit += int(h.credit)
	if p.credit > e.creditLimit || h.size > maxSize {
		return errProtocol
	}
	switch h.kind {
	case fin:
		return ErrPeerClosed
	case eager, rts, token:
		return e.handleMessage(p, h)
	case cts:
		return p.handleCTS(h)
	case data:
		return p.handleData(h)
	case cancel:
		if r := p.awaitingData.takeID(h.id); r != nil {
			r.finish(ErrSendCancelled)
		}
		p.unexpected = slices.DeleteFunc(p.unexpected, func(m *unexpected) bool { return m.kind == rts && m.id == h.id })
		return nil
	case creditReturn:
		return nil
	}
	return errProtocol
}

func (p *peer) handleData(h *header) error {
	size := int(h.size)
	if size > maxData {
		return errProtocol
	}
	r := p.awaitingData.takeID(h.id)
	if r == nil { // the receive has been cancelled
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
