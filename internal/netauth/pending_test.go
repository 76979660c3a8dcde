package netauth

import (
	"context"
	"io"
	"net"
	"testing"
	"time"
)

// startServing returns a listener whose authenticated connections are sent their
// dialler's number. The test ends only once serve has returned.
func startServing(t *testing.T, s Secret, limit int, timeout time.Duration) net.Listener {
	l := listen(t)
	done := inBackground(func() error {
		serveHandshakes(l, s, 0, func(_ context.Context, c net.Conn, h Hello) {
			_, _ = c.Write([]byte{byte(h.From)})
			c.Close()
		}, limit, timeout)
		return nil
	})
	t.Cleanup(func() {
		l.Close()
		<-done
	})
	return l
}

func expectServed(t *testing.T, l net.Listener, s Secret) {
	t.Helper()
	c := connect(t, l)
	if err := Handshake(t.Context(), c, s, Hello{From: 7}); err != nil {
		t.Fatal(err)
	}
	if got, _ := io.ReadAll(c); string(got) != "\x07" {
		t.Errorf("the handler sent %q", got)
	}
}

func expectDropped(t *testing.T, c net.Conn) {
	t.Helper()
	if got, _ := io.ReadAll(c); len(got) > 0 {
		t.Errorf("an unauthenticated client was sent %q", got)
	}
}

func TestUnauthenticatedClientsAreDropped(t *testing.T) {
	s := NewSecret()
	l := startServing(t, s, 16, time.Hour)
	connect(t, l).Close()
	silent, terse, web := connect(t, l), connect(t, l), connect(t, l)
	_, _ = io.WriteString(terse, "abc")
	_, _ = io.WriteString(web, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	expectDropped(t, web)
	impostor := connect(t, l)
	if Handshake(t.Context(), impostor, NewSecret(), Hello{}) == nil {
		t.Error("a wrong secret was accepted")
	}
	expectDropped(t, impostor)

	expectServed(t, l, s)
	l.Close()
	expectDropped(t, silent)
	expectDropped(t, terse)
}

func TestSilenceTimesOut(t *testing.T) {
	expectDropped(t, connect(t, startServing(t, NewSecret(), 16, time.Millisecond)))
}

func TestAtTheLimitOnlyIdleConnectionsAreDropped(t *testing.T) {
	const limit = 4
	s := NewSecret()
	l := startServing(t, s, limit, time.Hour)

	// A real peer stalls in mid-handshake while the idle connections arrive.
	peer := connect(t, l)
	greeting := appendNonce(append(prefix(), make([]byte, 9)...))
	_, _ = peer.Write(greeting)
	challenge, err := readFirstMessage(peer, challengeSize)
	if err != nil {
		t.Fatal(err)
	}
	var idle []net.Conn
	for range 10 * limit {
		idle = append(idle, connect(t, l))
	}
	for _, c := range idle[:len(idle)-limit+1] {
		expectDropped(t, c)
	}
	_, _ = peer.Write(prove(s, roleDialler, greeting, challenge))
	if err := expectProof(peer, prove(s, roleAcceptor, greeting, challenge)); err != nil {
		t.Errorf("the slow peer: %v", err)
	}
	expectServed(t, l, s)
}
