package tcp

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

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

// The peer's stripes end before its primary does, which has yet to acknowledge what the peer reads from it.
func TestTheEndOfOneSocketWaitsForTheAcknowledgementsOnAnother(t *testing.T) {
	for _, peerReads := range []bool{true, false} {
		withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
			peer, a := stripedPair(t, fourSockets, useTLS)
			l := inner(a)
			l.tuner.until = time.Hour
			if peerReads {
				l.endBy = backoff.Now() + time.Hour
			}
			written := len(a.Fill(t))
			inner(peer).out.closeAll()
			until(t, "the stripe has ended", func() bool {
				_, err := a.Read(make([]byte, 1), nil)
				check(t, err)
				return l.in.err != nil
			})
			if peerReads {
				_, err := peer.ReadAll(t, written)
				check(t, err)
			}
			if _, err := a.ReadAll(t, 1); err == nil || (a.Undelivered() == 0) != peerReads {
				t.Errorf("with a peer that reads: %t, the link ends with %d bytes undelivered, and the error %v", peerReads, a.Undelivered(), err)
			}
		})
	}
}
