package p2p

import (
	"bytes"
	"errors"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/fifo"
	"github.com/gompirun/gompi/internal/sys/list"
)

// maxEager is the longest message of a user that does not wait for its receive. A collective's receives
// are never far behind, so only the credit limits its messages.
const maxEager = 256 << 10

// sender is the sending half of a peer. Control frames go first, and then messages and pieces take turns.
type sender struct {
	credit  int // what eager messages may still cost
	carried int // the bytes of the sends whose RTS has carried them
	lastID  uint64
	sends   match.Table[*Request] // those that have been announced

	controls   controls
	messages   list.List[Request] // sends whose first frame has not been begun
	pieces     list.List[piece]   // those that have bytes to write
	piecesNext bool
	stuck      bool // a write has failed, so the next read ends the link

	// The frame that is being written. It advances an eager request, or a piece, or neither.
	encoded      [loanHeader]byte
	joined       []byte // holds a head that is more than one header
	head, body   []byte // the parts that have not been written yet
	writingFrom  *Request
	writingPiece *piece
}

// control is a frame without a body that waits to be written.
type control struct {
	kind         frameKind
	flags        flags
	id           uint64
	context      uint64 // or, in a cts, the bytes that are wanted
	offset, size int
	loan         *loan
}

type controls = fifo.Queue[control]

// Send starts sending v to r.Peer.
func (c *Context) Send(r *Request, v offload.View) {
	e := c.endpoint
	var prepared preparation
	if v.OnDevice() && v.Size() > 0 {
		prepared = c.prepareDeviceSend(r, v)
	}
	e.lock()
	if prepared.err != nil {
		c.fail(prepared.err)
	}
	e.findCredit(r.Peer, r.Tag, v.Size())
	if c.begin(r, v, true) {
		ch, detached := r.channel, r.Detached
		r.Size, r.bounce = v.Size(), prepared.bounce
		e.send(r, prepared.ref)
		e.posted(ch, detached)
	}
	e.mu.Unlock()
}

func (e *Endpoint) send(r *Request, ref *offload.Ref) {
	ch, p := r.channel, r.channel.peer
	switch {
	case r.bounce != nil:
		r.host = r.bounce.bytes
	case r.view.OnDevice() && r.Size > 0:
		r.flags = fromDevice
	default:
		r.host = r.view.Bytes()
	}
	r.first = rts
	if r.flags == 0 && !r.Synchronous && e.mayBeEager(p, r.Tag, r.Size) {
		r.first = eager
	}
	if err := ch.err; err != nil {
		if r.first == eager && errors.Is(err, ErrPeerClosed) && p.err == nil {
			err = nil // it is discarded, as it would be if it had been on its way when the peer closed the context
		}
		e.end(r, err)
		return
	}
	if e.lend(r, ref) && r.first == eager {
		r.first = lentEager
	}
	if r.first == rts {
		e.counts.Rendezvous++
	}
	p.credit -= r.cost()
	r.stage = queued
	p.messages.Push(&r.queued, r)
	e.flush(p)
}

// eagerLimit returns the longest message with a tag that may be eager. A user's leaves half of the credit to others. A
// collective's may take all but the batch that a receiver can hold back. Where a rank sends to all others, a slab
// takes just over half.
func (e *Endpoint) eagerLimit(tag int64) int {
	if match.IsUserTag(tag) {
		return min(maxEager, e.creditLimit/2-eagerOverhead)
	}
	return e.creditLimit - e.creditBatch() - eagerOverhead
}

// mayBeEager reports whether a message is short enough to be eager, and there is credit for it.
func (e *Endpoint) mayBeEager(p *peer, tag int64, size int) bool {
	return size+eagerOverhead <= p.credit && size <= e.eagerLimit(tag)
}

// findCredit reads the link if the peer may have returned credit that a message needs.
func (e *Endpoint) findCredit(rank int, tag int64, size int) {
	if p := e.peers[rank]; p != nil && p.link != nil && size+eagerOverhead > p.credit && size <= e.eagerLimit(tag) {
		e.drain(p, true)
	}
}

// cost returns the credit that a send spends.
func (r *Request) cost() int {
	if r.first == rts {
		return 0
	}
	return r.Size + eagerOverhead
}

func (s *sender) inFrame() bool { return len(s.head)+len(s.body) > 0 }

func (s *sender) writing() bool {
	return s.inFrame() || s.controls.Len() > 0 || !s.messages.Empty() || !s.pieces.Empty()
}

func (p *peer) push(f control) {
	if p.err == nil && !p.finSent {
		p.controls.Push(f)
	}
}

// dropLinkControls drops the control frames that have a meaning only on the link that has ended.
func (p *peer) dropLinkControls() {
	for range p.controls.Len() {
		if f, _ := p.controls.Pop(); f.kind == contextClosed {
			p.controls.Push(f)
		}
	}
}

