package netauth

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
)

var asClient, asServer = tls.Client, tls.Server

// TLSConn is a connection inside TLS, as Dial and Serve return it.
type TLSConn struct {
	*tls.Conn
	records *recordConn
}

// Close closes the socket without sending a TLS alert, which might block, and after Redirect would
// corrupt the stream. Every protocol on these connections is framed, so a reader still notices if
// the stream is cut short.
func (c *TLSConn) Close() error { return c.records.Close() }

// Socket returns the connection that carries the encrypted records.
func (c *TLSConn) Socket() net.Conn { return c.records.Conn }

// Redirect makes c read and write its encrypted records through rw from now on. A transport
// uses it to take over the socket.
func (c *TLSConn) Redirect(rw io.ReadWriter) { c.records.through = rw }

// recordConn is the connection that crypto/tls reads and writes records on.
type recordConn struct {
	net.Conn
	through io.ReadWriter
}

func (c *recordConn) Read(b []byte) (int, error)  { return c.through.Read(b) }
func (c *recordConn) Write(b []byte) (int, error) { return c.through.Write(b) }

// startTLS runs one side of the TLS handshake on a connection that is already authenticated.
func startTLS(ctx context.Context, raw net.Conn, secret Secret, hello Hello, side func(net.Conn, *tls.Config) *tls.Conn) (net.Conn, error) {
	config, err := tlsConfig(secret, hello)
	if err != nil {
		return nil, err
	}
	config.DynamicRecordSizingDisabled = true
	records := &recordConn{Conn: raw, through: raw}
	c := side(records, config)
	if err := c.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS: %w", err)
	}
	return &TLSConn{c, records}, nil
}
