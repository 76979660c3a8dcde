package tcp

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const testStripes = 4

var fourSockets = provider{Sockets: testStripes, SendBuffer: 64 << 10, ReceiveBuffer: 64 << 10}

func inner(e *linktest.End) *peerLink { return e.Link.(*peerLink) }

func randomBytes(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(b)
	return b
}

// until calls step until it reports true.
func until(t *testing.T, what string, step func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !step(); backoff.Rest(50 * time.Microsecond) {
		if time.Now().After(end) || t.Failed() {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func upkeepNow(l *peerLink) {
	l.nextUpkeep = 0
	l.upkeep(backoff.Now())
}

// dialNow has a link with a fixed number of sockets dial them as after a long write, and waits for the outcome.
func dialNow(l *peerLink) {
	l.tuner.until = 0
	l.noteLongWrite(backoff.Now(), backoff.Now())
	for l.dialling && l.err == nil {
		backoff.Rest(50 * time.Microsecond)
		upkeepNow(l)
	}
}

// stripedPair returns a link whose first end sends on stripes, to which the second has followed it.
func stripedPair(t *testing.T, options provider, useTLS bool) (a, b *linktest.End) {
	a, b = pair(t, options, useTLS)
	dialNow(inner(a))
	move(t, a, b, []byte("start"))
	until(t, "the peer has followed", func() bool {
		upkeepNow(inner(a))
		return inner(a).out.followed
	})
	return a, b
}

// move sends data from a to b in long writes, and checks what arrives.
func move(t *testing.T, a, b *linktest.End, data []byte) {
	t.Helper()
	got, sent, received := make([]byte, len(data)), 0, 0
	until(t, "all has arrived", func() bool {
		for moved := true; moved && received < len(data); {
			var wrote int
			var writeErr error
			if sent < len(data) {
				wrote, writeErr = a.Write(nil, data[sent:min(sent+512<<10, len(data))])
			}
			read, readErr := b.Read(got[received:], nil)
			check(t, errors.Join(writeErr, readErr))
			sent, received, moved = sent+wrote, received+read, wrote+read > 0
		}
		return received == len(data)
	})
	if !bytes.Equal(got, data) {
		t.Fatal("the bytes are damaged")
	}
}

// stripedAtOnce is the transport with links that move to stripes before their first write.
type stripedAtOnce struct {
	provider
	link.Events
	t *testing.T
}

func (p stripedAtOnce) Open(r link.Resources) (link.Transport, error) {
	p.Events = r.Events
	r.Events = p
	return p.provider.Open(r)
}

func (p stripedAtOnce) Connected(peer int, g link.Generation, l link.Link) {
	p.Events.Connected(peer, g, stripingLink{l.(*peerLink), p.t})
}

type stripingLink struct {
	*peerLink
	t *testing.T
}

func (l stripingLink) Write(head, body []byte) (int, error) {
	if l.serial == 0 {
		dialNow(l.peerLink)
		if len(l.out.live) != testStripes {
			l.t.Errorf("the link has %d stripes, and the error %v", len(l.out.live), l.err)
		}
	}
	return l.peerLink.Write(head, body)
}

func TestConformanceOfStripedLinks(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		linktest.Run(t, func() link.Provider { return stripedAtOnce{provider: fourSockets, t: t} }, useTLS)
	})
}

func TestALongWriteOpensTheSocketsAndAllCarryTheStream(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		a, b := pair(t, fourSockets, useTLS)
		l, data := inner(a), randomBytes(512<<10)
		for range 20 {
			move(t, a, b, data[:longWrite-1])
		}
		if l.serial != 0 {
			t.Fatal("short writes have opened sockets")
		}
		until(t, "all stripes carry the stream", func() bool {
			move(t, a, b, data)
			return len(l.out.live) == testStripes && !slices.ContainsFunc(l.out.live, func(s *outStripe) bool { return s.written < minTurn })
		})
		onPrimary := l.out.primary.written
		move(t, a, b, data)
		if l.out.primary.written != onPrimary || inner(b).serial != 0 {
			t.Error("the primary still carries the stream, or the receiver has opened sockets too")
		}
		if slices.ContainsFunc(l.out.live, func(s *outStripe) bool { return (s.tls != nil) != useTLS }) {
			t.Error("a stripe differs from the primary in its use of TLS")
		}
	})
}

