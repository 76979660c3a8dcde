package tcp

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// Either of two ranks may dial their link. The rank that is dialled answers with one of these
// bytes, and data may follow only after that. If both dial at once, the connection that the lower
// rank has dialled is kept.
const (
	refused byte = iota
	accepted
)

const (
	redialWait = 2 * time.Millisecond
	maxRetries = 2
)

// state is how far the link to one peer has got.
type state uint8

const (
	unconnected state = iota
	dialling
	connected
)

// socketTransport makes the links from one rank to all others.
type socketTransport struct {
	link.Resources
	options  Options
	dialling *guard.Tasks

	mu     sync.Mutex
	states map[int]state // by peer
}

func (t *socketTransport) Reaches(peer int) bool { return peer != t.Rank }

// Links from peers arrive by Events, so there is nothing to list or to watch.
func (t *socketTransport) Incoming(peers []int) []int { return peers }
func (t *socketTransport) Watch()                     {}
func (t *socketTransport) Unwatch()                   {}

func (t *socketTransport) Close() error {
	t.dialling.Close()
	return nil
}

// advance sets a peer's state to next if it is at most limit, and reports whether it was.
func (t *socketTransport) advance(peer int, limit, next state) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.states[peer] > limit {
		return false
	}
	t.states[peer] = next
	return true
}

func (t *socketTransport) Connect(peer int) (link.Link, error) {
	if !t.dialling.Go(func() { t.dialUntilConnected(peer) }) {
		return nil, net.ErrClosed
	}
	return nil, nil
}

func (t *socketTransport) dialUntilConnected(peer int) {
	for retries := maxRetries; t.advance(peer, dialling, dialling); time.Sleep(redialWait) {
		kept, err := t.dial(t.dialling.Context(), peer)
		switch {
		case kept:
			return
		case err == nil:
			// The peer has refused, because its own connection is on the way. Dialling again
			// shows whether it dies before that arrives.
		case retries > 0 && !netauth.PeerIsGone(err) && !errors.Is(err, netauth.ErrTimeout):
			retries-- // a peer drops a handshake during which this rank was stopped
		default:
			if t.advance(peer, dialling, connected) {
				t.Events.ConnectFailed(peer, err)
			}
			return
		}
	}
}

// dial makes one attempt, and reports whether the peer has kept the connection as their link.
func (t *socketTransport) dial(ctx context.Context, peer int) (kept bool, err error) {
	c, err := t.Network.Dial(ctx, peer)
	if err != nil {
		return false, err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, func() { c.Close() })()
	var answer [1]byte
	if _, err := io.ReadFull(c, answer[:]); err != nil || answer[0] != accepted {
		return false, err
	}
	t.advance(peer, dialling, connected)
	t.handOver(peer, c)
	return true, nil
}

// accept answers a connection that a peer has dialled.
func (t *socketTransport) accept(peer int, c net.Conn) {
	limit := dialling
	if peer > t.Rank {
		limit = unconnected
	}
	if !t.advance(peer, limit, connected) {
		_, _ = c.Write([]byte{refused}) // a peer that is gone needs no answer
		return
	}
	if _, err := c.Write([]byte{accepted}); err != nil {
		t.Events.ConnectFailed(peer, err)
		return
	}
	t.handOver(peer, c)
}

// handOver makes c the link to a peer. Both ranks have chosen it, so no other will follow.
func (t *socketTransport) handOver(peer int, c net.Conn) {
	l, err := newSocketLink(c, t.options, t.Poller)
	if err != nil {
		t.Events.ConnectFailed(peer, err)
		return
	}
	t.Events.Connected(peer, l)
}
