package job

import (
	"crypto/tls"
	"net"
	"net/netip"
	"testing"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
)

func TestOnlyConnectionsBetweenHostsUseTLS(t *testing.T) {
	l, err := netauth.Binding{}.ListenLoopback()
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	secret := netauth.NewSecret()
	go netauth.Serve(l, secret, 1, func(c net.Conn, _ netauth.Hello) { c.Close() })
	for _, c := range []struct {
		machine   string
		set, want bool
	}{{"here", true, false}, {"there", false, false}, {"there", true, true}} {
		n := newNetwork(0, netauth.Binding{}, Config{TLS: c.set}, settings.Logger("warn"))
		n.secret, n.peers = secret, []peerInfo{
			{Location: Location{Machine: "here", Host: "here"}},
			{Location: Location{Machine: c.machine, Host: c.machine}, Local: l.Local, Addrs: []netip.AddrPort{l.Local}},
		}
		conn, err := n.DialControl(t.Context(), 1)
		if err != nil {
			t.Fatal(err)
		}
		if _, got := conn.(interface{ ConnectionState() tls.ConnectionState }); got != c.want {
			t.Errorf("to %s with the setting %t, TLS is %t", c.machine, c.set, got)
		}
		conn.Close()
	}
}

func TestEachTransportGetsItsOwnConnections(t *testing.T) {
	n := newNetwork(0, netauth.Binding{}, Config{}, settings.Logger("warn"))
	defer n.close()
	local, err := n.listenLoopback()
	if err != nil {
		t.Fatal(err)
	}
	n.secret, n.peers = netauth.NewSecret(), []peerInfo{{Local: local}}
	accepted := make(chan int)
	for index := range 2 {
		n.forTransport(index).Listen(func(int, net.Conn) { accepted <- index })
	}
	n.serve(func(int, net.Conn) { accepted <- -1 })
	for index := range 2 {
		c, err := n.forTransport(index).Dial(t.Context(), 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := <-accepted; got != index {
			t.Errorf("transport %d dialled, and %d accepted", index, got)
		}
		c.Close()
	}
}
