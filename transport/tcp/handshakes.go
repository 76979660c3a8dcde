package tcp

import (
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/p2p/link"
)

// handshakes holds the connections whose goroutines may yet hand them over. The peer may have written messages on
// one, seen it reset, and dialled the next generation. Those messages are read only if the earlier link is
// handed over first.
type handshakes struct {
	mu      sync.Mutex
	maxWait time.Duration // an answer that takes longer is taken to be lost
	byPeer  map[int]map[chan struct{}]link.Generation
}

func newHandshakes() *handshakes {
	return &handshakes{maxWait: generationWait, byPeer: map[int]map[chan struct{}]link.Generation{}}
}

// begin adds a handshake, and returns the function that ends it.
func (h *handshakes) begin(peer int, g link.Generation) (end func()) {
	ended := make(chan struct{})
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byPeer[peer] == nil {
		h.byPeer[peer] = map[chan struct{}]link.Generation{}
	}
	h.byPeer[peer][ended] = g
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.byPeer[peer], ended)
		if len(h.byPeer[peer]) == 0 {
			delete(h.byPeer, peer)
		}
		close(ended)
	}
}

// awaitEarlier returns when the handshakes with a peer for the generations before g have ended, or after maxWait.
// Those wait only for still earlier ones, on either rank, so the waits form no cycle.
func (h *handshakes) awaitEarlier(peer int, g link.Generation) {
	var earlier []chan struct{}
	h.mu.Lock()
	for ended, generation := range h.byPeer[peer] {
		if generation < g {
			earlier = append(earlier, ended)
		}
	}
	expired := time.After(h.maxWait)
	h.mu.Unlock()
	for _, ended := range earlier {
		select {
		case <-ended:
		case <-expired:
			return
		}
	}
}
