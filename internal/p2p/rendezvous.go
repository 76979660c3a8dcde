package p2p

import (
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/list"
)

// piece is a range of a message that one CTS asks for, or that one copy on a device moves. Between host
// buffers the whole message is one piece. Otherwise each takes a slot of the staging pipeline.
type piece struct {
	request *Request
	sibling list.Link[piece] // in its request
	queued  list.Link[piece] // in its peer's queue for a slot, or in its peer's pieces

	offset, size int
	bytes        []byte // the host memory that the link reads or writes
	moved        int    // how many of them frames have been begun for
	flags        flags  // of its CTS
	delivered    bool   // its bytes have reached the link, or the receiver's buffer

	slotKind slotKind // that it waits for or has one of
	hasSlot  bool
	staging
}

func (e *Endpoint) newPiece(r *Request, offset, size int) *piece {
	pc := e.sparePieces.Pop()
	if pc == nil {
		pc = new(piece)
	} else {
		e.spare--
	}
	pc.request, pc.offset, pc.size = r, offset, size
	r.pieces.Push(&pc.sibling, pc)
	return pc
}

// part returns the piece's range of its request's buffer.
func (pc *piece) part() offload.View { return pc.request.view.Range(pc.offset, pc.size) }

// beginRendezvous has a receive get the bytes of an announced message: those that its RTS has carried, or
// from a loan if there is one.
func (e *Endpoint) beginRendezvous(r *Request, id uint64, theirs flags, l *loan, carried []byte) {
	ch, p := r.channel, r.channel.peer
	if ch.err != nil {
		e.end(r, ch.err)
		return
	}
	if id == 0 {
		return // it is an eager message whose link ended in the middle of it, and the channel is about to fail
	}
	r.id, r.flags = id, theirs&fromDevice
	if r.wanted == 0 || theirs&carries != 0 && !r.toDevice() {
		copy(r.host, carried)
		e.acknowledge(r, id)
		return
	}
	p.receives.Set(match.Numbered(id), r)
	switch {
	case l != nil && l.kind == deviceLoan && r.NoDriver:
		e.askForBytes(r)
	case l != nil && l.kind == deviceLoan:
		pc := e.newPiece(r, 0, r.wanted)
		pc.loan = *l
		e.awaitSlot(pc, copies)
	case l != nil && !r.toDevice():
		r.loan = copyLoan(r.loan, l)
		e.borrowers.Push(&r.queued, r)
	default:
		e.askForBytes(r)
	}
}

// acknowledge answers for a receive that needs nothing more from its sender. The receive ends when the link has
// taken the answer, since its send would fail if the program exited before that.
func (e *Endpoint) acknowledge(r *Request, id uint64) {
	p := r.channel.peer
	p.push(control{kind: cts, id: id})
	r.stage = answering
	p.answering.Push(&r.queued, r)
}

// endAnswering ends the receives that wait for their answers to be written.
func (e *Endpoint) endAnswering(p *peer) {
	for !p.answering.Empty() {
		e.end(p.answering.Pop(), nil)
	}
}

// askForBytes asks for all of a message that is wanted.
func (e *Endpoint) askForBytes(r *Request) {
	r.moved = 0
	if r.flags&fromDevice == 0 && !r.toDevice() {
		e.ask(e.newPiece(r, 0, r.wanted))
	} else {
		e.awaitSlot(e.nextPiece(r, 0), inbound)
	}
}

// ask sends the CTS for a piece that has memory to go to.
func (e *Endpoint) ask(pc *piece) {
	r := pc.request
	if !r.toDevice() {
		pc.bytes = r.host[pc.offset:][:pc.size]
	}
	pc.flags = r.flags & mayLend
	r.channel.peer.push(control{kind: cts, flags: pc.flags, id: r.id, context: uint64(r.wanted), offset: pc.offset, size: pc.size})
}

// handleCTS starts sending a piece, unless its send has failed meanwhile.
func (e *Endpoint) handleCTS(p *peer, h *header) error {
	r := p.sends.Get(match.Numbered(h.id))
	if r == nil || r.stage == aborting {
		return nil
	}
	wanted, offset := h.wanted(), h.offset()
	switch {
	case wanted == 0 && r.stage != sending:
		if r.lends && r.loan.kind == hostLoan {
			p.bytesLent += int64(r.Size)
		}
		e.end(r, nil)
		return nil
	case wanted <= 0 || wanted > r.Size || offset < 0 || h.size == 0 || h.size > wanted-offset:
		return errProtocol
	case r.stage == sending && wanted != r.wanted || r.flags&fromDevice != 0 && h.size > lentPieceSize:
		return errProtocol
	}
	r.stage, r.wanted = sending, wanted
	pc := e.newPiece(r, offset, h.size)
	if r.flags&fromDevice == 0 {
		pc.bytes = r.host[offset:][:h.size]
		p.pieces.Push(&pc.queued, pc)
		return nil
	}
	if h.flags&mayLend != 0 && !r.lends {
		return errProtocol
	}
	pc.flags = h.flags & mayLend
	e.awaitSlot(pc, outbound)
	return nil
}

