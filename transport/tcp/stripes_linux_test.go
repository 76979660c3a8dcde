package tcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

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

// reset resets a connection. On Linux, connecting to an address of the family AF_UNSPEC does that.
func reset(t *testing.T, s *socket) {
	var unspecified unix.RawSockaddr
	if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(s.fd), uintptr(unsafe.Pointer(&unspecified)), unsafe.Sizeof(unspecified)); errno != 0 {
		t.Skip("needs a connection that can be reset:", errno)
	}
}

func TestASocketThatIsCutEndsTheLinkAtBothEnds(t *testing.T) {
	for name, choose := range map[string]func(a, b *peerLink) *socket{
		"the primary":                      func(a, _ *peerLink) *socket { return a.out.primary },
		"the stripe that is written":       func(a, _ *peerLink) *socket { return a.out.current.socket },
		"the stripe that is read":          func(_, b *peerLink) *socket { return b.in.current.socket },
		"a stripe that waits for its turn": func(a, _ *peerLink) *socket { return a.out.live[2].socket },
		"the receiver's end of such a one": func(a, b *peerLink) *socket { return b.joins.offered[a.out.live[2].slot] },
	} {
		for _, full := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/full=", full), func(t *testing.T) {
				withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
					a, b := stripedPair(t, fourSockets, useTLS)
					var written []byte
					if full {
						written = a.Fill(t)
					}
					reset(t, choose(inner(a), inner(b)))
					if _, err := a.ReadAll(t, 1); err == nil {
						t.Error("the sender has got no error")
					}
					if _, err := a.Write([]byte{1}, nil); err == nil {
						t.Error("the sender can still write")
					}
					check(t, a.CloseLink())
					if got, err := b.ReadAll(t, len(written)+1); err == nil || !bytes.HasPrefix(written, got) {
						t.Errorf("the receiver has got %d bytes, which are right: %t, and the error %v", len(got), bytes.HasPrefix(written, got), err)
					}
				})
			})
		}
	}
}

// awaitEvent waits until poll reports an event for a socket.
func awaitEvent(t *testing.T, s *socket, event int16) {
	until(t, "the socket has the event", func() bool {
		fds := []unix.PollFd{{Fd: int32(s.fd), Events: event}}
		_, _ = unix.Poll(fds, 0) // after an error there is no event, and it is called again
		return fds[0].Revents&event != 0
	})
}

// retireUnnoticed retires a stripe and has the peer close it, while the sender does no upkeep.
func retireUnnoticed(t *testing.T, a, b *linktest.End, s *outStripe) {
	l := inner(a)
	l.nextUpkeep = backoff.Now() + time.Hour
	l.out.retire(s)
	move(t, a, b, []byte("the header of this retires it"))
	awaitEvent(t, s.socket, unix.POLLRDHUP)
}

func TestARetiredStripeMayBeResetAfterItsEnd(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		a, b := stripedPair(t, fourSockets, useTLS)
		l := inner(a)
		s := l.out.live[2]
		// The peer's kernel forgets the closed socket, and then resets the sender's at its next keepalive probe.
		// By default that takes over a minute.
		check(t, unix.SetsockoptInt(inner(b).joins.offered[s.slot].fd, unix.IPPROTO_TCP, unix.TCP_LINGER2, -1))
		check(t, unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 1))
		retireUnnoticed(t, a, b, s)
		awaitEvent(t, s.socket, unix.POLLHUP)
		upkeepNow(l)
		if l.err != nil || slices.Contains(l.out.open, s) {
			t.Fatalf("the link has %d sockets open, and the error %v", len(l.out.open), l.err)
		}
		move(t, a, b, randomBytes(1<<20))
	})
}

func TestARetiredStripeMayEndBeforeTheFirstReportArrives(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		a, b := pair(t, fourSockets, useTLS)
		l := inner(a)
		dialNow(l)
		lead, s := l.out.live[0], l.out.live[2]
		retireUnnoticed(t, a, b, s)
		until(t, "the report is taken away, as if its packet were lost", func() bool {
			n, err := lead.Read(make([]byte, 64), nil)
			check(t, err)
			return n > 0
		})
		upkeepNow(l)
		if l.err != nil || slices.Contains(l.out.open, s) {
			t.Fatalf("the link has %d sockets open, and the error %v", len(l.out.open), l.err)
		}
		move(t, a, b, randomBytes(1<<20))
	})
}

