package tcp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/netauth"
)

// forever is a sleep that only a fault lets run out.
const forever = time.Hour

func detach(t testing.TB, c net.Conn) *Conn {
	detached, err := Detach(c)
	if err != nil {
		t.Fatal(err)
	}
	return detached
}

func closeNow(conns ...*Conn) {
	for _, c := range conns {
		_ = c.Close(time.Now())
	}
}

func pair(t testing.TB, useTLS bool) (a, b *Conn) {
	l, err := netauth.Binding{}.ListenLocal()
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	secret, served := netauth.NewSecret(), make(chan net.Conn, 1)
	go netauth.Serve(l, secret, 1, func(c net.Conn, _ netauth.Hello) { served <- c })
	route := netauth.Route{Addrs: []netip.AddrPort{l.Local}, TLS: useTLS}
	dialled, err := netauth.Dial(t.Context(), route, secret, netauth.Hello{To: 1})
	if err != nil {
		t.Fatal(err)
	}
	return detach(t, dialled), detach(t, <-served)
}

func bothWays(t *testing.T, test func(t *testing.T, a, b *Conn)) {
	for _, useTLS := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS=", useTLS), func(t *testing.T) {
			a, b := pair(t, useTLS)
			test(t, a, b)
		})
	}
}

func random(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

// writeAll cuts data into heads and bodies of any length.
func writeAll(t *testing.T, c *Conn, data []byte) {
	var p Poller
	for len(data) > 0 {
		end := 1 + rand.IntN(min(len(data), 200_000))
		cut := rand.IntN(min(end, 100) + 1)
		n, err := c.Write(data[:cut], data[cut:end])
		if err != nil {
			t.Error(err)
			return
		}
		if data = data[n:]; n == 0 {
			p.Add(c, false, true)
			p.Sleep(forever)
		}
	}
}

// readAll sleeps before every read, which is into two buffers of any length.
func readAll(c *Conn, size int) ([]byte, error) {
	var p Poller
	data := make([]byte, size)
	for done := 0; done < size; {
		p.Add(c, true, false)
		p.Sleep(forever)
		end := done + 1 + rand.IntN(min(size-done, 50_000))
		cut := done + rand.IntN(end-done+1)
		n, err := c.Read(data[done:cut], data[cut:end])
		if done += n; err != nil {
			return data[:done], err
		}
	}
	return data, nil
}

// stuff writes until the connection takes no more, and returns what it has taken.
func stuff(t *testing.T, c *Conn) []byte {
	if err := unix.SetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 64<<10); err != nil {
		t.Fatal(err)
	}
	data := random(16 << 20)
	for taken := 0; ; {
		n, err := c.Write(nil, data[taken:taken+50_000])
		if err != nil {
			t.Fatal(err)
		}
		if taken += n; n == 0 {
			return data[:taken]
		}
	}
}

func TestBytesArriveInOrderAndThenEOF(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b *Conn) {
		defer closeNow(b)
		if n, err := b.Read(make([]byte, 1), nil); n != 0 || err != nil {
			t.Fatalf("an empty connection gave %d, %v", n, err)
		}
		want := random(8 << 20)
		go func() {
			writeAll(t, a, want)
			_ = a.Close(time.Now().Add(forever))
		}()
		if got, err := readAll(b, len(want)+1); !bytes.Equal(got, want) || !errors.Is(err, io.EOF) {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
	})
}

func TestWhatIsTakenArrivesWithoutFurtherCalls(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b *Conn) {
		defer closeNow(a, b)
		want := stuff(t, a)
		if got, err := readAll(b, len(want)); !bytes.Equal(got, want) {
			t.Errorf("got %d of %d bytes, %v", len(got), len(want), err)
		}
	})
}

func TestCloseDeliversWhatWasTaken(t *testing.T) {
	bothWays(t, func(t *testing.T, a, b *Conn) {
		defer closeNow(b)
		want := stuff(t, a)
		go func() { _ = a.Close(time.Now().Add(forever)) }()
		if got, err := readAll(b, len(want)+1); !bytes.Equal(got, want) || !errors.Is(err, io.EOF) {
			t.Errorf("got %d of %d bytes, %v", len(got), len(want), err)
		}
	})
}

func TestPollerSleepsOnlyWhenNothingIsWaiting(t *testing.T) {
	a, b := pair(t, true)
	defer closeNow(a, b)
	for _, record := range []string{"one", "two"} {
		if n, err := a.Write([]byte(record), nil); n != 3 {
			t.Fatal(err)
		}
	}
	for _, want := range []byte("onetwo") {
		if got, err := readAll(b, 1); err != nil || got[0] != want {
			t.Fatalf("got %q, %v, want %c", got, err, want)
		}
	}
	var p Poller
	n, err := b.Read(make([]byte, 1), nil)
	if p.Add(b, true, false); n != 0 || err != nil || p.ready {
		t.Errorf("with all read: %d bytes, %v, and the poller is ready: %t", n, err, p.ready)
	}
}

// echo moves a message from a to b by polling.
func echo(t testing.TB, a, b *Conn, head, body []byte) {
	for sent, got := 0, 0; got < len(head)+len(body); {
		var errs [2]error
		var n int
		if sent < len(head)+len(body) {
			n, errs[0] = a.Write(head[min(sent, len(head)):], body[max(sent-len(head), 0):])
			sent += n
		}
		n, errs[1] = b.Read(head, body)
		if got += n; errs != [2]error{} {
			t.Fatal(errs[0], errs[1])
		}
	}
}

func TestThePlainPathAllocatesNothing(t *testing.T) {
	a, b := pair(t, false)
	defer closeNow(a, b)
	head, body := make([]byte, 32), make([]byte, 1000)
	if n := testing.AllocsPerRun(100, func() { echo(t, a, b, head, body) }); n != 0 {
		t.Errorf("%v allocations a message", n)
	}
}

func BenchmarkMessage(b *testing.B) {
	for _, size := range []int{8, 1 << 20} {
		for _, useTLS := range []bool{false, true} {
			b.Run(fmt.Sprint(size, "/TLS=", useTLS), func(b *testing.B) {
				from, to := pair(b, useTLS)
				defer closeNow(from, to)
				head, body := make([]byte, 32), make([]byte, size)
				b.SetBytes(int64(size))
				b.ReportAllocs()
				for b.Loop() {
					echo(b, from, to, head, body)
				}
			})
		}
	}
}