// flush writes frames until the link is full or maxData bytes have been written, and reports whether it
// wrote anything. Progress writes the rest.
func (e *Endpoint) flush(p *peer) bool {
	if !p.writing() || p.link == nil {
		e.endAnswering(p) // their answers can no longer be sent
	}
	written := 0
	for p.link != nil && !p.stuck && p.writing() && written < maxData {
		if !p.inFrame() {
			p.beginFrame()
		}
		if p.exchanging() {
			n := p.records.WritePaced(p.head, p.turn())
			written += n
			e.noteWritten(p, n)
			break
		}
		body := p.body[:min(len(p.body), maxData)]
		n, err := p.link.Write(p.head, body)
		p.stuck = err != nil
		written += n
		full := n < len(p.head)+len(body)
		e.noteWritten(p, n)
		if full {
			break
		}
	}
	if p.writing() {
		e.activate(p)
		if p.controls.Len() > 0 || p.inFrame() && p.writingFrom == nil && p.writingPiece == nil {
			e.owe()
		}
	}
	return written > 0
}

// noteWritten passes n bytes of the frame that is being written.
func (e *Endpoint) noteWritten(p *peer, n int) {
	fromHead := min(n, len(p.head))
	p.head, p.body = p.head[fromHead:], p.body[n-fromHead:]
	p.bytesOut += int64(n)
	if !p.inFrame() {
		e.endFrame(p)
	}
}

func (p *peer) beginFrame() {
	h := header{credit: uint32(p.creditOwed)}
	p.creditReturned()
	if p.controls.Len() > 0 {
		p.beginControls(h)
		return
	}
	var ch *channel
	if p.messages.Empty() || p.piecesNext && !p.pieces.Empty() {
		ch = p.beginData(&h)
	} else {
		ch = p.beginMessage(&h)
	}
	p.head = h.encode(&p.encoded)
	if h.carried != nil {
		p.joined = append(append(p.joined[:0], p.head...), h.carried...)
		p.head = p.joined
	}
	ch.used, ch.sentUpTo = true, p.bytesOut+int64(len(p.head)+len(p.body))
}

// beginControls makes one head of the control frames that are waiting. The first has the credit of h.
func (p *peer) beginControls(h header) {
	p.joined = p.joined[:0]
	for range min(p.controls.Len(), maxControls) {
		f, _ := p.controls.Pop()
		h.kind, h.loan = f.kind, f.loan
		h.flags, h.id, h.context, h.tag, h.size = f.flags, f.id, f.context, int64(f.offset), f.size
		p.joined = append(p.joined, h.encode(&p.encoded)...)
		h.credit = 0
	}
	p.head = p.joined
}

func (p *peer) beginMessage(h *header) *channel {
	r := p.messages.Pop()
	p.piecesNext, r.stage = true, announced
	h.kind, h.flags, h.context, h.tag, h.size, h.metadata = r.first, r.flags, r.channel.context.id, r.Tag, r.Size, r.Metadata
	if r.first == eager {
		p.body, p.writingFrom = r.host, r
		return r.channel
	}
	p.lastID++
	r.id, h.id = p.lastID, p.lastID
	p.sends.Set(match.Numbered(r.id), r)
	if r.lends {
		h.loan = r.loan
	}
	if p.carry(r) {
		h.flags, h.carried = r.flags, r.host
	}
	return r.channel
}

func (p *peer) beginData(h *header) *channel {
	pc := p.pieces.Pop()
	p.piecesNext, p.writingPiece = false, pc
	p.body = pc.bytes[pc.moved:min(pc.moved+maxData, pc.size)]
	h.kind, h.id, h.tag, h.size = data, pc.request.id, int64(pc.offset+pc.moved), len(p.body)
	pc.moved += len(p.body)
	return pc.request.channel
}

func (e *Endpoint) endFrame(p *peer) {
	r, pc := p.writingFrom, p.writingPiece
	p.body, p.writingFrom, p.writingPiece = nil, nil, nil
	if p.controls.Len() == 0 {
		e.endAnswering(p)
	}
	switch {
	case r != nil:
		e.end(r, nil)
	case pc == nil:
	case pc.moved < pc.size:
		p.pieces.Push(&pc.queued, pc)
	default:
		e.retire(pc, true)
	}
}

// stopWriting has the frame that is being written no longer read the buffer of r. The link stays usable
// only if the frame is completed.
func (e *Endpoint) stopWriting(p *peer, r *Request) {
	if p.writingFrom == r || p.writingPiece != nil && p.writingPiece.request == r {
		p.body, p.writingFrom, p.writingPiece = bytes.Clone(p.body), nil, nil
		e.owe()
	}
}

// resetSender prepares for a new link. Messages that have not been begun go on that.
func (e *Endpoint) resetSender(p *peer) {
	p.head, p.body, p.writingFrom, p.writingPiece, p.stuck = nil, nil, nil, nil, false
	p.dropLinkControls()
	p.credit = e.creditLimit
	for r := range p.messages.All {
		p.credit -= r.cost()
	}
}
