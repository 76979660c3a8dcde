package netauth

import (
	"errors"
	"syscall"
)

// PeerIsGone reports whether an error of Dial shows that the peer no longer holds its port:
// nobody listens there, or a process of another job does. The handshake tells such a process by its version, its
// rank or its secret, whichever differs first.
func PeerIsGone(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, ErrVersion) || errors.Is(err, errWrongRank) || errors.Is(err, ErrWrongSecret)
}
