package netauth

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// acceptOne runs the accepting side of the handshake on one connection, without a listener.
func acceptOne(ctx context.Context, c net.Conn, s Secret, self int32) (Hello, error) {
	var h Hello
	err := handshake(ctx, c, s, func() (err error) {
		h, err = accept(c, s, self, func() {}, func() bool { return true })
		return err
	})
	if err != nil {
		return Hello{}, err
	}
	return h, nil
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func connect(t *testing.T, l net.Listener) net.Conn {
	c, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func pair(t *testing.T) (dialler, acceptor net.Conn) {
	l := listen(t)
	dialler = connect(t, l)
	acceptor, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { acceptor.Close() })
	return dialler, acceptor
}

func inBackground(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

func TestHandshakeLeavesTheConnectionClean(t *testing.T) {
	d, a := pair(t)
	s, want := NewSecret(), Hello{From: 3, To: -1, Purpose: 9}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	accepted := inBackground(func() error {
		got, err := acceptOne(ctx, a, s, -1)
		if got != want {
			t.Errorf("got %v, want %v", got, want)
		}
		_, _ = io.WriteString(a, "early")
		return err
	})
	if err := errors.Join(Handshake(ctx, d, s, want), <-accepted); err != nil {
		t.Fatal(err)
	}
	cancel()
	a.Close()
	if rest, err := io.ReadAll(d); string(rest) != "early" || err != nil {
		t.Errorf("after the handshake: %q, %v", rest, err)
	}
}

// edited flips a bit in the first message that passes through it.
type edited struct {
	net.Conn
	at int
}

func (e *edited) Write(b []byte) (int, error) {
	if e.at >= 0 {
		b = bytes.Clone(b)
		b[e.at] ^= 2
		e.at = -1
	}
	return e.Conn.Write(b)
}

func TestBothEndsRefuse(t *testing.T) {
	s := NewSecret()
	for name, c := range map[string]struct {
		secret Secret
		to     int32
		edit   int
		want   error
	}{
		"another secret":  {NewSecret(), 1, -1, ErrWrongSecret},
		"another rank":    {s, 2, -1, errWrongRank},
		"altered sender":  {s, 1, prefixSize + 3, ErrWrongSecret},
		"altered purpose": {s, 1, prefixSize + 8, ErrWrongSecret},
	} {
		d, a := pair(t)
		dialled := inBackground(func() error { return Handshake(t.Context(), &edited{d, c.edit}, c.secret, Hello{To: c.to}) })
		_, acceptErr := acceptOne(t.Context(), a, s, 1)
		if dialErr := <-dialled; !errors.Is(dialErr, c.want) || !errors.Is(acceptErr, c.want) {
			t.Errorf("%s: Dial: %v; Accept: %v; want %v", name, dialErr, acceptErr, c.want)
		}
	}
	d, _ := pair(t)
	if err := Handshake(t.Context(), d, Secret{}, Hello{}); !errors.Is(err, errNoSecret) {
		t.Errorf("the zero Secret: %v", err)
	}
}

func TestAnotherVersion(t *testing.T) {
	d, a := pair(t)
	s := NewSecret()
	dialled := inBackground(func() error { return Handshake(t.Context(), &edited{d, prefixSize - 1}, s, Hello{}) })
	_, acceptErr := acceptOne(t.Context(), &edited{a, prefixSize - 1}, s, 0)
	for _, err := range []error{acceptErr, <-dialled} {
		if !errors.Is(err, ErrVersion) || !strings.Contains(err.Error(), "version 3, this one version 1") {
			t.Errorf("got %v", err)
		}
	}
}

type readWriter struct {
	io.Reader
	io.Writer
}

func TestReplayFails(t *testing.T) {
	d, a := pair(t)
	s := NewSecret()
	var sent, answered bytes.Buffer
	dialled := inBackground(func() error {
		return dial(readWriter{io.TeeReader(d, &answered), io.MultiWriter(d, &sent)}, s, Hello{})
	})
	if _, err := acceptOne(t.Context(), a, s, 0); errors.Join(err, <-dialled) != nil {
		t.Fatal("the recorded handshake failed: ", err)
	}
	if _, err := accept(readWriter{&sent, io.Discard}, s, 0, func() {}, func() bool { return true }); !errors.Is(err, ErrWrongSecret) {
		t.Errorf("a replayed dialler: %v", err)
	}
	if err := dial(readWriter{&answered, io.Discard}, s, Hello{}); !errors.Is(err, ErrWrongSecret) {
		t.Errorf("a replayed acceptor: %v", err)
	}
}

func TestCancel(t *testing.T) {
	d, a := pair(t)
	ctx, cancel := context.WithCancel(t.Context())
	dialled := inBackground(func() error { return Handshake(ctx, d, NewSecret(), Hello{}) })
	_, _ = io.ReadFull(a, make([]byte, greetingSize))
	cancel()
	if err := <-dialled; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, err := d.Write([]byte{0}); err != nil {
		t.Errorf("a deadline was left: %v", err)
	}
}

func FuzzHandshake(f *testing.F) {
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add(append(prefix(), make([]byte, 100)...))
	f.Add([]byte(magic + "\xff\xff"))
	s := NewSecret()
	f.Fuzz(func(t *testing.T, input []byte) {
		if _, err := accept(readWriter{bytes.NewReader(input), io.Discard}, s, 0, func() {}, func() bool { return true }); err == nil {
			t.Error("accepted a dialler without the secret")
		}
		if dial(readWriter{bytes.NewReader(input), io.Discard}, s, Hello{}) == nil {
			t.Error("accepted an acceptor without the secret")
		}
	})
}