// handlePiece takes a data frame or the loan of a piece.
func (e *Endpoint) handlePiece(p *peer, h *header) error {
	if h.kind == data && h.size > maxData {
		return errProtocol
	}
	r := p.receives.Get(match.Numbered(h.id))
	if r == nil || r.stage == aborting {
		if h.kind == data {
			p.expect(nil, h.size)
		}
		return nil
	}
	pc := r.pieceAt(h.offset())
	switch {
	case pc == nil || h.kind == data && pc.bytes == nil || h.size == 0 || h.size > pc.size-pc.moved:
		return errProtocol
	case h.kind == data:
		p.readingPiece = pc
		p.expect(pc.bytes[pc.moved:], h.size)
		pc.moved += h.size
	case h.loan == nil || h.size != pc.size || pc.flags&mayLend == 0:
		return errProtocol
	default:
		pc.loan = *h.loan
		e.startTask(pc, borrow)
	}
	return nil
}

// pieceAt returns the piece that waits for the peer and continues at an offset, or nil. A request has
// only as many pieces as the pipeline has slots, and one more.
func (r *Request) pieceAt(offset int) *piece {
	for pc := range r.pieces.All {
		if pc.task == noTask && !pc.queued.Listed() && pc.moved < pc.size && pc.offset+pc.moved == offset {
			return pc
		}
	}
	return nil
}

// needsOnlyDevice reports whether all of a request's message has passed between the ranks, and only tasks
// are left.
func (r *Request) needsOnlyDevice() bool {
	left := r.wanted - r.moved
	for pc := range r.pieces.All {
		if pc.delivered || pc.task == upload || !r.sends && r.bounce != nil {
			left -= pc.size
		}
	}
	return left == 0 && !r.pieces.Empty()
}

func (e *Endpoint) pieceArrived(pc *piece) {
	if pc.request.toDevice() {
		e.startTask(pc, upload)
	} else {
		e.retire(pc, true)
	}
}

// handleReturn ends the loan of a piece.
func (e *Endpoint) handleReturn(p *peer, h *header) error {
	r := p.sends.Get(match.Numbered(h.id))
	if r == nil || r.stage == aborting {
		return nil
	}
	pc := r.pieceAt(h.offset())
	if pc == nil || pc.flags&mayLend == 0 {
		return errProtocol
	}
	e.retire(pc, h.size > 0)
	return nil
}

// retire ends a piece that the peer has no more use for, once it has given back its stream.
func (e *Endpoint) retire(pc *piece, delivered bool) {
	pc.delivered = delivered
	if pc.stream != nil {
		e.startTask(pc, release)
		return
	}
	r := pc.request
	wholeLoan := pc.slotKind == copies && r.bounce == nil
	if delivered {
		r.moved += pc.size
	}
	e.freePiece(pc)
	switch {
	case !r.pieces.Empty():
	case r.stage == aborting:
		e.end(r, r.Err)
	case r.moved < r.wanted:
	case wholeLoan:
		e.acknowledge(r, r.id)
	default:
		e.end(r, nil)
	}
}

// maxSparePieces bounds the pieces that are kept for reuse.
const maxSparePieces = 256

func (e *Endpoint) freePiece(pc *piece) {
	if pc.hasSlot {
		e.releaseSlot(pc)
	}
	pc.request.pieces.Remove(&pc.sibling)
	*pc = piece{}
	if e.spare < maxSparePieces {
		e.spare++
		e.sparePieces.Push(&pc.queued, pc)
	}
}

// abortPiece frees a piece of a request that has failed, now or when its task has ended.
func (e *Endpoint) abortPiece(pc *piece) {
	if pc.slotKind != noSlot && !pc.hasSlot {
		e.leaveSlotQueue(pc)
	} else {
		pc.request.channel.peer.pieces.Remove(&pc.queued)
	}
	switch {
	case pc.task != noTask:
	case pc.stream != nil:
		e.startTask(pc, release)
	default:
		e.freePiece(pc)
	}
}
