package match

import "github.com/gompirun/gompi/internal/sys/backoff"

// On a link that has Records, a Request costs a short message as much time as the link does.
// TrySend and TryRecv handle the usual case without one. In any other case they change nothing and
// report false, and the caller uses Send or Recv.

// TrySend sends an eager message without metadata, if the link can take it at once.
func (e *Endpoint) TrySend(peer int, context uint64, tag int64, buf []byte) bool {
	e.lock()
	p := e.peers[peer]
	sent := p != nil && p.records != nil && p.sendRecord(context, tag, buf)
	e.mu.Unlock()
	return sent
}

func (p *peer) sendRecord(context uint64, tag int64, buf []byte) bool {
	cost := len(buf) + eagerOverhead
	if p.sendErr != nil || p.writing() || cost > p.credit {
		return false
	}
	head := p.encoded[:shortHeader]
	putShortHeader(head, eager, shortHeader, uint32(p.creditOwed), context, tag, uint64(len(buf)))
	if !p.records.WriteRecord(head, buf) {
		return false
	}
	p.credit -= cost
	p.creditReturned()
	p.framesOut++
	p.bytesOut += int64(shortHeader + len(buf))
	return true
}

// TryRecv spins briefly for the next frame from a peer. It receives the frame if that is an eager
// message with this context and tag that exactly fills buf, and if no earlier receive or message
// has to be matched first.
func (e *Endpoint) TryRecv(peer int, context uint64, tag int64, buf []byte) bool {
	e.lock()
	p := e.peers[peer]
	received := p != nil && p.records != nil && e.recvRecord(p, context, tag, buf)
	e.mu.Unlock()
	return received
}

func (e *Endpoint) recvRecord(p *peer, context uint64, tag int64, buf []byte) bool {
	if p.recvErr != nil || len(p.unexpected)+len(p.posted)+len(e.wildcards) > 0 || p.inFrame || p.from != p.to || p.writing() {
		return false
	}
	record := p.records.Peek()
	for spins := backoff.SpinCount(); record == nil && spins > 0 && e.posters.Load() == 0; spins-- {
		record = p.records.Peek()
	}
	if len(record) != shortHeader+len(buf) {
		return false
	}
	returned, ok := shortEagerHeader(record, context, tag, len(buf))
	credit, spent := p.credit+int(returned), p.creditSpent+len(buf)+eagerOverhead
	if !ok || max(credit, spent) > e.creditLimit {
		return false
	}
	copy(buf, record[shortHeader:])
	p.records.Consume()
	p.credit, p.creditSpent = credit, spent
	p.framesIn++
	p.bytesIn += int64(len(record))
	e.returnCredit(p, len(buf))
	if p.writing() {
		p.flush()
	}
	return true
}
