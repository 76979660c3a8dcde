package netauth

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var (
	secret = NewSecret()
	hello  = Hello{From: 1, To: 2, Purpose: 3}
)

func listenLocal(t testing.TB) *Listener {
	l, err := Binding{}.ListenLoopback()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// serve returns the connections that are handed over on l.
func serve(t testing.TB, l net.Listener, s Secret, self int32) <-chan net.Conn {
	served := make(chan net.Conn, 64)
	var serving sync.WaitGroup
	serving.Go(func() {
		Serve(l, s, self, func(c net.Conn, h Hello) {
			if h != hello {
				t.Errorf("got %v, want %v", h, hello)
			}
			served <- c
		})
	})
	t.Cleanup(func() {
		l.Close()
		serving.Wait()
	})
	return served
}

func dialTarget(t testing.TB, target Target) net.Conn {
	t.Helper()
	c, err := Dial(t.Context(), target, secret, hello)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

// wrongAddrs lead to another job's rank, another rank, a closed port and silence.
func wrongAddrs(t *testing.T) []netip.AddrPort {
	otherJob, otherRank, closed, silent := listenLocal(t), listenLocal(t), listenLocal(t), listenLocal(t)
	serve(t, otherJob, NewSecret(), hello.To)
	serve(t, otherRank, secret, hello.To+1)
	closed.Close()
	return []netip.AddrPort{otherJob.Local, otherRank.Local, closed.Local, silent.Local}
}

func TestOnlyTheSelectedConnectionIsServed(t *testing.T) {
	l := listenLocal(t)
	served := serve(t, l, secret, hello.To)
	addrs := append(wrongAddrs(t), l.Local, l.Local, l.Local)
	for round := range byte(20) {
		dialled := dialTarget(t, Target{Addrs: addrs, TLS: round%2 == 1})
		if _, err := dialled.Write([]byte{round}); err != nil {
			t.Fatal(err)
		}
		dialled.Close()
		c := <-served
		if got, err := io.ReadAll(c); !bytes.Equal(got, []byte{round}) || err != nil {
			t.Fatalf("round %d: the served connection carried %v, %v", round, got, err)
		}
		c.Close()
	}
}

func TestFailureListsEveryAddress(t *testing.T) {
	addrs := wrongAddrs(t)
	_, err := Dial(t.Context(), Target{Addrs: addrs[:3]}, secret, hello)
	for i, cause := range []string{"handshake: the two ends do not hold the same secret", "handshake: dialled 2, but 3 answered", "connect: connection refused"} {
		if want := addrs[i].String() + ": " + cause; !errors.Is(err, syscall.ECONNREFUSED) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	// The refusal may come from a wrong address, and must not pass for the peer's exit.
	_, err = Dial(t.Context(), Target{Addrs: addrs[2:], Timeout: 30 * time.Millisecond}, secret, hello)
	if !errors.Is(err, ErrTimeout) || errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v, want silence", err)
	}
}

// tap forwards one connection, and records what the dialler sends after edit has seen it.
func tap(t *testing.T, to netip.AddrPort, edit func(offset int, b []byte)) (netip.AddrPort, <-chan []byte) {
	l, record := listenLocal(t), make(chan []byte, 1)
	go func() {
		var seen []byte
		defer func() { record <- seen }()
		in, err := l.Accept()
		if err != nil {
			return
		}
		defer in.Close()
		out, err := net.Dial("tcp", to.String())
		if err != nil {
			return
		}
		defer out.Close()
		go func() { _, _ = io.Copy(in, out) }()
		for b := make([]byte, 4096); err == nil; {
			var n int
			n, err = in.Read(b)
			edit(len(seen), b[:n])
			seen = append(seen, b[:n]...)
			_, _ = out.Write(b[:n])
		}
	}()
	return l.Local, record
}

// carry writes data to one end of a connection, reads it from the other, and closes both.
func carry(t *testing.T, from, to net.Conn, data []byte) ([]byte, error) {
	defer from.Close()
	defer to.Close()
	if _, err := from.Write(data); err != nil {
		t.Fatal(err)
	}
	got := make([]byte, len(data))
	n, err := io.ReadFull(to, got)
	return got[:n], err
}

func TestTLSHidesTheBytes(t *testing.T) {
	l := listenLocal(t)
	served := serve(t, l, secret, hello.To)
	text := []byte("the gradients of a private model")
	for _, useTLS := range []bool{false, true} {
		addr, record := tap(t, l.Local, func(int, []byte) {})
		if got, err := carry(t, dialTarget(t, Target{Addrs: []netip.AddrPort{addr}, TLS: useTLS}), <-served, text); !bytes.Equal(got, text) {
			t.Errorf("got %q, %v", got, err)
		}
		if visible := bytes.Contains(<-record, text); visible == useTLS {
			t.Errorf("with TLS %t, the text on the wire is visible: %t", useTLS, visible)
		}
	}
}

func TestTLSNoticesAChangedBit(t *testing.T) {
	l := listenLocal(t)
	served := serve(t, l, secret, hello.To)
	flip := func(at int, bit byte) netip.AddrPort {
		addr, _ := tap(t, l.Local, func(offset int, b []byte) {
			if at >= offset && at < offset+len(b) {
				b[at-offset] ^= bit
			}
		})
		return addr
	}
	const purposeAt, dataAt = 16, 10_000
	_, err := Dial(t.Context(), Target{Addrs: []netip.AddrPort{flip(purposeAt, purposeTLS)}, TLS: true}, secret, hello)
	if !errors.Is(err, ErrWrongSecret) {
		t.Errorf("with the request for TLS removed: %v", err)
	}
	dialled := dialTarget(t, Target{Addrs: []netip.AddrPort{flip(dataAt, 1)}, TLS: true})
	if got, err := carry(t, dialled, <-served, make([]byte, dataAt)); bytes.Contains(got, []byte{1}) || err == nil || errors.Is(err, io.EOF) {
		t.Errorf("with changed data: %d bytes, %v", len(got), err)
	}
}

func TestServeWaitsForItsHandlers(t *testing.T) {
	l, began := listenLocal(t), make(chan struct{})
	var ended atomic.Bool
	served := inBackground(func() error {
		Serve(l, secret, hello.To, func(c net.Conn, _ Hello) {
			close(began)
			time.Sleep(20 * time.Millisecond)
			c.Close()
			ended.Store(true)
		})
		return nil
	})
	dialTarget(t, Target{Addrs: []netip.AddrPort{l.Local}})
	<-began
	l.Close()
	<-served
	if !ended.Load() {
		t.Error("Serve has returned before its handler")
	}
}
