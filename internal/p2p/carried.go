package p2p

// A short message that finds no credit travels with its RTS, which the receiver has to keep anyway. Its send
// still lasts until it has been matched, so a sender that waits is held back as by any rendezvous. But its
// receive needs no round trip, so a long backlog costs about as much for each message as a short one.
const (
	maxCarried = 1 << 10
	// carriedLimit bounds the bytes of such messages that a rank has outstanding to one peer.
	carriedLimit = 64 << 20
	// maxControls is the most control frames that are written together.
	maxControls = 64
)

// carry has the RTS of a send carry its message, and reports whether it could.
func (p *peer) carry(r *Request) bool {
	if r.flags != 0 || r.lends || r.Size == 0 || r.Size > maxCarried || p.carried+r.Size > carriedLimit {
		return false
	}
	r.flags = carries
	p.carried += r.Size
	return true
}

// flushAnswer sends the answer of a receive that has matched an unexpected message. While more sends of the
// peer are waiting and no receive needs it, the answer may be left to be written with the next ones. The
// last of them ends only when all are written.
func (e *Endpoint) flushAnswer(p *peer) {
	if answers := p.controls.Len(); p.announced.Len() > 0 && p.receives.Len() == 0 && answers > 0 && answers < maxControls {
		e.endAnswering(p)
		e.activate(p)
		e.owe()
		return
	}
	e.flush(p)
}
