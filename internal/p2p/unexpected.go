package p2p

import (
	"fmt"
	"math/bits"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// message is a message that has no buffer of a user to go to: it has arrived before its receive, or is on
// its way from or to a device.
type message struct {
	envelope
	place      match.Message[message]
	from       *peer           // nil for one that is being sent
	generation link.Generation // of the link whose credit it has spent
	eager      bool            // bytes holds it, or will; otherwise it has been announced, and bytes holds what its RTS carried
	lent       bool
	bytes      []byte
	loan       *loan                    // kept for reuse; valid if lent
	few        [1 << smallestClass]byte // the bytes of the smallest class
}

func (m *message) offered() *loan {
	if m.lent {
		return m.loan
	}
	return nil
}

// maxUnexpected bounds the unexpected messages of one peer. Credit bounds only the eager ones.
const maxUnexpected = 1 << 20

var errFlood = fmt.Errorf("it has over %d sends waiting for one rank", maxUnexpected)

// buffer returns a message for a frame that has just begun, and has its bytes arrive there.
func (e *Endpoint) buffer(p *peer, h *header) *message {
	size := h.size
	if h.kind == rts {
		size = len(h.carried)
	}
	m := e.free.get(size)
	m.envelope, m.from, m.generation, m.eager, m.lent = h.envelope, p, p.generation, h.kind != rts, false
	switch {
	case h.kind == eager && size > 0:
		p.readingMessage = m
		p.expect(m.bytes, size)
	case h.kind == lentEager && !e.borrowEager(p, h, m.bytes):
		m.eager = false
		e.returnCredit(p, size)
	case h.kind == rts && h.loan != nil:
		m.loan, m.lent = copyLoan(m.loan, h.loan), true
	case h.kind == rts:
		copy(m.bytes, h.carried)
	}
	return m
}

// enqueue adds a message to the unexpected queue.
func (e *Endpoint) enqueue(c *Context, m *message) {
	c.unexpected.Add(&m.place, m, match.Key{Peer: m.from.rank, Tag: m.tag})
	m.from.unexpected++
	if !m.eager {
		m.from.announced.Set(match.Numbered(m.id), m)
	}
}

// dequeue takes a message out of the unexpected queue.
func (e *Endpoint) dequeue(c *Context, m *message) {
	c.unexpected.Remove(&m.place)
	m.from.unexpected--
	if !m.eager {
		m.from.announced.Delete(match.Numbered(m.id))
	}
}

// forget discards a message of the unexpected queue.
func (e *Endpoint) forget(c *Context, m *message) {
	e.dequeue(c, m)
	e.release(m)
}

// release frees a message, and returns its credit.
func (e *Endpoint) release(m *message) {
	if p := m.from; p != nil {
		if m == p.readingMessage {
			p.readingMessage = nil
			p.discardRest()
		}
		if m.eager && m.generation == p.generation {
			e.returnCredit(p, m.size)
		}
	}
	m.from = nil
	e.free.put(m)
}

// freeList keeps messages for reuse. Their capacities are powers of two, and the exponent is the size class.
type freeList struct {
	classes [32][]*message
	bytes   int
}

const (
	// maxFreeBytes is enough for all that the credit allows, with each message rounded up to its class.
	maxFreeBytes  = 2 * totalCredit
	smallestClass = 4
)

func newMessage(size, class int) *message {
	m := new(message)
	if class == smallestClass {
		m.bytes = m.few[:size]
	} else {
		m.bytes = make([]byte, size, 1<<class)
	}
	return m
}

func (l *freeList) get(size int) *message {
	class := max(bits.Len(uint(max(size, 1)-1)), smallestClass)
	n := len(l.classes[class])
	if n == 0 {
		return newMessage(size, class)
	}
	m := l.classes[class][n-1]
	l.classes[class][n-1] = nil
	l.classes[class] = l.classes[class][:n-1]
	l.bytes -= cap(m.bytes) + eagerOverhead
	m.bytes = m.bytes[:size]
	return m
}

// put keeps a message. A full list first drops the other classes, since it would otherwise never serve a program that has
// moved on to another size.
func (l *freeList) put(m *message) {
	class, cost := bits.TrailingZeros(uint(cap(m.bytes))), cap(m.bytes)+eagerOverhead
	if cost > maxFreeBytes {
		return
	}
	if l.bytes+cost > maxFreeBytes {
		kept := l.classes[class]
		*l = freeList{bytes: len(kept) * cost}
		l.classes[class] = kept
	}
	if l.bytes+cost <= maxFreeBytes {
		l.classes[class] = append(l.classes[class], m)
		l.bytes += cost
	}
}
