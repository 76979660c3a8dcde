package tcp

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		linktest.Run(t, func() link.Provider { return provider{SendBuffer: 64 << 10} }, useTLS)
	})
}

func pair(t testing.TB, options provider, useTLS bool) (a, b *linktest.End) {
	return linktest.Connected(t, linktest.TwoRanks(t, useTLS), options)
}

func TestBufferSizesReachBothSockets(t *testing.T) {
	const send, receive = 24 << 10, 40 << 10
	a, b := pair(t, provider{SendBuffer: send, ReceiveBuffer: receive}, false)
	for _, end := range []*linktest.End{a, b} {
		for option, want := range map[int]int{unix.SO_SNDBUF: send, unix.SO_RCVBUF: receive} {
			if runtime.GOOS == "linux" {
				want *= 2 // the kernel adds as much again for its bookkeeping
			}
			if got, err := unix.GetsockoptInt(end.Link.(*peerLink).out.primary.fd, unix.SOL_SOCKET, option); got != want {
				t.Errorf("socket option %d is %d, %v; want %d", option, got, err, want)
			}
		}
	}
}

func TestBadBufferSizesAreRefused(t *testing.T) {
	for _, options := range []provider{{SendBuffer: -1}, {ReceiveBuffer: -1}, {SendBuffer: 2 << 30}, {ReceiveBuffer: 2 << 30}} {
		if err := options.Check(); err == nil || !strings.Contains(err.Error(), "want sizes from 0 to") {
			t.Errorf("%+v gave the error %v", options, err)
		}
	}
}

func TestATLSLinkEncryptsAndRefusesForeignBytes(t *testing.T) {
	const text = "the gradients of a private model"
	a, b := pair(t, provider{}, true)
	a.WriteAll(t, []byte(text))
	onWire := make([]byte, 1000)
	for n := 0; n < len(text); {
		more, err := b.Link.(*peerLink).out.primary.readPlain(onWire[n:], nil)
		if err != nil {
			t.Fatal(err)
		}
		n += more
	}
	if strings.Contains(string(onWire), text[:12]) || strings.Contains(string(onWire), text[20:]) {
		t.Error("the text is visible on the wire")
	}
	if _, err := b.Link.(*peerLink).out.primary.writePlain([]byte(text), nil); err != nil {
		t.Fatal(err)
	}
	if got, err := a.ReadAll(t, len(text)); len(got) > 0 || err == nil || errors.Is(err, io.EOF) {
		t.Errorf("bytes that were not encrypted gave %q, %v", got, err)
	}
}

func TestUndeliveredCoversAllThatThePeerCannotRead(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		for _, receive := range []int{70 << 10, 90 << 10, 110 << 10} {
			a, b := pair(t, provider{SendBuffer: 64 << 10, ReceiveBuffer: receive}, useTLS)
			b.WriteAll(t, []byte("unread")) // so that closing a resets the connection
			b.AwaitDelivery(t)
			written := len(a.Fill(t))
			undelivered := a.Undelivered()
			check(t, a.CloseLink())
			got, err := b.ReadAll(t, written+1)
			if lost := written - len(got); err == nil || lost > undelivered {
				t.Errorf("%d of %d bytes were lost with the error %v, and %d were undelivered", lost, written, err, undelivered)
			}
		}
	})
}

func TestATLSRecordIsUndeliveredUntilItsLastByteArrives(t *testing.T) {
	const size = 500
	for records := 1; records <= 2; records++ {
		a, b := pair(t, provider{}, true)
		socket := a.Link.(*peerLink).out.primary
		stream := socket.tls
		_, err := stream.tls.Write(make([]byte, size))
		check(t, err)
		stream.sent, err = socket.writePlain(stream.records.out[:len(stream.records.out)-1], nil)
		check(t, err)
		for range records - 1 {
			_, err = stream.tls.Write([]byte{0})
			check(t, err)
		}
		stream.stop()
		for unsent(socket.fd) > 0 {
			time.Sleep(time.Millisecond)
		}
		if n, err := b.Read(make([]byte, size), nil); n != 0 || err != nil || a.Undelivered() < size+records-1 {
			t.Errorf("of %d records, the peer read %d bytes, %v, and %d are undelivered", records, n, err, a.Undelivered())
		}
	}
}

func TestBytesWrittenToAClosedPeerStayUndelivered(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs a socket that still counts its bytes after a reset")
	}
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		const text = "too late"
		a, b := pair(t, provider{}, useTLS)
		check(t, b.CloseLink())
		_, writeErr := a.Write([]byte(text), nil)
		_, readErr := a.ReadAll(t, 1)
		if n := a.Undelivered(); n < len(text) || writeErr != nil || readErr == nil {
			t.Errorf("%d bytes are undelivered, and the errors are %v and %v", n, writeErr, readErr)
		}
	})
}

// echo moves a message from a to b by polling.
func echo(t testing.TB, a, b link.Link, head, body []byte) {
	for sent, got := 0, 0; got < len(head)+len(body); {
		var errs [2]error
		var n int
		if sent < len(head)+len(body) {
			n, errs[0] = a.Write(head[min(sent, len(head)):], body[max(sent-len(head), 0):])
			sent += n
		}
		n, errs[1] = b.Read(head, body)
		got += n
		if errs != [2]error{} {
			t.Fatal(errs[0], errs[1])
		}
	}
}

func TestOnlyAShortWriteIsJoined(t *testing.T) {
	a, b := pair(t, provider{}, false)
	head, s := make([]byte, 32), a.Link.(*peerLink).out.primary
	for _, size := range []int{joinUpTo, joinUpTo + 1} {
		s.joined = s.joined[:0]
		echo(t, a.Link, b.Link, head, make([]byte, size-len(head)))
		if joined := len(s.joined) == size; joined != (size == joinUpTo) {
			t.Errorf("%d of %d bytes have been joined", len(s.joined), size)
		}
	}
}

func TestThePlainPathAllocatesNothing(t *testing.T) {
	a, b := pair(t, provider{}, false)
	head, body := make([]byte, 32), make([]byte, 1000)
	if n := testing.AllocsPerRun(100, func() { echo(t, a, b, head, body) }); n != 0 {
		t.Errorf("%v allocations a message", n)
	}
}

func BenchmarkMessage(b *testing.B) {
	for _, size := range []int{8, 1 << 20} {
		for _, useTLS := range []bool{false, true} {
			b.Run(fmt.Sprint(size, "/TLS=", useTLS), func(b *testing.B) {
				from, to := pair(b, provider{}, useTLS)
				head, body := make([]byte, 32), make([]byte, size)
				b.SetBytes(int64(size))
				b.ReportAllocs()
				for b.Loop() {
					echo(b, from.Link, to.Link, head, body)
				}
			})
		}
	}
}
