package bootstrap

import (
	"bufio"
	"fmt"
	"net"
	"sync"

	"github.com/gompirun/gompi/internal/auth"
)

// Hub is the meeting point of one job. It holds one descriptor per connected
// rank, and one to listen on.
type Hub struct {
	listener net.Listener
	secret   auth.Secret
	events   chan Event
	running  sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	conns   map[net.Conn]struct{}
	members []member
	arrived int // ranks waiting in the current round
	left    int // the first rank to exit or hang up, or nobody
	absent  int // the first rank to exit without having joined, or nobody
}

const nobody = -1

type member struct {
	conn     net.Conn // set once the rank has joined
	record   []byte   // not nil while the rank waits in a round
	exited   bool
	reported [eventKinds]bool
}

// NewHub starts a hub for a job of the given size, with a fresh secret. It
// listens on loopback only.
func NewHub(size int) (*Hub, error) {
	if size < 1 || size > MaxSize {
		return nil, fmt.Errorf("a job has 1 to %d ranks, not %d", MaxSize, size)
	}
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		var err6 error
		if l, err6 = net.Listen("tcp6", "[::1]:0"); err6 != nil {
			return nil, fmt.Errorf("listening for ranks: %w", err)
		}
	}
	h := &Hub{
		listener: l,
		secret:   auth.NewSecret(),
		events:   make(chan Event, size*int(eventKinds)),
		conns:    make(map[net.Conn]struct{}),
		members:  make([]member, size),
		left:     nobody,
		absent:   nobody,
	}
	h.running.Go(func() { auth.Serve(l, h.secret, hubID, h.handle) })
	return h, nil
}

// Identity returns what the given rank needs to join.
func (h *Hub) Identity(rank int) Identity {
	return Identity{Rank: rank, Size: len(h.members), Addr: h.listener.Addr().String(), Secret: h.secret}
}

// Exited tells the hub that a rank's process has ended, and reports whether
// the rank had joined. If it had not, start-up fails for all others, now or
// when they come. If it had, the end of its connection tells the hub as much.
func (h *Hub) Exited(rank int) (joined bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.members[rank].exited = true
	if h.members[rank].conn != nil {
		return true
	}
	if h.absent == nobody {
		h.absent = rank
	}
	h.depart(rank)
	return false
}

// Close hangs up on all ranks and waits for the hub's goroutines. It may be
// called again.
func (h *Hub) Close() error {
	h.mu.Lock()
	var err error
	if !h.closed {
		h.closed = true
		err = h.listener.Close()
		for c := range h.conns {
			c.Close()
		}
	}
	h.mu.Unlock()
	h.running.Wait()
	return err
}

// handle serves one proven connection until it ends.
func (h *Hub) handle(c net.Conn, hello auth.Hello) {
	if !h.track(c) {
		c.Close()
		return
	}
	defer h.untrack(c)

	r, rank := bufio.NewReaderSize(c, 512), int(hello.From)
	m, err := readMessage(r, fromRank)
	if err != nil || m.kind != kindJoin || hello.Purpose != purposeJoin {
		return
	}
	answer := h.admit(c, rank, m.number())
	_, err = c.Write(answer.encode())
	if answer.kind != kindWelcome {
		return
	}
	for err == nil {
		if m, err = readMessage(r, fromRank); err == nil {
			err = h.obey(c, rank, m)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.depart(rank)
}

func (h *Hub) track(c net.Conn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.closed {
		h.conns[c] = struct{}{}
		h.running.Add(1)
	}
	return !h.closed
}

func (h *Hub) untrack(c net.Conn) {
	c.Close()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.conns, c)
	h.running.Done()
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
	case h.members[rank].conn != nil:
		refusal = fmt.Sprintf("rank %d has joined already: each rank calls Init once, in one process", rank)
	case h.members[rank].exited:
		refusal = fmt.Sprintf("the process started as rank %d has exited", rank)
	case h.absent != nobody:
		return h.strand(rank, h.absent)
	default:
		h.members[rank].conn = c
		return message{kind: kindWelcome}
	}
	return message{kindRefusal, []byte(refusal)}
}

// obey acts on a message from a rank that has joined.
func (h *Hub) obey(c net.Conn, rank int, m message) error {
	var e Event
	switch {
	case m.kind == kindRecord:
		return h.contribute(rank, m.body)
	case m.kind == kindAbort:
		e = Event{Kind: Aborted, Rank: rank, Code: m.number()}
	case m.kind == kindBlame && m.number() >= 0 && m.number() < len(h.members):
		e = Event{Kind: Blamed, Rank: rank, Culprit: m.number()}
	default:
		return errProtocol
	}
	h.mu.Lock()
	h.report(e)
	h.mu.Unlock()
	_, err := c.Write(message{kind: kindTaken}.encode())
	return err
}
