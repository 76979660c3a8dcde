package p2p

import (
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// On a link that has Records, a Request costs a short message as much time as the link does.
// TrySend and TryRecv handle the usual case without one. In any other case they change nothing and
// report false, and the caller uses Send or Recv.

// TrySend sends an eager message without metadata, if the link can take it at once.
func (c *Context) TrySend(peer int, tag int64, buf []byte) bool {
	c.endpoint.lock()
	ch := c.direct(peer)
	sent := ch != nil && ch.sendRecord(tag, buf)
	c.endpoint.mu.Unlock()
	return sent
}

// TryRecv spins briefly for the next frame from a peer. It receives the frame if that is an eager
// message with this context and tag that exactly fills buf, and if no earlier receive or message
// has to be matched first.
func (c *Context) TryRecv(peer int, tag int64, buf []byte) bool {
	c.endpoint.lock()
	ch := c.direct(peer)
	received := ch != nil && ch.recvRecord(tag, buf)
	c.endpoint.mu.Unlock()
	return received
}

// TrySendrecv is TrySend and, if that succeeds, TryRecv.
func (c *Context) TrySendrecv(to int, sendTag int64, src []byte, from int, recvTag int64, dst []byte) (sent, received bool) {
	c.endpoint.lock()
	ch := c.direct(to)
	sent = ch != nil && ch.sendRecord(sendTag, src)
	if sent {
		ch = c.direct(from)
		received = ch != nil && ch.recvRecord(recvTag, dst)
	}
	c.endpoint.mu.Unlock()
	return sent, received
}

// TryProduce is TrySend for a message of size bytes that produce writes in the link's own memory. It runs under the endpoint's lock.
func (c *Context) TryProduce(peer int, tag int64, size int, produce func(message []byte)) bool {
	c.endpoint.lock()
	defer c.endpoint.mu.Unlock()
	ch := c.direct(peer)
	if ch == nil || !ch.hasCredit(size) || !ch.peer.records.FillRecord(ch.recordHead(tag, size), size, produce) {
		return false
	}
	ch.sentRecord(size)
	c.endpoint.counts.Produced++
	return true
}

// TryConsume is TryRecv for a message of size bytes that consume reads in the link's own memory. It runs under the endpoint's lock.
// The spin grows with the size, as does the time by which the sender is likely to be late.
func (c *Context) TryConsume(peer int, tag int64, size int, consume func(message []byte)) bool {
	c.endpoint.lock()
	defer c.endpoint.mu.Unlock()
	ch := c.direct(peer)
	if ch == nil {
		return false
	}
	body, credit, ok := ch.peekRecord(tag, size, backoff.SpinCount()*(1+size/bytesPerSpin))
	if ok {
		consume(body)
		ch.discardRecord(size, credit)
		c.endpoint.counts.Consumed++
	}
	return ok
}

// bytesPerSpin is about how much is copied in the time of one spin.
const bytesPerSpin = 8 << 10

// direct returns the channel to a peer if it can take the fast path, and otherwise nil.
func (c *Context) direct(peer int) *channel {
	ch := c.existing(peer)
	if ch == nil || ch.err != nil || ch.peer.records == nil || ch.peer.writing() {
		return nil
	}
	return ch
}

func (ch *channel) sendRecord(tag int64, buf []byte) bool {
	if !ch.hasCredit(len(buf)) || !ch.peer.records.WriteRecord(ch.recordHead(tag, len(buf)), buf) {
		return false
	}
	ch.sentRecord(len(buf))
	return true
}

func (ch *channel) hasCredit(size int) bool { return size+eagerOverhead <= ch.peer.credit }

func (ch *channel) recordHead(tag int64, size int) []byte {
	head := ch.peer.encoded[:shortHeader]
	putShortHeader(head, eager, shortHeader, uint32(ch.peer.creditOwed), ch.context.id, tag, size)
	return head
}

func (ch *channel) sentRecord(size int) {
	p := ch.peer
	p.credit -= size + eagerOverhead
	p.creditReturned()
	p.bytesOut += int64(shortHeader + size)
	ch.used, ch.sentUpTo = true, p.bytesOut
}

// fastPerPass is how many receives take the fast path between two passes over the other links.
const fastPerPass = 64

func (ch *channel) recvRecord(tag int64, buf []byte) bool {
	body, credit, ok := ch.peekRecord(tag, len(buf), backoff.SpinCount())
	if ok {
		copy(buf, body)
		ch.discardRecord(len(buf), credit)
	}
	return ok
}

// peekRecord returns the body of the next record if a receive may take it, and the peer's credit once it has.
func (ch *channel) peekRecord(tag int64, size, spins int) (body []byte, credit int, ok bool) {
	c, p := ch.context, ch.peer
	e, key := c.endpoint, match.Key{Peer: p.rank, Tag: tag}
	if e.background.running && !e.serveOthers(p) {
		return nil, 0, false
	}
	if !p.betweenFrames() || c.unexpected.First(key) != nil || c.receives.First(key) != nil || c.probes.First(key) != nil {
		return nil, 0, false
	}
	head, body := p.records.Peek()
	for ; len(head) == 0 && spins > 0 && e.posters.Load() == 0; spins-- {
		head, body = p.records.Peek()
	}
	if len(body) == 0 && len(head) > shortHeader {
		head, body = head[:shortHeader], head[shortHeader:]
	}
	if len(head) != shortHeader || len(body) != size {
		return nil, 0, false
	}
	returned, ok := shortEagerHeader(head, c.id, tag, size)
	credit = p.credit + int(returned)
	return body, credit, ok && max(credit, p.creditSpent+size+eagerOverhead) <= e.creditLimit
}

// discardRecord passes the record of peekRecord.
func (ch *channel) discardRecord(size, credit int) {
	p, e := ch.peer, ch.context.endpoint
	p.records.Discard(shortHeader + size)
	p.credit, ch.used, ch.heard = credit, true, true
	p.creditSpent += size + eagerOverhead
	e.noteTalk(p)
	p.bytesIn += int64(shortHeader + size)
	e.returnCredit(p, size)
	if p.controls.Len() > 0 {
		e.flush(p)
	}
}

// serveOthers keeps the progress goroutine from competing for the link to p, and so has to see to the work
// that it would do. It reports false if the receive must make a request, whose wait does that work.
func (e *Endpoint) serveOthers(p *peer) bool {
	e.noteDriven()
	if !e.borrowers.Empty() || e.tasks.Load() > 0 {
		return false
	}
	e.fastReceives++
	if e.fastReceives < fastPerPass {
		return true
	}
	e.fastReceives = 0
	for _, other := range e.active {
		if other != p && other.link != nil && e.busy(other) {
			wrote := other.writing() && e.flush(other)
			if read := e.drain(other, false); read || wrote {
				e.fastReceives = fastPerPass // more is likely to follow
			}
		}
	}
	return p.records != nil && !p.writing()
}
