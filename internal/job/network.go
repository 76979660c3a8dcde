package job

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/link"
)

// minDialTimeout is how long the addresses of another machine have to answer, however short the
// heartbeat is.
const minDialTimeout = 5 * time.Second

// The purposes of a connection.
const (
	forControl uint8 = iota + 1
	forSegment
	forLinks // of the first transport; each further one has the next number

	forTrace = forAbort - 1
	forAbort = netauth.MaxPurpose
)

// network is the port at which other ranks reach this one, and the addresses at which it reaches them.
// Links, the control plane and aborts all share it.
type network struct {
	rank        int
	binding     netauth.Binding
	tls         bool
	dialTimeout time.Duration
	logger      *slog.Logger

	// Start-up sets these.
	aborter    *aborter
	peers      []peerInfo
	secret     netauth.Secret
	listener   net.Listener                         // nil in a job of one rank
	acceptLink map[uint8]func(peer int, c net.Conn) // by purpose
	serveTrace func(c net.Conn)                     // nil unless the rank collects a trace

	serving sync.WaitGroup
	working sync.Map // from a Machine to the netip.Addr on which one of its ranks has answered
}

func newNetwork(rank int, binding netauth.Binding, cfg Config, logger *slog.Logger) *network {
	return &network{
		rank: rank, binding: binding, tls: cfg.TLS, dialTimeout: max(cfg.Heartbeat, minDialTimeout),
		logger: logger, acceptLink: map[uint8]func(int, net.Conn){},
	}
}

// listenLoopback opens a port on loopback, which is all that a job on one machine needs.
func (n *network) listenLoopback() (netip.AddrPort, error) {
	l, err := n.binding.ListenLoopback()
	if err != nil {
		return netip.AddrPort{}, err
	}
	n.listener = l
	return l.Local, nil
}

func (n *network) spansMachines() bool {
	return slices.ContainsFunc(n.peers, func(p peerInfo) bool { return p.Machine != n.peers[n.rank].Machine })
}

// listenExternal replaces the port on loopback with one that other machines can reach too.
func (n *network) listenExternal(platform Platform) (local netip.AddrPort, addrs []netip.AddrPort, err error) {
	if err := n.stopListening(); err != nil {
		return local, nil, err
	}
	l, err := platform.ListenExternal(n.binding)
	if err != nil {
		return local, nil, err
	}
	n.listener = l
	n.logger.Info("listening for other hosts", "addresses", l.Addrs, "tls", n.tls)
	return l.Local, l.Addrs, nil
}

// serve starts accepting connections, and handles each on a goroutine of its own.
func (n *network) serve(serveControl func(peer int, c net.Conn)) {
	handle := func(c net.Conn, hello netauth.Hello) {
		if hello.Purpose == forTrace && n.serveTrace != nil {
			go n.serveTrace(c) // it outlasts the network
			return
		}
		defer c.Close()
		switch peer := int(hello.From); {
		case peer < 0 || peer >= len(n.peers):
		case n.acceptLink[hello.Purpose] != nil:
			n.acceptLink[hello.Purpose](peer, c)
		case hello.Purpose == forControl:
			serveControl(peer, c)
		case hello.Purpose == forAbort:
			n.aborter.receive(c)
		}
	}
	if l := n.listener; l != nil {
		n.serving.Go(func() { netauth.Serve(netauth.LogLimit(l, n.logger), n.secret, int32(n.rank), handle) })
	}
}

func (n *network) stopListening() error {
	l := n.listener
	if l == nil {
		return nil
	}
	n.listener = nil
	return l.Close()
}

// close stops listening, and waits until all accepted connections have been handled.
func (n *network) close() error {
	err := n.stopListening()
	n.serving.Wait()
	return err
}

// HostName returns the name of a rank's host.
func (n *network) HostName(rank int) string { return n.peers[rank].Name }

// IsStopped reports whether the process of a rank can be seen from this one, and is stopped.
func (n *network) IsStopped(rank int) bool {
	mine, theirs := &n.peers[n.rank], &n.peers[rank]
	visible := theirs.Process.Namespace != "" && theirs.Process.Namespace == mine.Process.Namespace && theirs.Machine == mine.Machine
	return visible && theirs.Process.stopped()
}

// DialControl connects to a peer's control plane.
func (n *network) DialControl(ctx context.Context, peer int) (net.Conn, error) {
	return n.dial(ctx, peer, forControl)
}

func (n *network) hello(peer int, purpose uint8) netauth.Hello {
	return netauth.Hello{From: int32(n.rank), To: int32(peer), Purpose: purpose}
}

// dial returns a connection on which both ends have proved the secret and their ranks.
//
// Once an address of a machine has worked, only that one is tried. This avoids dialling the wrong
// ones again, and a refused connection then shows at once that the peer is gone.
func (n *network) dial(ctx context.Context, peer int, purpose uint8) (net.Conn, error) {
	mine, theirs := &n.peers[n.rank], &n.peers[peer]
	target := netauth.Target{Addrs: []netip.AddrPort{theirs.Local}, TLS: n.tls && theirs.Host != mine.Host}
	if theirs.Machine == mine.Machine {
		return netauth.Dial(ctx, target, n.secret, n.hello(peer, purpose))
	}
	target.Addrs, target.Timeout = theirs.Addrs, n.dialTimeout
	if ip, ok := n.working.Load(theirs.Machine); ok {
		elsewhere := func(a netip.AddrPort) bool { return a.Addr() != ip }
		if known := slices.DeleteFunc(slices.Clone(theirs.Addrs), elsewhere); len(known) > 0 {
			target.Addrs = known
		}
	}
	c, err := netauth.Dial(ctx, target, n.secret, n.hello(peer, purpose))
	if err != nil {
		return nil, err
	}
	ip := c.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	if _, known := n.working.LoadOrStore(theirs.Machine, ip); !known {
		n.logger.Debug("reached a host", "host", theirs.Name, "peer", peer, "address", ip)
	}
	return c, nil
}

// linkNetwork is the network as one transport sees it.
type linkNetwork struct {
	network *network
	purpose uint8
}

// forTransport returns the network of the transport with an index.
func (n *network) forTransport(index int) link.Network {
	return linkNetwork{n, forLinks + uint8(index)}
}

func (l linkNetwork) Dial(ctx context.Context, peer int) (net.Conn, error) {
	return l.network.dial(ctx, peer, l.purpose)
}

func (l linkNetwork) Listen(accept func(peer int, c net.Conn)) {
	l.network.acceptLink[l.purpose] = accept
}
