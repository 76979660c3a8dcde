package main

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
)

// A localHost knows the names of this host.
type localHost struct {
	name      string
	alias     string // its name in the allocation, if any
	addresses func() []net.Addr
}

func newLocalHost() *localHost {
	l := &localHost{name: "localhost", addresses: sync.OnceValue(func() []net.Addr {
		addrs, _ := net.InterfaceAddrs() // on an error, this host is reached through ssh
		return addrs
	})}
	if name, err := os.Hostname(); err == nil && name != "" {
		l.name = name
	}
	return l
}

// is reports whether h is this host. An entry with a user or a port never is, so that ssh is used
// for it.
func (l *localHost) is(h hostfile.Host) bool {
	if h.User != "" || h.Port != 0 {
		return false
	}
	if addr, err := netip.ParseAddr(h.Name); err == nil {
		return addr.IsLoopback() || slices.ContainsFunc(l.addresses(), func(a net.Addr) bool {
			own, err := netip.ParsePrefix(a.String())
			return err == nil && own.Addr() == addr
		})
	}
	short, _, _ := strings.Cut(l.name, ".")
	return slices.Contains([]string{"localhost", strings.ToLower(l.name), strings.ToLower(short), strings.ToLower(l.alias)}, strings.ToLower(h.Name))
}

// merge combines all hosts that mean this host into one, which has this host's own name.
func (l *localHost) merge(list hostfile.List) (hostfile.List, error) {
	own := make(map[string]bool)
	for _, h := range list.Hosts {
		own[strings.ToLower(h.Name)] = l.is(h)
	}
	entries := slices.Clone(list.Entries)
	for i, h := range entries {
		if own[strings.ToLower(h.Name)] {
			entries[i].Name = l.name
		}
	}
	return hostfile.Merge(entries)
}
