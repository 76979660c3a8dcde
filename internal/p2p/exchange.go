package p2p

import "github.com/gompirun/gompi/internal/fold"

// While long bodies go both ways on a link that has Records, the rank reads and writes by turns, one record
// at a time. The link can then reuse the memory that it has just read.

const (
	// exchangeFrom is the least rest of a body for which that is worth it.
	exchangeFrom = 8 << 10
	// maxTurn is the most bytes that a turn writes.
	maxTurn = 64 << 10
	// turnUnit keeps each turn of a body aligned like its first.
	turnUnit = 128
)

// turn returns the part of the body that the next turn may write. The turns are equally long, since one that is
// longer than the turn before it writes memory that this rank has not just read.
func (p *peer) turn() []byte {
	left := len(p.body)
	if left <= maxTurn {
		return p.body
	}
	turns := (left + maxTurn - 1) / maxTurn
	return p.body[:(left/turns+turnUnit-1)/turnUnit*turnUnit]
}

// exchanging reports whether a long body is being written while another is arriving, or is about to.
func (p *peer) exchanging() bool {
	if p.records == nil || len(p.body) < exchangeFrom {
		return false
	}
	r := p.writingFrom
	if p.writingPiece != nil {
		r = p.writingPiece.request
	}
	return len(p.into) > 0 || p.receives.Len() > 0 || r != nil && r.Paired != nil && !r.Paired.Done()
}

// mayExchange reports whether more of a long body has arrived on a link that has Records.
func (p *peer) mayExchange() bool {
	if p.records == nil || len(p.into) < exchangeFrom {
		return false
	}
	first, _ := p.records.Peek()
	return len(first) > 0
}

// exchange reads one record of a long body, and writes one if there is something to write. It returns how much
// it has read.
func (e *Endpoint) exchange(p *peer) int {
	var head, body []byte
	if p.writing() && !p.stuck {
		if !p.inFrame() {
			p.beginFrame()
		}
		head, body = p.head, p.turn()
	}
	bypass := p.readingPiece != nil && p.readingPiece.size >= fold.BypassFrom
	read, written := p.records.Exchange(p.into, bypass, head, body)
	p.into = p.into[read:]
	if bypass {
		e.counts.Bypassed += int64(read)
	}
	if written > 0 {
		e.counts.Exchanges++
		e.noteWritten(p, written)
	}
	return read
}
