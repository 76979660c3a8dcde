package bootstrap

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/gompirun/gompi/internal/netauth"
)

// Hub is the start-up server of one job, whose ranks may leave and join again. It holds one descriptor per connected rank, and one to
// listen on.
type Hub struct {
	listener net.Listener
	secret   netauth.Secret
	events   chan Event
	inRank0  bool          // the hub runs in rank 0, and ranks disconnect after start-up
	emptied  chan struct{} // signalled when the last connection ends
	running  sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	conns   map[net.Conn]struct{}
	members []member
	welcome []byte // the body of a kindWelcome
	full    bool   // a hub in rank 0 has stopped listening
	exited  int    // the first rank to exit, or noRank

	serveTrace func(net.Conn) // or nil
}

const noRank = -1

// A member is the hub's state for one rank.
type member struct {
	startup      *startup // that of its latest join, or nil
	next         *startup // that of its next one
	conn         net.Conn // set once the rank has joined
	record       []byte   // not nil while the rank waits in a round
	relay        []byte   // the encoded Contact of its relay, if it has one
	exited       bool
	disconnected bool
	queries      [topics]*query
	reported     [eventKinds]bool
}

// NewHub starts a hub for a job of the given size, with a fresh secret. It
// listens on loopback only.
func NewHub(size int) (*Hub, error) {
	if size < 1 || size > MaxSize {
		return nil, fmt.Errorf("a job has 1 to %d ranks, not %d", MaxSize, size)
	}
	l, err := netauth.Listen()
	if err != nil {
		return nil, err
	}
	return newHub(l, size, netauth.NewSecret(), false), nil
}

// NewRank0Hub starts a hub in rank 0 of a job that gompirun did not start. The hub owns l, and
// closes it once all ranks have joined.
func NewRank0Hub(l net.Listener, id Identity) *Hub { return newHub(l, id.Size, id.Secret, true) }

func newHub(l net.Listener, size int, secret netauth.Secret, inRank bool) *Hub {
	h := &Hub{
		listener: l,
		secret:   secret,
		inRank0:  inRank,
		emptied:  make(chan struct{}, 1),
		events:   make(chan Event, size*int(eventKinds)),
		conns:    make(map[net.Conn]struct{}),
		members:  make([]member, size),
		exited:   noRank,
	}
	first := newStartup(noRank)
	for rank := range h.members {
		h.members[rank].next = first
	}
	h.running.Go(func() { netauth.Serve(l, h.secret, hubID, h.handle) })
	return h
}

// Identity returns what the given rank needs to join.
func (h *Hub) Identity(rank int) Identity {
	return Identity{Rank: rank, Size: len(h.members), Addr: h.listener.Addr().String(), Secret: h.secret}
}

// Exited tells the hub that a rank's process has ended, and reports whether the rank had ever joined.
// Every start-up that it has not joined fails for all other ranks, including those that join later. For the
// one that it has, the hub acts when the rank's connection ends.
func (h *Hub) Exited(rank int) (joined bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := &h.members[rank]
	m.exited = true
	if h.exited == noRank {
		h.exited = rank
	}
	for s := m.next; s != nil; s = s.next {
		if s.neverJoined == noRank {
			s.neverJoined = rank
		}
		h.markLeft(s, rank)
	}
	return m.conn != nil
}

// Drain waits until all ranks have disconnected, and so have read their answers, or until ctx ends.
func (h *Hub) Drain(ctx context.Context) {
	for {
		h.mu.Lock()
		connected := len(h.conns)
		h.mu.Unlock()
		if connected == 0 {
			return
		}
		select {
		case <-h.emptied:
		case <-ctx.Done():
			return
		}
	}
}

// Close disconnects all ranks and waits for the hub's goroutines. It may be called again.
func (h *Hub) Close() error {
	h.mu.Lock()
	var err error
	if !h.closed {
		h.closed = true
		if !h.full {
			err = h.listener.Close()
		}
		for c := range h.conns {
			c.Close()
		}
	}
	h.mu.Unlock()
	h.running.Wait()
	return err
}
