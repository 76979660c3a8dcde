package bootstrap

import (
	"bufio"
	"fmt"
	"net"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/wire"
)

// handle serves one authenticated connection until it ends.
func (h *Hub) handle(c net.Conn, hello netauth.Hello) {
	if !h.track(c) {
		c.Close()
		return
	}
	defer h.untrack(c)
	if hello.Purpose == purposeTrace {
		h.handleTrace(c)
		return
	}

	r, rank := bufio.NewReaderSize(c, 512), int(hello.From)
	m, err := wire.Read(r, fromRank)
	if err != nil || m.Kind != kindJoin || hello.Purpose != purposeJoin {
		return
	}
	h.awaitEarlierConnection(rank)
	answer := h.admit(c, rank, numberIn(m))
	_, err = c.Write(answer.Encode())
	if answer.Kind != kindWelcome {
		return
	}
	for err == nil {
		if m, err = wire.Read(r, fromRank); err == nil {
			err = h.handleMessage(c, rank, m)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.members[rank].disconnect()
	h.markLeft(h.members[rank].startup, rank)
}

// track registers a connection for Close to end. It reports false if the hub is already closed.
func (h *Hub) track(c net.Conn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.closed {
		h.conns[c] = struct{}{}
	}
	return !h.closed
}

func (h *Hub) untrack(c net.Conn) {
	c.Close()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.conns, c)
	if len(h.conns) == 0 {
		trySend(h.emptied, struct{}{})
	}
}

// awaitEarlierConnection returns once a rank's connection, if it has one, has ended or has shown that it is in use. The
// request of a rank that joins again may arrive before the end of the connection that it has closed.
func (h *Hub) awaitEarlierConnection(rank int) {
	var q *query
	h.mu.Lock()
	if rank >= 0 && rank < len(h.members) && h.members[rank].connected() {
		q = h.ask(rank, Status)
	}
	h.mu.Unlock()
	if q != nil {
		<-q.done // Close ends the connection
	}
}

// admit decides on a request to join, and returns the answer.
func (h *Hub) admit(c net.Conn, rank, size int) message {
	h.mu.Lock()
	defer h.mu.Unlock()
	var refusal string
	switch {
	case rank < 0 || rank >= len(h.members):
		refusal = fmt.Sprintf("rank %d is out of range for a job of %d", rank, len(h.members))
	case size != len(h.members):
		refusal = fmt.Sprintf("the job has %d ranks, not %d", len(h.members), size)
	case h.members[rank].connected() || h.inRank0 && h.members[rank].conn != nil:
		refusal = fmt.Sprintf("rank %d has joined already: each rank is one process, and calls Close before it calls Init again", rank)
	case h.members[rank].exited:
		refusal = fmt.Sprintf("the process started as rank %d has exited", rank)
	default:
		return h.enter(c, rank)
	}
	return newMessage(kindRefusal, []byte(refusal))
}

// handleMessage acts on a message from a rank that has joined.
func (h *Hub) handleMessage(c net.Conn, rank int, m message) error {
	switch m.Kind {
	case kindRecord:
		return h.handleRecord(rank, m.Body)
	case kindAnswer:
		return h.handleAnswer(rank, m.Body)
	case kindRelay, kindResend:
		return h.handleRelayMessage(rank, m)
	}
	answer, err := h.handleNotification(rank, m)
	if err == nil {
		_, err = c.Write(answer.Encode())
	}
	return err
}

// handleNotification acts on a message that the hub answers at once, and returns the answer.
func (h *Hub) handleNotification(rank int, m message) (message, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case m.Kind == kindAbort:
		h.report(Event{Kind: Aborted, Rank: rank, Code: numberIn(m)})
	case m.Kind == kindPeerLost && numberIn(m) >= 0 && numberIn(m) < len(h.members):
		h.report(Event{Kind: PeerLost, Rank: rank, Peer: numberIn(m)})
	case m.Kind == kindTimeout:
		h.failRound(rank)
	case m.Kind == kindWhoIsMissing:
		return newMessage(kindMissingSoFar, h.missingSetOnce(h.members[rank].startup)), nil
	default:
		return message{}, wire.ErrMalformed
	}
	return message{Kind: kindAck}, nil
}

// trySend sends v unless ch is full.
func trySend[T any](ch chan<- T, v T) bool {
	select {
	case ch <- v:
		return true
	default:
		return false
	}
}
