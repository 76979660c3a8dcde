package bootstrap

import "github.com/gompirun/gompi/internal/wire"

// handleRecord adds a rank's record, which is not nil, to the current round. If it is the last, all
// ranks are answered.
func (h *Hub) handleRecord(rank int, record []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.members[rank].startup
	switch {
	case h.members[rank].record != nil:
		return wire.ErrMalformed
	case s.missing != nil:
		h.send(rank, newMessage(kindMissing, s.missing).Encode())
		return nil
	case s.left != noRank:
		h.send(rank, h.failStartup(rank, s.left).Encode())
		return nil
	}
	h.members[rank].record = record
	s.arrived++
	if s.arrived < len(h.members) {
		return nil
	}
	records := make([][]byte, len(h.members))
	for r := range h.members {
		records[r], h.members[r].record = h.members[r].record, nil
	}
	s.arrived = 0
	s.latest = packRecords(records).Encode()
	for r := range h.members {
		if relay := h.members[parentOf(r)].relay; relay != nil {
			h.send(r, newMessage(kindFetch, relay).Encode())
		} else {
			h.send(r, s.latest)
		}
	}
	return nil
}

// markLeft records that a rank has left, and fails the current round of s and all later ones. Only the
// first rank to leave is ever reported, because the others may have left in consequence. The caller
// holds h.mu.
func (h *Hub) markLeft(s *startup, rank int) {
	if s.left != noRank || s.missing != nil || h.closed {
		return
	}
	s.left = rank
	for r := range h.members {
		if !h.members[r].waitsIn(s) {
			continue
		}
		h.members[r].record = nil
		if r != rank {
			h.send(r, h.failStartup(r, rank).Encode())
		}
	}
}

// failStartup records that rank cannot finish start-up because peer has left, and returns the
// message that tells it so. The caller holds h.mu.
func (h *Hub) failStartup(rank, peer int) message {
	h.report(Event{Kind: StartupFailed, Rank: rank, Peer: peer})
	return numberMessage(kindLeft, peer)
}

// send writes to a rank in the background, so that a stopped rank does not delay the others. It
// ignores errors, since a broken connection also ends the loop in handle. The caller holds h.mu.
func (h *Hub) send(rank int, encoded []byte) {
	c := h.members[rank].conn
	if !h.closed {
		h.running.Go(func() { _, _ = c.Write(encoded) })
	}
}
