package netauth

import (
	"context"
	"io"
	"net"

	"github.com/gompirun/gompi/internal/sys/guard"
)

// Several of a rank's addresses may lead to it. So after the handshake the dialler sends
// one byte on the connection that it keeps, and only that one is served. TLS follows if
// the purpose has the sealed bit, which the proofs cover, so that nobody can strip it.
const (
	selectedByte byte  = 'K'
	purposeTLS   uint8 = 0x80

	// MaxPurpose is the highest purpose that a caller may give in an Hello.
	MaxPurpose = purposeTLS - 1
)

// confirmSelection finishes the dialling side of a connection that has been proven.
func confirmSelection(ctx context.Context, c net.Conn, secret Secret, hello Hello) (net.Conn, error) {
	if _, err := c.Write([]byte{selectedByte}); err != nil || hello.Purpose&purposeTLS == 0 {
		return c, err
	}
	return startTLS(ctx, c, secret, hello, asClient)
}

// awaitSelection is the accepting side of keep.
func awaitSelection(ctx context.Context, c net.Conn, secret Secret, hello Hello) (net.Conn, error) {
	stop := context.AfterFunc(ctx, func() { c.Close() })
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

// Serve accepts the connections that Dial makes until l is closed, and hands each to
// handle, on its own goroutine. From then on handle owns it. Strangers are dealt with as
// by ServeHandshakes. Serve does not wait for handle.
func Serve(l net.Listener, secret Secret, self int32, handle func(net.Conn, Hello)) {
	ctx, cancel := context.WithCancel(context.Background())
	var opening guard.Guard // counts the connections that are neither handed over nor closed
	ServeHandshakes(l, secret, self, func(raw net.Conn, hello Hello) {
		if !opening.Acquire() {
			raw.Close()
			return
		}
		c, err := awaitSelection(ctx, raw, secret, hello)
		if err != nil {
			raw.Close()
		}
		opening.Release()
		if err == nil {
			hello.Purpose &^= purposeTLS
			handle(c, hello)
		}
	})
	cancel()
	opening.Close()
	opening.Wait()
}
