package netauth

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gompirun/gompi/internal/sys/limits"
)

// Ports is a range of ports, both ends included. The zero value lets the system choose.
type Ports struct{ First, Last uint16 }

// ParsePorts reads one port, or the first and last of a range.
func ParsePorts(text string) (Ports, error) {
	if strings.TrimSpace(text) == "" {
		return Ports{}, nil
	}
	from, to, isRange := strings.Cut(strings.Replace(text, ":", "-", 1), "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || last < first {
		return Ports{}, errors.New("want a range of ports between 1 and 65535, such as 50000-50099")
	}
	return Ports{uint16(first), uint16(last)}, nil
}

// Binding restricts the addresses and ports on which a process listens. The zero value allows all.
type Binding struct {
	Interfaces Interfaces
	Ports      Ports
}

// Listener accepts connections on one port of one or more addresses.
type Listener struct {
	net.Listener
	Local netip.AddrPort   // for dialling from this host: a loopback address
	Addrs []netip.AddrPort // for dialling from others
}

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// Listen listens on any port of a loopback address.
func Listen() (net.Listener, error) {
	l, err := Binding{}.ListenLoopback()
	if err != nil {
		return nil, err
	}
	return l, nil
}

// ListenLoopback listens on one loopback address. If the binding names such an address, it uses that.
func (b Binding) ListenLoopback() (*Listener, error) {
	candidates := loopbacks
	for _, s := range b.Interfaces.subnets {
		if s.IsSingleIP() && s.Addr().IsLoopback() && !b.Interfaces.exclude {
			candidates = []netip.Addr{s.Addr()}
		}
	}
	var first error
	for _, ip := range candidates {
		l, port, err := b.Ports.listen([]netip.Addr{ip})
		if err == nil {
			return &Listener{Listener: l, Local: netip.AddrPortFrom(ip, port)}, nil
		}
		if first == nil {
			first = err
		}
		if errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return nil, fmt.Errorf("listening on loopback: %w", limits.Explain(first))
}

// ListenExternal listens on the addresses that other hosts can reach, and on loopback for this host.
func (b Binding) ListenExternal() (*Listener, error) {
	all, ips, err := b.Interfaces.lookUp()
	if err != nil {
		return nil, limits.Explain(err)
	}
	bound := slices.Clone(ips)
	if i := slices.IndexFunc(all, func(a hostAddr) bool { return a.ip.IsLoopback() }); i >= 0 && !slices.ContainsFunc(ips, netip.Addr.IsLoopback) {
		bound = append(bound, all[i].ip)
	}
	local := bound[max(slices.IndexFunc(bound, netip.Addr.IsLoopback), 0)]
	if b.Interfaces.IsDefault() {
		bound = []netip.Addr{{}} // every address of both families
	}
	l, port, err := b.Ports.listen(bound)
	if err != nil {
		return nil, fmt.Errorf("listening for other hosts: %w", limits.Explain(err))
	}
	return &Listener{l, netip.AddrPortFrom(local, port), withPort(ips, port)}, nil
}

// listen finds a port that is free on all the addresses. It goes round the range twice,
// since two processes that try a port at the same moment may both fail.
func (p Ports) listen(ips []netip.Addr) (l net.Listener, port uint16, err error) {
	count := int(p.Last-p.First) + 1
	start := rand.IntN(count)
	for try := range max(2*count, 8) {
		l, port, err = listenAt(ips, p.First+uint16((start+try)%count))
		if !errors.Is(err, syscall.EADDRINUSE) {
			return l, port, err
		}
	}
	if count > 1 {
		err = fmt.Errorf("ports %d to %d are all taken, and each rank of a host needs up to two: %w", p.First, p.Last, err)
	}
	return nil, 0, err
}

func listenAt(ips []netip.Addr, port uint16) (net.Listener, uint16, error) {
	var sockets []net.Listener
	for i, ip := range ips {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip.AsSlice(), Port: int(port)})
		if errors.Is(err, syscall.EADDRNOTAVAIL) && (len(sockets) > 0 || i < len(ips)-1) {
			continue // an IPv6 address that has not passed duplicate address detection
		}
		if err != nil {
			for _, s := range sockets {
				s.Close()
			}
			return nil, 0, err
		}
		sockets, port = append(sockets, l), l.Addr().(*net.TCPAddr).AddrPort().Port()
	}
	if len(sockets) == 1 {
		return sockets[0], port, nil
	}
	return newMultiListener(sockets), port, nil
}
