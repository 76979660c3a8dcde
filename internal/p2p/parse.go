package p2p

import (
	"errors"

	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/list"
)

// receiver is the receiving half of a peer.
type receiver struct {
	receives    match.Table[*Request] // those that have matched a message that was announced
	announced   match.Table[*message] // such messages in the unexpected queues
	answering   list.List[Request]    // receives that are whole, and whose answers have not been written
	unexpected  int                   // all its messages there
	creditSpent int                   // credit that the peer has spent and not got back
	creditOwed  int                   // the part of that which is for messages that have been received

	reader
	// The body of the frame that is being read goes to these, or is discarded. With both a request and a
	// message, the message is on its way to the request's device.
	readingInto    *Request
	readingMessage *message
	readingPiece   *piece
}

// errFin ends the link to a peer that has closed.
var errFin = errors.New("the peer has closed")

// drain reads frames until the link is empty or maxData bytes have been read, and reports whether
// it read anything. Unless all is set, it also stops when no request needs the link.
func (e *Endpoint) drain(p *peer, all bool) bool {
	read := 0
	for read < maxData && (all || e.busy(p)) {
		n, more, err := e.read(p)
		read += n
		if err == nil && n > 0 {
			p.bytesIn += int64(n)
			p.redialled = false
			err = e.parse(p)
		}
		if err != nil {
			e.linkEnded(p, err)
			return true
		}
		if n == 0 || !more && !all && p.records == nil {
			break
		}
	}
	if read == 0 {
		return false
	}
	if p.writing() {
		e.flush(p)
	}
	e.interruptSleep()
	return true
}

// read reads from the link once. It returns how much it has read, and whether the link may hold more.
func (e *Endpoint) read(p *peer) (n int, more bool, err error) {
	if p.mayExchange() {
		return e.exchange(p), true, nil
	}
	return p.fill(p.link, p.transport.ReadAhead)
}

// drainWhole reads the present link, if there is one, until it is empty or has ended.
func (e *Endpoint) drainWhole(p *peer) {
	for l, more := p.link, p.link != nil; more; {
		more = e.drain(p, true) && p.link == l
	}
}

// parse acts on all that has been read.
func (e *Endpoint) parse(p *peer) error {
	for p.finishBody() {
		e.endBody(p)
		var h header
		if complete, err := p.nextHeader(&h); !complete {
			return err
		}
		if err := e.handle(p, &h); err != nil {
			return err
		}
	}
	return nil
}

// endBody advances whatever the body of a frame has gone to.
func (e *Endpoint) endBody(p *peer) {
	r, pc := p.readingInto, p.readingPiece
	if r == nil && pc == nil && p.readingMessage == nil {
		return
	}
	p.readingInto, p.readingMessage, p.readingPiece = nil, nil, nil
	switch {
	case r != nil && r.bounce != nil:
		e.uploadBounce(r)
	case r != nil:
		e.end(r, nil)
	case pc != nil && pc.moved == pc.size:
		e.pieceArrived(pc)
	}
}

func (e *Endpoint) handle(p *peer, h *header) error {
	p.credit += int(h.credit)
	if p.credit > e.creditLimit {
		return errProtocol
	}
	switch h.kind {
	case eager, lentEager, rts:
		return e.handleMessage(p, h)
	case cts:
		return e.handleCTS(p, h)
	case data, lentPiece:
		return e.handlePiece(p, h)
	case returnPiece:
		return e.handleReturn(p, h)
	case retract:
		if m := p.announced.Get(match.Numbered(h.id)); m != nil {
			e.forget(e.contexts[m.context], m)
			p.push(control{kind: retracted, id: h.id})
		}
	case retracted:
		if r := p.sends.Get(match.Numbered(h.id)); r != nil && r.stage == retracting {
			e.end(r, ErrCancelled)
		}
	case contextClosed:
		e.failChannelOf(p, h.context, ErrPeerClosed)
	case contextLost:
		e.failChannelOf(p, h.context, errReset)
	case creditReturn:
	case fin:
		p.advanceState(Left)
		return errFin
	default:
		return errProtocol
	}
	return nil
}

func (e *Endpoint) failChannelOf(p *peer, context uint64, err error) {
	if c := e.context(context); c != nil && c.takesFrom(p) {
		e.failChannel(c.channel(p), err)
	}
}

// stopReading has the frame that is being read no longer write the buffer of r.
func (p *peer) stopReading(r *Request) {
	if p.readingInto == r || p.readingPiece != nil && p.readingPiece.request == r {
		p.readingInto, p.readingPiece = nil, nil
		p.discardRest()
	}
}

// resetReceiver prepares for a new link. A message that has arrived in part stays in its place, as one that
// has only been announced, so that no receive passes over it.
func (e *Endpoint) resetReceiver(p *peer) {
	if m := p.readingMessage; m != nil {
		m.eager = false
	}
	p.readingInto, p.readingMessage, p.readingPiece = nil, nil, nil
	p.from, p.to, p.creditSpent, p.creditOwed = 0, 0, 0, 0
	p.expect(nil, 0)
}