func TestAllThatFollowsAnUndeliveredByteIsUndelivered(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		a, b := pair(t, fourSockets, useTLS)
		l := inner(a)
		l.tuner.until = time.Hour
		written := len(a.Fill(t))
		dialNow(l)
		a.WriteAll(t, make([]byte, 2*minTurn))
		until(t, "the stripes have delivered", func() bool {
			return !slices.ContainsFunc(l.out.live, func(s *outStripe) bool { return s.Undelivered() > 0 })
		})
		if got := a.Undelivered(); got <= 2*minTurn {
			t.Errorf("%d bytes are undelivered, although the primary is full", got)
		}
		_, err := b.ReadAll(t, written+2*minTurn)
		check(t, err)
		a.AwaitDelivery(t)
	})
}

// failingNetwork fails all dials after some.
type failingNetwork struct {
	link.Network
	left *atomic.Int32
}

func (n failingNetwork) Dial(ctx context.Context, peer int) (net.Conn, error) {
	if n.left.Add(-1) < 0 {
		return nil, unix.ECONNREFUSED
	}
	return n.Network.Dial(ctx, peer)
}

func TestStripesThatCannotBeOpenedOnlyCostSpeed(t *testing.T) {
	for name, c := range map[string]struct {
		dials, peerSockets, want int
	}{
		"no dial works":         {dials: 0},
		"only the lead opens":   {dials: 1},
		"three open":            {dials: 3, want: 3},
		"the peer has only one": {dials: testStripes, peerSockets: 1},
	} {
		t.Run(name, func(t *testing.T) {
			ranks, left := linktest.TwoRanks(t, false), new(atomic.Int32)
			left.Store(int32(1 + c.dials))
			ranks[0].Network = failingNetwork{ranks[0].Network, left}
			a, b := ranks[0].Open(t, fourSockets), ranks[1].Open(t, provider{Sockets: c.peerSockets})
			a.Connect(t, 0)
			b.Accept(t)
			dialNow(inner(a))
			if got := len(inner(a).out.open); got != c.want {
				t.Errorf("there are %d stripes, want %d", got, c.want)
			}
			until(t, "no other socket is open", func() bool {
				_, err := b.Read(make([]byte, 1), nil)
				check(t, err)
				return int(openStripes.Load()) == 2*c.want
			})
			move(t, a, b, randomBytes(1<<20))
		})
	}
}

func limitDescriptors(t *testing.T, most uint64) {
	var files unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: most, Max: files.Max}))
	t.Cleanup(func() { check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &files)) })
}

func TestStripesLeaveTheJobItsDescriptors(t *testing.T) {
	const limit = 200
	for name, c := range map[string]struct{ ranks, files, otherLinks, want int }{
		"a small job":                {ranks: 2, want: (limit - 2*descriptorsPerRank) / 8},
		"other links want their own": {ranks: 2, otherLinks: 3, want: (limit - 2*descriptorsPerRank) / 8 / 4},
		"a job of many ranks":        {ranks: limit / descriptorsPerRank},
		"a program with many files":  {ranks: 2, files: limit / 2},
	} {
		t.Run(name, func(t *testing.T) {
			limitDescriptors(t, limit)
			ranks := linktest.TwoRanks(t, false)
			ranks[0].Size, ranks[1].Size = c.ranks, c.ranks
			a, b := linktest.Connected(t, ranks, provider{Sockets: maxStripes})
			l := inner(a)
			l.transport.striping.Add(int32(c.otherLinks))
			for range c.files {
				fd, err := unix.Dup(l.out.primary.fd)
				check(t, err)
				defer unix.Close(fd)
			}
			dialNow(l)
			if got := len(l.out.open); got != c.want {
				t.Errorf("there are %d stripes, want %d", got, c.want)
			}
			move(t, a, b, randomBytes(1<<20))
		})
	}
}

func TestARankThatIsShortOfDescriptorsRefusesStripes(t *testing.T) {
	ranks := linktest.TwoRanks(t, false)
	ranks[1].Size = maxDescriptors
	a, b := linktest.Connected(t, ranks, fourSockets)
	dialNow(inner(a))
	move(t, a, b, randomBytes(1<<20))
	if l := inner(a); l.serial != 1 || !l.sendsPlainly() {
		t.Errorf("after %d dials there are %d stripes", l.serial, len(l.out.open))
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
