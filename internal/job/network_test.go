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
		conn, err := n.Dial(t.Context(), 1)
		if err != nil {
			t.Fatal(err)
		}
		if _, got := conn.(interface{ ConnectionState() tls.ConnectionState }); got != c.want {
			t.Errorf("to %s with the setting %t, TLS is %t", c.machine, c.set, got)
		}
		conn.Close()
	}
}
