package job

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
)

// leastPatience is how long the addresses of another machine have, however short Heartbeat is.
const leastPatience = 5 * time.Second

// network is where other ranks reach this one, and how it reaches them.
type network struct {
	where    netauth.Binding
	listener net.Listener
	proven   sync.Map // Machine to the netip.Addr on which one of its ranks has answered
}

// listenLocally opens the only port of a job on one machine.
func (j *Job) listenLocally(mine *card) error {
	if j.Identity.Size == 1 {
		return nil
	}
	l, err := j.where.ListenLocal()
	if err == nil {
		j.listener, mine.Local = l, l.Local
	}
	return err
}

// listenBeyond trades that port for one that other machines can reach, if the cards show
// any, and has the ranks exchange their cards again.
func (j *Job) listenBeyond(ctx context.Context, mine card) error {
	if !slices.ContainsFunc(j.cards, func(c card) bool { return c.Machine != mine.Machine }) {
		return nil
	}
	if err := j.stopListening(); err != nil {
		return err
	}
	l, err := j.where.ListenBeyond()
	if err != nil {
		return err
	}
	j.listener, mine.Local, mine.Addrs = l, l.Local, slices.Concat(j.Decoys, l.Addrs)
	j.Logger.Info("listening for other hosts", "addresses", mine.Addrs, "tls", j.TLS)
	j.cards, err = exchange(ctx, j.hub, mine)
	return err
}

func (j *Job) startServing() {
	if l := j.listener; l != nil {
		j.running.Go(func() { netauth.Serve(l, j.Identity.Secret, int32(j.Identity.Rank), j.accept) })
	}
}

func (n *network) stopListening() error {
	l := n.listener
	if n.listener = nil; l == nil {
		return nil
	}
	return l.Close()
}

// The purposes of a connection.
const (
	forData uint8 = iota + 1
	forControl
	forSegment

	forAbort = netauth.MaxPurpose
)

func (j *Job) hello(peer int, purpose uint8) netauth.Hello {
	return netauth.Hello{From: int32(j.Identity.Rank), To: int32(peer), Purpose: purpose}
}

// dial returns a connection on which both ends have proved the secret and their ranks.
//
// Once an address of a machine has worked, only that one is tried. That spares the wrong
// ones, and lets a refusal show at once that the peer is gone.
func (j *Job) dial(ctx context.Context, peer int, purpose uint8) (net.Conn, error) {
	mine, theirs := &j.cards[j.Identity.Rank], &j.cards[peer]
	route := netauth.Route{Addrs: []netip.AddrPort{theirs.Local}, TLS: j.TLS && theirs.Host != mine.Host}
	if theirs.Machine == mine.Machine {
		return netauth.Dial(ctx, route, j.Identity.Secret, j.hello(peer, purpose))
	}
	route.Addrs, route.Patience = theirs.Addrs, max(j.Heartbeat, leastPatience)
	if ip, ok := j.proven.Load(theirs.Machine); ok {
		elsewhere := func(a netip.AddrPort) bool { return a.Addr() != ip }
		if known := slices.DeleteFunc(slices.Clone(theirs.Addrs), elsewhere); len(known) > 0 {
			route.Addrs = known
		}
	}
	c, err := netauth.Dial(ctx, route, j.Identity.Secret, j.hello(peer, purpose))
	if err != nil {
		return nil, err
	}
	ip := c.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	if _, again := j.proven.LoadOrStore(theirs.Machine, ip); !again {
		j.Logger.Debug("reached a host", "host", theirs.Name, "peer", peer, "address", ip)
	}
	return c, nil
}

func (j *Job) accept(c net.Conn, h netauth.Hello) {
	peer := int(h.From)
	started := peer >= 0 && peer < j.Identity.Size && j.spawn(func() {
		defer c.Close()
		if h.Purpose == forAbort {
			j.obeyAbort(c)
		} else {
			j.serve(peer, h.Purpose, c)
		}
	})
	if !started {
		c.Close()
	}
}
