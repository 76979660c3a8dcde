package bootstrap

import "net"

// A startup is the hub's state for one Init of all ranks: the nth join of every rank belongs to the nth startup. A rank may
// be in a later one than others, since it closes and joins again without waiting for them. The hub's lock guards it.
type startup struct {
	next        *startup // nil until a rank has come to this one
	latest      []byte   // the encoded kindRecords of the last complete round
	joined      int
	warned      bool   // a rank has been told which ranks are missing
	missing     []byte // the missing set when a rank timed out, unless one had left before
	arrived     int    // ranks waiting in the current round
	left        int    // the first rank to exit or disconnect, or noRank
	neverJoined int    // the first rank to exit without having joined, or noRank
}

// newStartup returns a startup that fails unless exited is noRank.
func newStartup(exited int) *startup { return &startup{left: exited, neverJoined: exited} }

// enter takes a rank to its next startup, and returns the answer to its request to join. The caller holds h.mu.
func (h *Hub) enter(c net.Conn, rank int) message {
	m := &h.members[rank]
	s := m.next
	if !h.inRank0 {
		if s.next == nil {
			s.next = newStartup(h.exited)
		}
		m.next = s.next
	}
	switch {
	case s.missing != nil:
		return newMessage(kindMissing, s.missing)
	case s.neverJoined != noRank:
		return h.failStartup(rank, s.neverJoined)
	}
	m.startup, m.conn, m.record, m.relay, m.disconnected = s, c, nil, nil, false
	s.joined++
	if h.inRank0 && s.joined == len(h.members) {
		// Any later connection belongs to the next job, whose hub may use the same address.
		h.full = true
		h.listener.Close()
	}
	return newMessage(kindWelcome, h.welcome)
}

func (m *member) connected() bool { return m.conn != nil && !m.disconnected }

// waitsIn reports whether the member waits for the end of a round of s.
func (m *member) waitsIn(s *startup) bool { return m.startup == s && m.record != nil }
