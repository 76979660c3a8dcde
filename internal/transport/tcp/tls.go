package tcp

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/gompirun/gompi/internal/netauth"
)

var asClient, asServer = tls.Client, tls.Server

// sealedConn is a connection inside TLS, before it is detached.
type sealedConn struct {
	*tls.Conn
	wire *wire
}

// Close sends no alert, which might block, and after Detach would spoil the stream. What
// travels is framed, so that a reader notices if it is cut short.
func (c *sealedConn) Close() error { return c.wire.Close() }

// seal runs one side of the TLS handshake on a connection that has been proven.
func seal(ctx context.Context, raw net.Conn, secret netauth.Secret, hello netauth.Hello, side func(net.Conn, *tls.Config) *tls.Conn) (net.Conn, error) {
	config, err := netauth.TLSConfig(secret, hello)
	if err != nil {
		return nil, err
	}
	config.DynamicRecordSizingDisabled = true
	w := &wire{Conn: raw}
	c := side(w, config)
	if err := c.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS: %w", err)
	}
	return &sealedConn{c, w}, nil
}

// wire is what crypto/tls takes for the network. Once it has a socket, it never waits:
// reads fail with errDry, and writes pile up in out.
type wire struct {
	net.Conn
	socket *Conn
	out    []byte
}

// dryError is temporary, and so leaves a tls.Conn fit to be read again.
type dryError struct{}

func (dryError) Error() string   { return "nothing has arrived" }
func (dryError) Timeout() bool   { return true }
func (dryError) Temporary() bool { return true }

var errDry net.Error = dryError{}

func (w *wire) Read(b []byte) (int, error) {
	if w.socket == nil {
		return w.Conn.Read(b)
	}
	n, err := w.socket.readPlain(b, nil)
	if n == 0 && err == nil {
		return 0, errDry
	}
	return n, err
}

func (w *wire) Write(b []byte) (int, error) {
	if w.socket == nil {
		return w.Conn.Write(b)
	}
	w.out = append(w.out, b...)
	return len(b), nil
}
