package bootstrap

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/sys/guard"
	"github.com/gompirun/gompi/internal/wire"
)

// If the hub sent all records to every rank, its traffic would grow with the square of the job's
// size. So when the hub runs in rank 0, the ranks form a tree, and each fetches the records from a
// relay in its parent. A rank that cannot fetch them, for any reason, asks the hub to send them.
const (
	fanOut = 16
	// fetchWait bounds a rank's wait for its parent, and childrenWait a parent's wait for its
	// children.
	fetchWait    = 10 * time.Second
	childrenWait = 2 * time.Second
)

// parentOf returns a rank's parent in the tree. The hub itself serves the children of rank 0.
func parentOf(rank int) int { return max(rank-1, 0) / fanOut }

func childrenOf(rank, size int) int { return min(max(size-1-rank*fanOut, 0), fanOut) }

// handleRelayMessage acts on a kindRelay or a kindResend.
func (h *Hub) handleRelayMessage(rank int, m message) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case m.Kind == kindRelay && rank > 0:
		h.members[rank].relay = m.Body
	case m.Kind == kindResend && h.members[rank].startup.latest != nil:
		h.members[parentOf(rank)].relay = nil
		h.send(rank, h.members[rank].startup.latest)
	default:
		return wire.ErrMalformed
	}
	return nil
}

// A relay serves the records of the latest round to a rank's children. They cannot need an earlier
// round, since the latest could not have completed without them.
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

// relaySecret derives the secret of one relay, so that the relays of two jobs differ even if the
// jobs share a secret.
func (c *Client) relaySecret(contact Contact) netauth.Secret {
	return c.secret.Derive("the relay " + contact.Secret.Reveal())
}

// openRelay starts a relay if the rank has children. If that fails, the hub serves the children.
func (c *Client) openRelay() {
	if c.dialer.Listen == nil || c.rank == 0 || childrenOf(c.rank, c.size) == 0 {
		return
	}
	l, addrs, err := c.dialer.Listen()
	if err != nil {
		return
	}
	contact := Contact{netauth.NewSecret(), addrs}
	r := &relay{listener: l, changed: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.serving.Go(func() { netauth.Serve(l, c.relaySecret(contact), int32(c.rank), r.serve) })
	c.relay = r
	_, _ = c.conn.Write(newMessage(kindRelay, []byte(contact.Encode())).Encode()) // the first round reports a lost hub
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
	defer guard.CloseWhenDone(r.ctx, c)()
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
	_, _ = c.Write(encoded) // a child that gets nothing asks the hub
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

// WaitForChildren waits, for childrenWait at most, until this rank's children have fetched the last round.
func (c *Client) WaitForChildren(ctx context.Context) {
	if r := c.relay; r != nil {
		ctx, cancel := context.WithTimeout(ctx, childrenWait)
		defer cancel()
		r.waitUntil(ctx, func() bool { return r.served >= childrenOf(c.rank, c.size) })
	}
}

// fetch gets the records of the current round, which is complete, from the parent or else from the
// hub.
func (c *Client) fetch(ctx context.Context, encodedContact string) ([]byte, error) {
	if m, err := c.fetchFromParent(ctx, encodedContact); err == nil && m.Kind == kindRecords {
		return m.Body, nil
	}
	return c.request(ctx, message{Kind: kindResend}, kindRecords)
}

func (c *Client) fetchFromParent(ctx context.Context, encodedContact string) (message, error) {
	contact, err := ParseContact(encodedContact)
	if err != nil {
		return message{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	hello := netauth.Hello{From: int32(c.rank), To: int32(parentOf(c.rank)), Purpose: purposeFetch}
	conn, err := netauth.Dial(ctx, netauth.Target{Addrs: contact.Addrs, TLS: c.dialer.Target.TLS}, c.relaySecret(contact), hello)
	if err != nil {
		return message{}, err
	}
	defer conn.Close()
	defer guard.CloseWhenDone(ctx, conn)()
	if _, err := conn.Write(numberMessage(kindRound, c.round).Encode()); err != nil {
		return message{}, err
	}
	return wire.Read(conn, fromHub(c.size))
}
