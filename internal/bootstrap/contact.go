package bootstrap

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/gompirun/gompi/internal/netauth"
)

// An Contact is what a rank needs to reach a hub or a relay. As text it is words with
// commas between them: magic, version, secret and addresses. The first two keep their place
// in every version.
type Contact struct {
	Secret netauth.Secret
	Addrs  []netip.AddrPort
}

const (
	contactMagic   = "gompi"
	contactVersion = "1"
	// MaxContact bounds the text.
	MaxContact = 2048
)

var errContact = errors.New("not an invitation from a gompi rank")

// Encode returns the text, which has no space and holds the secret.
func (v Contact) Encode() string {
	words := []string{contactMagic, contactVersion, v.Secret.Reveal()}
	for _, addr := range v.Addrs {
		words = append(words, addr.String())
	}
	return strings.Join(words, ",")
}

// ParseContact undoes Encode. Its errors do not quote the secret.
func ParseContact(text string) (v Contact, err error) {
	if len(text) > MaxContact {
		return v, fmt.Errorf("%w: it has over %d bytes", errContact, MaxContact)
	}
	words := strings.Split(text, ",")
	switch {
	case len(words) < 2 || words[0] != contactMagic:
		return v, errContact
	case words[1] != contactVersion:
		return v, fmt.Errorf("rank 0 wrote version %.8q, and this rank reads version %s: %w", words[1], contactVersion, netauth.ErrVersion)
	case len(words) < 4 || len(words) > 3+netauth.MaxAddrs:
		return v, fmt.Errorf("%w: want a secret and 1 to %d addresses", errContact, netauth.MaxAddrs)
	}
	if v.Secret, err = netauth.ParseSecret(words[2]); err != nil {
		return v, fmt.Errorf("%w: %w", errContact, err)
	}
	for _, word := range words[3:] {
		addr, err := netip.ParseAddrPort(word)
		if err != nil || addr.Port() == 0 {
			return v, fmt.Errorf("%w: a bad address", errContact)
		}
		v.Addrs = append(v.Addrs, addr)
	}
	return v, nil
}
