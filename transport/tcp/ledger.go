package tcp

// pruneAt is the number of spans beyond which those that are delivered are dropped without anybody asking.
const pruneAt = 1024

// ledger says on which sockets the bytes of a stream were written, in order. A byte is of use to the peer only
// if all earlier ones arrive too, whichever socket they are on.
type ledger struct {
	spans []span
	bytes int64 // of all spans
}

// span is a run of the stream's bytes on one socket. There may be headers among them.
type span struct {
	socket *socket
	bytes  int64
	end    int64 // what had been written to the socket after them
}

// add notes that a socket has just taken some bytes of the stream, or only a header.
func (g *ledger) add(s *socket, bytes int64) {
	g.bytes += bytes
	if n := len(g.spans); n > 0 && g.spans[n-1].socket == s {
		g.spans[n-1] = span{s, g.spans[n-1].bytes + bytes, s.written}
		return
	}
	g.spans = append(g.spans, span{s, bytes, s.written})
	if len(g.spans) > pruneAt {
		g.undelivered()
	}
}

// undelivered drops the spans that are delivered, and reports whether any is left. It returns the length of the
// stream from the first byte that may not be delivered.
func (g *ledger) undelivered() (bytes int64, left bool) {
	done := 0
	for _, s := range g.spans {
		if missing := s.socket.undeliveredBefore(s.end); missing > 0 {
			bytes, left = g.bytes-max(s.bytes-missing, 0), true
			break
		}
		g.bytes -= s.bytes
		done++
	}
	if done > 0 {
		g.spans = append(g.spans[:0], g.spans[done:]...)
	}
	return bytes, left
}
