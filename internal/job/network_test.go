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
	l, err := netauth.Binding{}.ListenLocal()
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
		j := new(Job)
		j.Identity.Secret, j.TLS, j.Logger = secret, c.set, settings.Logger("warn")
		j.cards = []card{{Machine: "here", Host: "here"}, {Machine: c.machine, Host: c.machine, Local: l.Local, Addrs: []netip.AddrPort{l.Local}}}
		conn, err := j.dial(t.Context(), 1, forData)
		if err != nil {
			t.Fatal(err)
		}
		if _, got := conn.(interface{ ConnectionState() tls.ConnectionState }); got != c.want {
			t.Errorf("to %s with the setting %t, TLS is %t", c.machine, c.set, got)
		}
		conn.Close()
	}
}
