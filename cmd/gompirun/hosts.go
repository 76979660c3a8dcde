package main

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
)

// A localHost knows the names of this host.
type localHost struct {
	name      string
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
	return slices.Contains([]string{"localhost", strings.ToLower(l.name), strings.ToLower(short)}, strings.ToLower(h.Name))
}

// merge combines all entries that mean this host into one, which has this host's own name.
func (l *localHost) merge(hosts []hostfile.Host) (merged []hostfile.Host, err error) {
	own := -1
	for _, h := range hosts {
		switch {
		case !l.is(h):
			merged = append(merged, h)
		case own < 0:
			own, h.Name = len(merged), l.name
			merged = append(merged, h)
		default:
			err = errors.Join(err, merged[own].Merge(h))
		}
	}
	return merged, err
}

// rshCommand returns the command that runs a program on h. ssh runs in batch mode, since it has no
// terminal for prompts.
func (o *options) rshCommand(h hostfile.Host) []string {
	command := slices.Clone(o.rsh)
	if command == nil {
		command = []string{"ssh", "-T", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30"}
	}
	if h.User != "" {
		command = append(command, "-l", h.User)
	}
	if h.Port != 0 {
		command = append(command, "-p", strconv.Itoa(h.Port))
	}
	return append(command, h.Name)
}

// splitCommand splits at spaces, except within single or double quotes. It expands nothing.
func splitCommand(text string) (words []string, err error) {
	var (
		word   []byte // nil between words
		quoted byte
	)
	for _, c := range []byte(text + " ") {
		switch {
		case quoted != 0 && c == quoted:
			quoted = 0
		case quoted == 0 && (c == '\'' || c == '"'):
			quoted, word = c, append([]byte{}, word...)
		case quoted != 0 || c > unicode.MaxASCII || !unicode.IsSpace(rune(c)):
			word = append(word, c)
		case word != nil:
			words, word = append(words, string(word)), nil
		}
	}
	switch {
	case quoted != 0:
		return nil, errors.New("a quote is not closed")
	case len(words) == 0:
		return nil, errors.New("want a command, such as \"ssh -p 2222\"")
	}
	return words, nil
}
