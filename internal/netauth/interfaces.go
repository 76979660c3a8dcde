package netauth

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode"
)

// MaxAddrs is how many addresses a listener advertises at most.
const MaxAddrs = 16

// Interfaces chooses among a host's addresses. The zero value takes all but loopback.
type Interfaces struct {
	text     string
	exclude  bool
	patterns []string // of names
	subnets  []netip.Prefix
}

// ParseInterfaces reads a list of interface names (which may have wildcards), addresses and
// subnets. A list that starts with ^ names those not to use.
func ParseInterfaces(text string) (Interfaces, error) {
	errSyntax := errors.New("want interface names, addresses or subnets, such as ib*,10.1.0.0/16, or ^ and those to leave out")
	items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(items) == 0 && strings.TrimSpace(text) != "" {
		return Interfaces{}, errSyntax
	}
	in := Interfaces{text: strings.Join(items, ",")}
	in.exclude = strings.HasPrefix(in.text, "^")
	for _, item := range items {
		if in.exclude {
			item = strings.TrimPrefix(item, "^")
		}
		_, badPattern := path.Match(item, "")
		if subnet, err := netip.ParsePrefix(item); err == nil {
			in.subnets = append(in.subnets, subnet)
		} else if ip, err := netip.ParseAddr(strings.Trim(item, "[]")); err == nil {
			in.subnets = append(in.subnets, Only(ip.Unmap()).subnets...)
		} else if badPattern != nil || strings.ContainsAny(item, "/^") || strings.Trim(item, "0123456789.") == "" {
			return Interfaces{}, errSyntax
		} else {
			in.patterns = append(in.patterns, item)
		}
	}
	return in, nil
}

// IsDefault reports whether no choice has been made.
func (in Interfaces) IsDefault() bool { return in.text == "" }

// Only returns the Interfaces that allow just the given address.
func Only(ip netip.Addr) Interfaces {
	return Interfaces{text: ip.String(), subnets: []netip.Prefix{netip.PrefixFrom(ip, ip.BitLen())}}
}

// hostAddr is an address of this host.
type hostAddr struct {
	name string // of its interface
	ip   netip.Addr
}

func (a hostAddr) String() string { return a.name + " " + a.ip.String() }

// hostAddrs lists the addresses of the interfaces that are up. It leaves out IPv6
// link-local ones, which another host could dial only if it knew its own end of the link.
func hostAddrs() (all []hostAddr, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, in := range interfaces {
		if in.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, _ := in.Addrs() // an interface may vanish at any time
		for _, a := range addrs {
			if p, err := netip.ParsePrefix(a.String()); err == nil && (p.Addr().Is4() || !p.Addr().IsLinkLocalUnicast()) {
				all = append(all, hostAddr{in.Name, p.Addr()})
			}
		}
	}
	return all, nil
}

// lookUp returns all addresses of this host, and the chosen ones.
func (in Interfaces) lookUp() (all []hostAddr, chosen []netip.Addr, err error) {
	if all, err = hostAddrs(); err != nil {
		return nil, nil, fmt.Errorf("listing network interfaces: %w", err)
	}
	chosen, err = in.choose(all)
	return all, chosen, err
}

// Check returns an error if the choice leaves this host no address for others to reach.
func (in Interfaces) Check() error {
	_, _, err := in.lookUp()
	return err
}

func (in Interfaces) allow(a hostAddr) bool {
	listed := slices.ContainsFunc(in.subnets, func(s netip.Prefix) bool { return s.Contains(a.ip) }) ||
		slices.ContainsFunc(in.patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, a.name) // the pattern has been checked
			return matches
		})
	if in.IsDefault() || in.exclude {
		return !listed && !a.ip.IsLoopback()
	}
	return listed
}

// choose returns the allowed addresses, up to MaxAddrs. It takes the first address of every
// interface before the second of any, so that an interface with hundreds does not displace the
// others.
func (in Interfaces) choose(all []hostAddr) ([]netip.Addr, error) {
	var ips []netip.Addr
	turn, taken := map[netip.Addr]int{}, map[string]int{}
	for _, a := range all {
		if _, again := turn[a.ip]; !again && in.allow(a) {
			ips, turn[a.ip] = append(ips, a.ip), taken[a.name]
			taken[a.name]++
		}
	}
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return cmp.Compare(turn[a], turn[b]) })
	shown := all[:min(len(all), MaxAddrs)]
	switch {
	case len(ips) > 0:
		return ips[:min(len(ips), MaxAddrs)], nil
	case in.IsDefault():
		return nil, fmt.Errorf("this host has no address that others could reach, only %v", shown)
	default:
		return nil, fmt.Errorf("the interfaces are set to %q, which leaves none of this host's: %v", in.text, shown)
	}
}
