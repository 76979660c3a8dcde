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

// direct returns the channel to a peer if it can take the fast path, and otherwise nil.
func (c *Context) direct(peer int) *channel {
	ch := c.existing(peer)
	if ch == nil || ch.err != nil || ch.peer.records == nil || ch.peer.writing() {
		return nil
	}
	return ch
}

func (ch *channel) sendRecord(tag int64, buf []byte) bool {
	p, cost := ch.peer, len(buf)+eagerOverhead
	if cost > p.credit {
		return false
	}
	head := p.encoded[:shortHeader]
	putShortHeader(head, eager, shortHeader, uint32(p.creditOwed), ch.context.id, tag, len(buf))
	if !p.records.WriteRecord(head, buf) {
		return false
	}
	p.credit -= cost
	p.creditReturned()
	p.bytesOut += int64(shortHeader + len(buf))
	ch.used, ch.sentUpTo = true, p.bytesOut
	return true
}

// fastPerPass is how many receives take the fast path between two passes over the other links.
const fastPerPass = 64

func (ch *channel) recvRecord(tag int64, buf []byte) bool {
	c, p := ch.context, ch.peer
	e, key := c.endpoint, match.Key{Peer: p.rank, Tag: tag}
	if e.background.running && !e.serveOthers(p) {
		return false
	}
	if !p.betweenFrames() || c.unexpected.First(key) != nil || c.receives.First(key) != nil || c.probes.First(key) != nil {
		return false
	}
	head, body := p.records.Peek()
	for spins := backoff.SpinCount(); len(head) == 0 && spins > 0 && e.posters.Load() == 0; spins-- {
		head, body = p.records.Peek()
	}
	if len(body) == 0 && len(head) > shortHeader {
		head, body = head[:shortHeader], head[shortHeader:]
	}
	if len(head) != shortHeader || len(body) != len(buf) {
		return false
	}
	returned, ok := shortEagerHeader(head, c.id, tag, len(buf))
	credit, spent := p.credit+int(returned), p.creditSpent+len(buf)+eagerOverhead
	if !ok || max(credit, spent) > e.creditLimit {
		return false
	}
	copy(buf, body)
	p.records.Discard(shortHeader + len(buf))
	p.credit, p.creditSpent, ch.used, ch.heard = credit, spent, true, true
	e.noteTalk(p)
	p.bytesIn += int64(shortHeader + len(buf))
	e.returnCredit(p, len(buf))
	if p.controls.Len() > 0 {
		e.flush(p)
	}
	return true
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
