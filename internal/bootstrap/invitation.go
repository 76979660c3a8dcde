package bootstrap

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/gompirun/gompi/internal/netauth"
)

// An Invitation is what a rank needs to reach a hub or a relay. As text it is words with
// commas between them: magic, version, secret and addresses. The first two keep their place
// in every version.
type Invitation struct {
	Secret netauth.Secret
	Addrs  []netip.AddrPort
}

const (
	invitationMagic   = "gompi"
	invitationVersion = "1"
	// MaxInvitation bounds the text.
	MaxInvitation = 2048
)

var errInvitation = errors.New("not an invitation from a gompi rank")

// Encode returns the text, which has no space and holds the secret.
func (v Invitation) Encode() string {
	words := []string{invitationMagic, invitationVersion, v.Secret.Reveal()}
	for _, addr := range v.Addrs {
		words = append(words, addr.String())
	}
	return strings.Join(words, ",")
}

// ParseInvitation undoes Encode. Its errors do not quote the secret.
func ParseInvitation(text string) (v Invitation, err error) {
	if len(text) > MaxInvitation {
		return v, fmt.Errorf("%w: it has over %d bytes", errInvitation, MaxInvitation)
	}
	words := strings.Split(text, ",")
	switch {
	case len(words) < 2 || words[0] != invitationMagic:
		return v, errInvitation
	case words[1] != invitationVersion:
		return v, fmt.Errorf("rank 0 wrote version %.8q, and this rank reads version %s: %w", words[1], invitationVersion, netauth.ErrVersion)
	case len(words) < 4 || len(words) > 3+netauth.MaxAddrs:
		return v, fmt.Errorf("%w: want a secret and 1 to %d addresses", errInvitation, netauth.MaxAddrs)
	}
	if v.Secret, err = netauth.ParseSecret(words[2]); err != nil {
		return v, fmt.Errorf("%w: %w", errInvitation, err)
	}
	for _, word := range words[3:] {
		addr, err := netip.ParseAddrPort(word)
		if err != nil || addr.Port() == 0 {
			return v, fmt.Errorf("%w: a bad address", errInvitation)
		}
		v.Addrs = append(v.Addrs, addr)
	}
	return v, nil
}
