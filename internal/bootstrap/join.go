package bootstrap

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/gompirun/gompi/internal/netauth"
)

// Join connects to the launcher's hub as id.Rank, which has no open Client. It
// does not wait for the other ranks, but returns a *LeftError if one of them
// has already exited without joining. The context governs only this call.
func Join(ctx context.Context, id Identity) (*Client, error) { return Dialer{}.Join(ctx, id) }

// A Dialer holds the options for connecting to a hub.
type Dialer struct {
	Target     netauth.Target // if it has no addresses, the Identity's Addr is used
	HubInRank0 bool           // the hub runs in rank 0, and not in gompirun
	// Listen, if not nil, opens a port that the other ranks can reach, and returns its addresses.
	// The rank can then relay records to other ranks on the hub's behalf.
	Listen func() (net.Listener, []netip.AddrPort, error)
}

// Join connects to the hub as the function Join does, with the options in d. After a
// *netauth.UnreachableError it may be called again.
func (d Dialer) Join(ctx context.Context, id Identity) (*Client, error) {
	switch nowhere := id.Addr == "" && len(d.Target.Addrs) == 0; {
	case id.Size < 1 || id.Size > MaxSize:
		return nil, fmt.Errorf("join: a job has 1 to %d ranks, not %d", MaxSize, id.Size)
	case id.Rank < 0 || id.Rank >= id.Size:
		return nil, fmt.Errorf("join: rank %d is out of range for a job of %d", id.Rank, id.Size)
	case nowhere && id.Size > 1:
		return nil, fmt.Errorf("join: a job of %d ranks needs the launcher's address", id.Size)
	case nowhere:
		return &Client{size: 1}, nil
	}
	c, err := d.connect(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("rank %d joining the job: %w", id.Rank, err)
	}
	return c, nil
}

func (d Dialer) connect(ctx context.Context, id Identity) (_ *Client, err error) {
	if len(d.Target.Addrs) == 0 {
		if d.Target.Addrs, err = netauth.Resolve(ctx, id.Addr); err != nil {
			return nil, err
		}
	}
	conn, err := netauth.Dial(ctx, d.Target, id.Secret, netauth.Hello{From: int32(id.Rank), To: hubID, Purpose: purposeJoin})
	if err != nil {
		return nil, err
	}
	c := &Client{
		size:    id.Size,
		rank:    id.Rank,
		dialer:  d,
		secret:  id.Secret,
		conn:    conn,
		replies: make(chan message, 1),
		acks:    make(chan message, 1),
		ended:   make(chan struct{}),
	}
	go func() {
		c.endErr = c.receive()
		close(c.ended)
	}()
	welcome, err := c.request(ctx, numberMessage(kindJoin, id.Size), kindWelcome)
	if err != nil {
		c.Close()
		return nil, err
	}
	c.metricsWanted = len(welcome) > 0
	c.openRelay()
	return c, nil
}
