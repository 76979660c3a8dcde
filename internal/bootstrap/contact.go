package bootstrap

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/gompirun/gompi/internal/netauth"
)

// A Contact holds what a rank needs to connect to a hub or a relay. Its text form is a list with
// commas: the magic word, the version, the secret and the addresses. The first two keep their place
// in every version.
type Contact struct {
	Secret netauth.Secret
	Addrs  []netip.AddrPort
}

const (
	contactMagic   = "gompi"
	contactVersion = "1"
	// MaxContact is the greatest length of a Contact's text form.
	MaxContact = 2048
)

var errContact = errors.New("not the contact details of a gompi rank")

// Encode returns the text, which has no space and holds the secret.
func (c Contact) Encode() string {
	words := []string{contactMagic, contactVersion, c.Secret.Reveal()}
	for _, addr := range c.Addrs {
		words = append(words, addr.String())
	}
	return strings.Join(words, ",")
}

// ParseContact is the inverse of Encode. Its errors do not quote the secret.
func ParseContact(text string) (c Contact, err error) {
	if len(text) > MaxContact {
		return c, fmt.Errorf("%w: it has over %d bytes", errContact, MaxContact)
	}
	words := strings.Split(text, ",")
	switch {
	case len(words) < 2 || words[0] != contactMagic:
		return c, errContact
	case words[1] != contactVersion:
		return c, fmt.Errorf("rank 0 wrote version %.8q, and this rank reads version %s: %w", words[1], contactVersion, netauth.ErrVersion)
	case len(words) < 4 || len(words) > 3+netauth.MaxAddrs:
		return c, fmt.Errorf("%w: want a secret and 1 to %d addresses", errContact, netauth.MaxAddrs)
	}
	if c.Secret, err = netauth.ParseSecret(words[2]); err != nil {
		return c, fmt.Errorf("%w: %w", errContact, err)
	}
	for _, word := range words[3:] {
		addr, err := netip.ParseAddrPort(word)
		if err != nil || addr.Port() == 0 {
			return c, fmt.Errorf("%w: it has a bad address", errContact)
		}
		c.Addrs = append(c.Addrs, addr)
	}
	return c, nil
}
