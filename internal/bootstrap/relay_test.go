package bootstrap

import (
	"bytes"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gompirun/gompi/internal/netauth"
)

// meter counts what is written to the connections that a listener accepts.
type meter struct {
	net.Listener
	sent *atomic.Int64
}

type meteredConn struct {
	net.Conn
	sent *atomic.Int64
}

func (m meter) Accept() (net.Conn, error) {
	c, err := m.Listener.Accept()
	return meteredConn{c, m.sent}, err
}

func (c meteredConn) Write(b []byte) (int, error) {
	c.sent.Add(int64(len(b)))
	return c.Conn.Write(b)
}

func listenMetered(sent *atomic.Int64) (net.Listener, []netip.AddrPort, error) {
	l, err := netauth.Binding{}.ListenLoopback()
	if err != nil {
		return nil, nil, err
	}
	return meter{l, sent}, []netip.AddrPort{l.Local}, nil
}

const relayRounds, relayRecord = 2, 200

// relayedJob runs some rounds at a hub in rank 0, and returns the most that any rank sent.
func relayedJob(t *testing.T, size int, joined func(rank int, c *Client)) (most int) {
	sent := make([]atomic.Int64, size)
	l, addrs, err := listenMetered(&sent[0])
	if err != nil {
		t.Fatal(err)
	}
	secret := netauth.NewSecret()
	defer NewRank0Hub(l, Identity{Size: size, Secret: secret}).Close()
	record := func(rank, round int) []byte { return bytes.Repeat([]byte{byte(rank), byte(round)}, relayRecord/2) }
	var ranks sync.WaitGroup
	for rank := range size {
		dialer := Dialer{netauth.Target{Addrs: addrs}, true, func() (net.Listener, []netip.AddrPort, error) { return listenMetered(&sent[rank]) }}
		c, err := dialer.Join(t.Context(), Identity{Rank: rank, Size: size, Secret: secret})
		if err != nil {
			t.Fatal(err)
		}
		joined(rank, c)
		ranks.Go(func() {
			defer c.Close()
			for round := range relayRounds {
				all, err := c.Allgather(t.Context(), record(rank, round))
				for r := range size {
					if err != nil || !bytes.Equal(all[r], record(r, round)) {
						t.Errorf("rank %d, round %d: wrong record of rank %d, or %v", rank, round, r, err)
						return
					}
				}
			}
			if c.relay != nil && c.relay.ctx.Err() == nil {
				c.WaitForChildren(t.Context())
			}
		})
	}
	ranks.Wait()
	for rank := range sent {
		most = max(most, int(sent[rank].Load()))
	}
	return most
}

func TestNoRanksTrafficGrowsFasterThanTheJob(t *testing.T) {
	for _, size := range []int{fanOut + 2, 280} {
		// Beside the copies for its children, the hub has a few short messages for each rank.
		limit := relayRounds * size * relayRecord * (fanOut + 3)
		if most := relayedJob(t, size, func(int, *Client) {}); most > limit {
			t.Errorf("one of %d ranks sent %d bytes, want at most %d", size, most, limit)
		}
	}
}

func TestChildrenOfAFailedRelayTurnToTheHub(t *testing.T) {
	relayedJob(t, 3*fanOut, func(rank int, c *Client) {
		if rank == 1 {
			c.relay.close()
		}
	})
}
