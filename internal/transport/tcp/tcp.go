// Package tcp carries bytes between ranks over sockets that have proved the job's secret.
//
// A Conn never blocks: its caller polls, which is over twice as fast as parking in Go's
// network poller, and sleeps in a Poller only after a long wait. Callers own the
// buffers. One goroutine at a time may use a Conn.
package tcp

import (
	"context"
	"fmt"
	"net"

	"github.com/gompirun/gompi/internal/auth"
)

// Listen opens the port on which a rank accepts its peers, on loopback.
func Listen() (net.Listener, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		return l, nil
	}
	if l, err6 := net.Listen("tcp", "[::1]:0"); err6 == nil {
		return l, nil
	}
	return nil, fmt.Errorf("listening on loopback: %w", err)
}

// Dial connects to a rank, and has both ends prove the secret.
func Dial(ctx context.Context, addr string, secret auth.Secret, hello auth.Hello) (net.Conn, error) {
	var d net.Dialer
	c, err := d.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	if err := auth.Dial(ctx, c, secret, hello); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
