package tcp

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// Either of two ranks may dial their link, and first sends its generation in four bytes. The rank that is
// dialled answers with one of these bytes, and data may follow only after that. If both dial the same
// generation at once, the connection that the lower rank has dialled is kept.
const (
	refused byte = iota // the lower rank is dialling the same generation
	accepted
	outdated // that generation has had its connection, has failed, or has been replaced
)

const (
	redialWait = 2 * time.Millisecond
	// Network.Dial tries again only if the handshake is dropped. maxRetries is for a connection that ends
	// after that, because the peer has exited, which the next attempt shows, or has stopped waiting.
	maxRetries = 2
	// generationWait keeps a stopped peer from holding up a rank that closes, and waits for its handlers.
	generationWait = 2 * time.Second
)

// state is how far the link to one peer has got.
type state uint8

const (
	unconnected state = iota
	dialling
	connected
	failed
)

// progress is the state of the latest generation that either rank has asked for.
type progress struct {
	generation link.Generation
	state      state
}

// socketTransport makes the links from one rank to all others.
type socketTransport struct {
	link.Resources
	options    Options
	dialling   *guard.Tasks
	handshakes *handshakes

	striping atomic.Int32 // the links that have or want stripes to send on

	mu     sync.Mutex
	states map[int]progress  // by peer
	links  map[linkID]*joins // of the links that are open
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

// advance sets the state of a generation to next, and reports whether it could. It cannot if that state is
// past limit, or if there is a later generation.
func (t *socketTransport) advance(peer int, g link.Generation, limit, next state) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.states[peer]; p.generation > g || p.generation == g && p.state > limit {
		return false
	}
	t.states[peer] = progress{g, next}
	return true
}

// continueDialling moves a dial from one generation to another, which may be the same. It reports false if
// the peer's own dial, or a later Connect, has made it unnecessary.
func (t *socketTransport) continueDialling(peer int, from, to link.Generation) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.states[peer] != (progress{from, dialling}) {
		return false
	}
	t.states[peer] = progress{to, dialling}
	return true
}

func (t *socketTransport) Connect(peer int, g link.Generation) (link.Link, error) {
	if !t.advance(peer, g, unconnected, dialling) {
		return nil, nil // Events gets, or has got, the outcome of this generation or a later one
	}
	if !t.dialling.Go(func() { t.dialUntilConnected(peer, g) }) {
		return nil, net.ErrClosed
	}
	return nil, nil
}

// dialUntilConnected runs once for each generation whose state is dialling.
func (t *socketTransport) dialUntilConnected(peer int, g link.Generation) {
	ctx := t.dialling.Context()
	for next, retries := g, maxRetries; t.continueDialling(peer, g, next); {
		g = next
		answer, err := t.dial(ctx, peer, g)
		switch {
		case answer == accepted:
			return
		case answer == outdated:
			next++
		case err == nil:
			// The peer has refused, because its own connection is on the way. Dialling again
			// shows whether it dies before that arrives.
			time.Sleep(redialWait)
		case retries > 0 && ctx.Err() == nil && !netauth.PeerIsGone(err) && !errors.Is(err, netauth.ErrTimeout):
			retries--
			time.Sleep(redialWait)
		default:
			if t.advance(peer, g, dialling, failed) {
				t.Events.ConnectFailed(peer, g, err)
			}
			return
		}
	}
}

// dial makes one attempt, and returns the peer's answer. After an error that is refused.
func (t *socketTransport) dial(ctx context.Context, peer int, g link.Generation) (byte, error) {
	c, err := t.Network.Dial(ctx, peer)
	if err != nil {
		return refused, err
	}
	defer c.Close()
	defer guard.CloseWhenDone(ctx, c)()
	defer t.handshakes.begin(peer, g)()
	if err := binary.Write(c, binary.BigEndian, g); err != nil {
		return refused, err
	}
	var answer [1]byte
	if _, err := io.ReadFull(c, answer[:]); err != nil {
		return refused, err
	}
	if answer[0] == accepted {
		t.advance(peer, g, dialling, connected)
		t.handOver(peer, g, c)
	}
	return answer[0], nil
}

// accept answers a connection that a peer has dialled.
func (t *socketTransport) accept(peer int, c net.Conn) {
	g, err := readGeneration(c)
	if err != nil {
		return // the peer dials again if it can
	}
	if g == stripeMark {
		t.acceptStripe(peer, c)
		return
	}
	defer t.handshakes.begin(peer, g)()
	t.handshakes.awaitEarlier(peer, g)
	answer := t.answer(peer, g)
	_, err = c.Write([]byte{answer})
	switch {
	case answer != accepted: // a peer that is gone needs no answer
	case err != nil:
		t.fail(peer, g, err)
	default:
		t.handOver(peer, g, c)
	}
}

func readGeneration(c net.Conn) (g link.Generation, err error) {
	if err := c.SetReadDeadline(time.Now().Add(generationWait)); err != nil {
		return 0, err
	}
	if err := binary.Read(c, binary.BigEndian, &g); err != nil {
		return 0, err
	}
	return g, c.SetReadDeadline(time.Time{})
}

// answer decides whether a connection that a peer has dialled becomes their link.
//
// A generation that is connected is outdated. If the peer has accepted this rank's dial, it ignores the
// answer. Otherwise it has lost the connection that this rank accepted, and needs the next generation.
func (t *socketTransport) answer(peer int, g link.Generation) byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch p := t.states[peer]; {
	case p.generation > g || p.generation == g && p.state > dialling:
		return outdated
	case p.generation == g && p.state == dialling && peer > t.Rank:
		return refused
	}
	t.states[peer] = progress{g, connected}
	return accepted
}

// handOver makes c the link to a peer. Both ranks have chosen it, so no other of its generation follows.
func (t *socketTransport) handOver(peer int, g link.Generation, c net.Conn) {
	s, err := newSocket(c, t.options, t.Poller)
	if err != nil {
		t.fail(peer, g, err)
		return
	}
	t.Events.Connected(peer, g, t.newLink(linkID{peer, g}, s))
}

// fail gives up the connection that both ranks had chosen.
func (t *socketTransport) fail(peer int, g link.Generation, err error) {
	t.advance(peer, g, connected, failed)
	t.Events.ConnectFailed(peer, g, err)
}
