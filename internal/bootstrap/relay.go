package bootstrap

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/wire"
)

// A hub that sent every rank all records would have traffic that grows as the square of the
// job. So that no rank bears that, ranks form a tree, and each fetches the records from its
// parent. A rank whose parent fails it in any way turns to the hub.
const (
	fanOut = 16
	// fetchWait bounds the wait for a parent, and lingerWait that for its children.
	fetchWait    = 10 * time.Second
	childrenWait = 2 * time.Second
)

// parentOf is 0 for the ranks that the hub serves itself.
func parentOf(rank int) int { return max(rank-1, 0) / fanOut }

func childrenOf(rank, size int) int { return min(max(size-1-rank*fanOut, 0), fanOut) }

// handleRelayMessage acts on a kindRelay or a kindResend.
func (h *Hub) handleRelayMessage(rank int, m message) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case m.Kind == kindRelay && rank > 0:
		h.members[rank].relay = m.Body
	case m.Kind == kindResend && h.latest != nil:
		h.members[parentOf(rank)].relay = nil
		h.send(rank, h.latest)
	default:
		return wire.ErrMalformed
	}
	return nil
}

// relay hands a rank's children the latest round, which is the only one that they can lack.
type relay struct {
	listener net.Listener
	ctx      context.Context // ends with the relay
	cancel   context.CancelFunc
	serving  sync.WaitGroup

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when one of the following has changed
	round   int
	encoded []byte
	served  int
}

// relaySecret keeps apart the relays of jobs that share a secret.
func (c *Client) relaySecret(v Contact) netauth.Secret {
	return c.secret.Derive("the relay " + v.Secret.Reveal())
}

// openRelay starts a relay if the rank has children. Without one the hub serves them.
func (c *Client) openRelay() {
	if c.dialer.Listen == nil || c.rank == 0 || childrenOf(c.rank, c.size) == 0 {
		return
	}
	l, addrs, err := c.dialer.Listen()
	if err != nil {
		return
	}
	v := Contact{netauth.NewSecret(), addrs}
	r := &relay{listener: l, changed: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.serving.Go(func() { netauth.Serve(l, c.relaySecret(v), int32(c.rank), r.serve) })
	c.relay = r
	_, _ = c.conn.Write(newMessage(kindRelay, []byte(v.Encode())).Encode()) // the first round reports a lost hub
}

func (r *relay) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
}

// waitUntil waits for a condition on the guarded fields, and reports false if ctx ends first.
func (r *relay) waitUntil(ctx context.Context, condition func() bool) bool {
	for {
		r.mu.Lock()
		holds, changed := condition(), r.changed
		r.mu.Unlock()
		if holds {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (r *relay) publish(round int, records []byte) {
	if r != nil {
		r.update(func() { r.round, r.encoded, r.served = round, newMessage(kindRecords, records).Encode(), 0 })
	}
}

func fromChild(k kind) (lo, hi int, ok bool) { return numberSize, numberSize, k == kindRound }

func (r *relay) serve(c net.Conn, _ netauth.Hello) {
	defer c.Close()
	defer context.AfterFunc(r.ctx, func() { c.Close() })()
	m, err := wire.Read(c, fromChild)
	if err != nil {
		return
	}
	var encoded []byte
	published := r.waitUntil(r.ctx, func() bool {
		encoded = r.encoded
		return r.round == numberIn(m)
	})
	if !published {
		return
	}
	_, _ = c.Write(encoded) // a child that gets nothing turns to the hub
	r.update(func() {
		if r.round == numberIn(m) {
			r.served++
		}
	})
}

func (r *relay) close() {
	if r != nil {
		r.cancel()
		r.listener.Close()
		r.serving.Wait()
	}
}

// Linger gives the ranks that fetch from this one time to get the last round.
func (c *Client) Linger(ctx context.Context) {
	if r := c.relay; r != nil {
		ctx, cancel := context.WithTimeout(ctx, childrenWait)
		defer cancel()
		r.waitUntil(ctx, func() bool { return r.served >= childrenOf(c.rank, c.size) })
	}
}

// fetch gets the records of the current round, which is complete.
func (c *Client) fetch(ctx context.Context, invitation string) ([]byte, error) {
	if m, err := c.fetchFromParent(ctx, invitation); err == nil && m.Kind == kindRecords {
		return m.Body, nil
	}
	return c.request(ctx, message{Kind: kindResend}, kindRecords)
}

func (c *Client) fetchFromParent(ctx context.Context, invitation string) (message, error) {
	v, err := ParseContact(invitation)
	if err != nil {
		return message{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	hello := netauth.Hello{From: int32(c.rank), To: int32(parentOf(c.rank)), Purpose: purposeFetch}
	conn, err := netauth.Dial(ctx, netauth.Route{Addrs: v.Addrs, TLS: c.dialer.Route.TLS}, c.relaySecret(v), hello)
	if err != nil {
		return message{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write(numberMessage(kindRound, c.round).Encode()); err != nil {
		return message{}, err
	}
	return wire.Read(conn, fromHub(c.size))
}
