package match

import (
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Between neighbours, keeping a request costs a short message as much as its journey does.
// These two do without one in the usual case. Otherwise they do nothing, and report false.

// SendNow sends a message without a note, if its pipe takes it at once.
func (e *Endpoint) SendNow(peer int, context uint64, tag int64, buf []byte) (sent bool) {
	e.lock()
	p, cost := e.peers[peer], len(buf)+eagerOverhead
	if sent = p != nil && p.pipe != nil && p.deaf == nil && !p.writing() && cost <= p.credit; sent {
		record := p.pipe.Reserve(shortHead + len(buf))
		if sent = record != nil; sent {
			shmem.Write(record[shortHead:], buf)
			putShortHead(record, eager, shortHead, uint32(p.owed), context, tag, uint64(len(buf)))
			p.pipe.Publish(len(record))
			p.credit, p.held, p.owed = p.credit-cost, p.held-p.owed, 0
			p.framesOut, p.bytesOut = p.framesOut+1, p.bytesOut+int64(len(record))
		}
	}
	e.mu.Unlock()
	return sent
}

// RecvNow waits a moment for the next frame from a peer, and receives it if it is a message
// with this context and tag that fills buf, and nothing else comes before this receive.
func (e *Endpoint) RecvNow(peer int, context uint64, tag int64, buf []byte) (received bool) {
	e.lock()
	p := e.peers[peer]
	if p != nil && p.pipe != nil && p.lost == nil && len(p.early)+len(p.posted)+len(e.wild) == 0 && !p.inFrame && p.from == p.to && !p.writing() {
		record := p.pipe.Peek()
		for polls := backoff.SpinCount(); record == nil && polls > 0 && e.posters.Load() == 0; polls-- {
			record = p.pipe.Peek()
		}
		if received = len(record) == shortHead+len(buf) && e.takeRecord(p, record, context, tag); received {
			copy(buf, record[shortHead:])
			p.pipe.Consume()
			p.framesIn, p.bytesIn = p.framesIn+1, p.bytesIn+int64(len(record))
			if e.refund(p, len(buf)); p.writing() {
				p.flush()
			}
		}
	}
	e.mu.Unlock()
	return received
}

// takeRecord reports whether a record is exactly such a message, and then takes its credit.
func (e *Endpoint) takeRecord(p *peer, record []byte, context uint64, tag int64) bool {
	first, size := order.Uint64(record), len(record)-shortHead
	credit, held := p.credit+int(first>>32), p.held+size+eagerOverhead
	if uint32(first) != version|uint32(eager)<<8|shortHead<<16 || order.Uint64(record[8:]) != context ||
		int64(order.Uint64(record[16:])) != tag || order.Uint64(record[24:]) != uint64(size) || max(credit, held) > e.budget {
		return false
	}
	p.credit, p.held = credit, held
	return true
}
