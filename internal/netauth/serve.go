package netauth

import (
	"context"
	"io"
	"net"

	"github.com/gompirun/gompi/internal/sys/guard"
)

// Several of a listener's addresses may work, and Dial tries all at once. So after the handshake
// the dialler sends selectedByte on the one connection that it keeps, and Serve ignores the others.
// A TLS handshake follows if the purpose has the purposeTLS bit. The proofs cover that bit, so an
// attacker cannot clear it.
const (
	selectedByte byte  = 'K'
	purposeTLS   uint8 = 0x80

	// MaxPurpose is the highest purpose that a caller may give in a Hello.
	MaxPurpose = purposeTLS - 1
)

// confirmSelection tells the acceptor that the dialler keeps c, which has passed the handshake, and
// starts TLS if hello asks for it.
func confirmSelection(ctx context.Context, c net.Conn, secret Secret, hello Hello) (net.Conn, error) {
	if _, err := c.Write([]byte{selectedByte}); err != nil || hello.Purpose&purposeTLS == 0 {
		return c, err
	}
	return startTLS(ctx, c, secret, hello, asClient)
}

// awaitSelection waits for the dialler to confirm that it keeps c, and starts TLS if hello asks for
// it.
func awaitSelection(ctx context.Context, c net.Conn, secret Secret, hello Hello) (net.Conn, error) {
	stop := guard.CloseWhenDone(ctx, c)
	var word [1]byte
	_, err := io.ReadFull(c, word[:])
	switch {
	case !stop():
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	case word[0] != selectedByte:
		return nil, io.ErrUnexpectedEOF
	case hello.Purpose&purposeTLS == 0:
		return c, nil
	}
	return startTLS(ctx, c, secret, hello, asServer)
}

// Serve accepts the connections that Dial makes, until l is closed. It calls handle with each, on a
// new goroutine, and from then on handle owns the connection. Unauthenticated clients are limited
// as in ServeHandshakes. Serve returns after all calls of handle.
func Serve(l net.Listener, secret Secret, self int32, handle func(net.Conn, Hello)) {
	ServeHandshakes(l, secret, self, func(ctx context.Context, raw net.Conn, hello Hello) {
		c, err := awaitSelection(ctx, raw, secret, hello)
		if err != nil {
			raw.Close()
			return
		}
		hello.Purpose &^= purposeTLS
		handle(c, hello)
	})
}