func TestTheStreamSurvivesChangesOfItsSockets(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		const rounds, part = 12, 100_000
		a, b := pair(t, fourSockets, useTLS)
		l, data := inner(a), randomBytes(3*rounds*part)
		var reading sync.WaitGroup
		defer reading.Wait()
		reading.Go(func() {
			if got, err := b.ReadAll(t, len(data)+1); !bytes.Equal(got, data) || !errors.Is(err, io.EOF) {
				t.Errorf("got %d of %d bytes, which are equal: %t, and the error %v", len(got), len(data), bytes.Equal(got, data), err)
			}
		})
		defer func() { check(t, a.CloseLink()) }()
		for round := range slices.Chunk(data, 3*part) {
			dialNow(l)
			a.WriteAll(t, round[:part])
			if len(l.out.live) < 2 {
				t.Fatalf("there are %d stripes, and the error %v", len(l.out.live), l.err)
			}
			l.out.retire(l.out.live[rand.IntN(len(l.out.live))])
			l.dialledFor = 0
			dialNow(l)
			a.WriteAll(t, round[part:2*part])
			l.tuner.giveUp(backoff.Now())
			upkeepNow(l)
			a.WriteAll(t, round[2*part:])
			until(t, "the stripes are closed", func() bool {
				upkeepNow(l)
				return l.sendsPlainly()
			})
		}
		a.AwaitDelivery(t)
		until(t, "the peer has closed its ends", func() bool { return openStripes.Load() == 0 })
	})
}

func limitRate(t *testing.T, fd, bytesPerSecond int) {
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MAX_PACING_RATE, bytesPerSecond); err != nil {
		t.Skip("needs a socket whose rate can be limited:", err)
	}
}

func TestASlowStripeIsRetired(t *testing.T) {
	a, b := stripedPair(t, provider{Sockets: testStripes}, false)
	l, data := inner(a), randomBytes(128<<10)
	slow := l.out.live[1]
	limitRate(t, slow.fd, 500_000)
	until(t, "the slow stripe is closed", func() bool {
		move(t, a, b, data)
		return !slices.Contains(l.out.open, slow)
	})
	l.dialledAt -= maxLife
	dialNow(l)
	if len(l.out.live) != testStripes {
		t.Errorf("it has not been replaced: there are %d stripes", len(l.out.live))
	}
	move(t, a, b, data)
}

func TestAStripeGetsLessOfTheStreamAfterAReport(t *testing.T) {
	a, _ := stripedPair(t, provider{Sockets: testStripes}, false)
	o := &inner(a).out
	slow, other := o.live[1], o.live[2]
	o.slowDown(slow, 64)
	for range 2 * testStripes {
		_, err := o.write(nil, make([]byte, minTurn))
		check(t, err)
	}
	if part := float64(slow.written) / float64(other.written); part < 0.6 || part > 0.9 {
		t.Errorf("after a report of a quarter, it has got %d bytes, and another %d", slow.written, other.written)
	}
}

func TestALinkTakesStripesByItselfWhereAFlowIsLimited(t *testing.T) {
	a, b := pair(t, provider{}, false)
	l, data := inner(a), randomBytes(1<<20)
	limitRate(t, l.out.primary.fd, 10e6)
	until(t, "stripes are found to be faster", func() bool {
		move(t, a, b, data)
		return l.tuner.proven() && len(l.out.live) > 1
	})
}

func TestALateReceiverGetsNoStripes(t *testing.T) {
	a, b := pair(t, provider{SendBuffer: 256 << 10, ReceiveBuffer: 256 << 10}, false)
	for range 2 * limitedWindows {
		want := a.Fill(t)
		time.Sleep(minWindow)
		if _, err := b.ReadAll(t, len(want)); err != nil {
			t.Fatal(err)
		}
	}
	if l := inner(a); l.serial != 0 || l.primaryUsage.busy == 0 {
		t.Errorf("the link has dialled %d times, with the usage %+v", l.serial, l.primaryUsage)
	}
}

func TestTheStripedPathAllocatesNothing(t *testing.T) {
	a, b := stripedPair(t, provider{Sockets: testStripes}, false)
	head, body := make([]byte, 32), make([]byte, 1000)
	if n := testing.AllocsPerRun(100, func() { echo(t, a, b, head, body) }); n != 0 {
		t.Errorf("%v allocations a message", n)
	}
}

func TestShortMessagesGoStraightToThePrimary(t *testing.T) {
	a, b := pair(t, provider{}, false)
	const messages, size = 100, 1000
	for range messages {
		echo(t, a, b, nil, make([]byte, size))
	}
	for _, l := range []*peerLink{inner(a), inner(b)} {
		if l.sampledAt != 0 || l.nextUpkeep != 0 {
			t.Error("a link has been measured or polled")
		}
	}
	if got := inner(a).out.primary.written; got != messages*size {
		t.Errorf("the primary has carried %d bytes, want %d", got, messages*size)
	}
}
