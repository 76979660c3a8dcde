package engine

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/gompirun/gompi/internal/auth"
	"github.com/gompirun/gompi/internal/transport/tcp"
)

// An invitation is what a rank needs to reach the hub in rank 0. As text it is words with
// commas between them: magic, version, secret and addresses. The first two keep their place
// in every version.
type invitation struct {
	secret auth.Secret
	addrs  []netip.AddrPort
}

const (
	invitationMagic   = "gompi"
	invitationVersion = "1"
	maxInvitation     = 2048
)

var errInvitation = errors.New("not an invitation from a gompi rank")

func (v invitation) encode() string {
	words := []string{invitationMagic, invitationVersion, v.secret.Reveal()}
	for _, addr := range v.addrs {
		words = append(words, addr.String())
	}
	return strings.Join(words, ",")
}

// parseInvitation undoes encode. Its errors do not quote the secret.
func parseInvitation(text string) (v invitation, err error) {
	if len(text) > maxInvitation {
		return v, fmt.Errorf("%w: it has over %d bytes", errInvitation, maxInvitation)
	}
	words := strings.Split(text, ",")
	switch {
	case len(words) < 2 || words[0] != invitationMagic:
		return v, errInvitation
	case words[1] != invitationVersion:
		return v, fmt.Errorf("rank 0 wrote version %.8q, and this rank reads version %s: %w", words[1], invitationVersion, auth.ErrVersion)
	case len(words) < 4 || len(words) > 3+tcp.MaxAddrs:
		return v, fmt.Errorf("%w: want a secret and 1 to %d addresses", errInvitation, tcp.MaxAddrs)
	}
	if v.secret, err = auth.ParseSecret(words[2]); err != nil {
		return v, fmt.Errorf("%w: %w", errInvitation, err)
	}
	for _, word := range words[3:] {
		addr, err := netip.ParseAddrPort(word)
		if err != nil || addr.Port() == 0 {
			return v, fmt.Errorf("%w: a bad address", errInvitation)
		}
		v.addrs = append(v.addrs, addr)
	}
	return v, nil
}
