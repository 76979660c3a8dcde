package netauth

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
)

func TestChoosingInterfaces(t *testing.T) {
	var host []hostAddr
	for _, line := range []string{"lo 127.0.0.1", "lo ::1", "eth0 10.1.0.5", "eth0 fd00::5", "ib0 10.2.0.5", "docker0 172.17.0.1"} {
		name, ip, _ := strings.Cut(line, " ")
		host = append(host, hostAddr{name, netip.MustParseAddr(ip)})
	}
	for text, want := range map[string]string{
		"":                       "[10.1.0.5 10.2.0.5 172.17.0.1 fd00::5]",
		"ib0":                    "[10.2.0.5]",
		" ib*, eth? ":            "[10.1.0.5 10.2.0.5 fd00::5]",
		"10.0.0.0/8":             "[10.1.0.5 10.2.0.5]",
		"10.1.0.77/24 [fd00::5]": "[10.1.0.5 fd00::5]",
		"^docker*,::/0":          "[10.1.0.5 10.2.0.5]",
		"^docker0,^eth0":         "[10.2.0.5]",
		"lo":                     "[127.0.0.1 ::1]",
		"wlan0":                  `"wlan0", which leaves none of this host's: [lo 127.0.0.1 lo ::1 eth0 10.1.0.5`,
		"10.0.0.0/33":            "want interface names",
		"10.0.0":                 "want interface names",
		"eth0,^ib0":              "want interface names",
		"eth[":                   "want interface names",
		"^":                      "want interface names",
		",":                      "want interface names",
	} {
		in, err := ParseInterfaces(text)
		var ips []netip.Addr
		if err == nil {
			ips, err = in.choose(host)
		}
		if got := fmt.Sprint(ips, err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
	if _, err := (Interfaces{}).choose(host[:2]); err == nil {
		t.Error("a host with only loopback has an address for others")
	}
}

func TestAnInterfaceWithManyAddressesDisplacesNoOther(t *testing.T) {
	var host []hostAddr
	for i := range byte(200) {
		host = append(host, hostAddr{"kube-ipvs0", netip.AddrFrom4([4]byte{10, 96, 0, i})})
	}
	wanted := netip.MustParseAddr("10.1.0.5")
	if ips, err := (Interfaces{}).choose(append(host, hostAddr{"eth0", wanted})); len(ips) != MaxAddrs || ips[1] != wanted {
		t.Errorf("got %v, %v", ips, err)
	}
}

func TestParsePorts(t *testing.T) {
	for text, want := range map[string]Ports{"": {}, "80": {80, 80}, "1 - 65535": {1, 65535}, "5:6": {5, 6}} {
		if got, err := ParsePorts(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"0", "0-5", "6-5", "1-65536", "-5", "5-", "1-2-3", "http"} {
		if got, err := ParsePorts(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestPortsStayInTheirRangeUntilItIsFull(t *testing.T) {
	b := Binding{Ports: Ports{21700, 21707}}
	for taken := 0; ; taken++ {
		l, err := b.ListenLoopback()
		if err != nil {
			if taken == 0 || !strings.Contains(err.Error(), "ports 21700 to 21707 are all taken") {
				t.Errorf("after %d ports: %v", taken, err)
			}
			return
		}
		t.Cleanup(func() { l.Close() })
		if port := l.Local.Port(); port < b.Ports.First || port > b.Ports.Last || !l.Local.Addr().IsLoopback() {
			t.Fatalf("listening on %v", l.Local)
		}
	}
}

func TestAnAddressThatCannotBeBoundIsPassedOver(t *testing.T) {
	absent := netip.MustParseAddr("203.0.113.1")
	l, _, err := listenAt([]netip.Addr{absent, loopbacks[0], absent}, 0)
	if err != nil {
		t.Fatal(err)
	}
	l.Close()
}

func TestListeningOnChosenAddressesOfBothFamilies(t *testing.T) {
	ipv6, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("needs IPv6")
	}
	ipv6.Close()
	in, _ := ParseInterfaces("127.0.0.1,::1")
	l, err := Binding{Interfaces: in}.ListenExternal()
	if err != nil || len(l.Addrs) != 2 {
		t.Fatal(l, err)
	}
	served := serve(t, l, secret, hello.To)
	for _, addr := range append(l.Addrs, l.Local) {
		dialTarget(t, Target{Addrs: []netip.AddrPort{addr}})
		c := <-served
		if got := c.LocalAddr().String(); got != addr.String() {
			t.Errorf("dialled %v, and was served on %v", addr, got)
		}
		c.Close()
	}
}
