package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
)

func withAndWithoutTLS(t *testing.T, test func(t *testing.T, useTLS bool)) {
	for _, useTLS := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS=", useTLS), func(t *testing.T) { test(t, useTLS) })
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scriptedPeer is a rank without a transport, whose side of the protocol the test performs.
type scriptedPeer struct {
	*linktest.Rank
	t     *testing.T
	other int
	dials chan net.Conn
}

// withScriptedPeer opens the transport of one rank, and returns the other rank as its peer.
func withScriptedPeer(t *testing.T, rank int, useTLS bool) (*linktest.End, *scriptedPeer) {
	ranks := linktest.TwoRanks(t, useTLS)
	p := newScriptedPeer(t, ranks[1-rank])
	return ranks[rank].Open(t, provider{}), p
}

func newScriptedPeer(t *testing.T, r *linktest.Rank) *scriptedPeer {
	p := &scriptedPeer{Rank: r, t: t, other: 1 - r.Rank, dials: make(chan net.Conn, 2*maxRetries)}
	p.Network.Listen(func(_ int, c net.Conn) {
		p.dials <- c
		<-t.Context().Done()
	})
	return p
}

// expectDial returns the next connection that the transport dials, which must be for a generation.
func (p *scriptedPeer) expectDial(want link.Generation) net.Conn {
	p.t.Helper()
	c := <-p.dials
	if g, err := readGeneration(c); g != want || err != nil {
		p.t.Fatalf("the dial is for generation %d, %v; want %d", g, err, want)
	}
	return c
}

func (p *scriptedPeer) reply(c net.Conn, answer byte) {
	p.t.Helper()
	_, err := c.Write([]byte{answer})
	check(p.t, err)
}

// dial dials a generation, and checks the transport's answer.
func (p *scriptedPeer) dial(g link.Generation, want byte) net.Conn {
	p.t.Helper()
	c, err := p.Network.Dial(p.t.Context(), p.other)
	check(p.t, err)
	p.t.Cleanup(func() { c.Close() })
	check(p.t, binary.Write(c, binary.BigEndian, g))
	var answer [1]byte
	if _, err := io.ReadFull(c, answer[:]); answer[0] != want || err != nil {
		p.t.Fatalf("the answer to generation %d is %d, %v; want %d", g, answer[0], err, want)
	}
	return c
}

// expectLink checks that the next event is the link of a generation, and that c is its other end.
func (p *scriptedPeer) expectLink(e *linktest.End, g link.Generation, c net.Conn) {
	p.t.Helper()
	_, err := c.Write([]byte("hello"))
	check(p.t, err)
	if err := e.Await(); err != nil || e.Generation != g {
		p.t.Fatalf("the event is of generation %d, with the error %v; want %d", e.Generation, err, g)
	}
	if got, err := e.ReadAll(p.t, 5); string(got) != "hello" {
		p.t.Fatalf("the link gave %q, %v", got, err)
	}
}

// ask has the transport begin to dial a generation.
func (p *scriptedPeer) ask(e *linktest.End, g link.Generation) {
	p.t.Helper()
	_, err := e.Transport.Connect(p.Resources.Rank, g)
	check(p.t, err)
}

func TestTheLowerRankKeepsItsOwnDial(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		e, peer := withScriptedPeer(t, 0, useTLS)
		peer.ask(e, 1)
		c := peer.expectDial(1)
		peer.dial(1, refused)
		peer.reply(c, accepted)
		peer.expectLink(e, 1, c)
	})
}

func TestTheHigherRankGivesUpItsOwnDial(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		e, peer := withScriptedPeer(t, 1, useTLS)
		peer.ask(e, 1)
		peer.reply(peer.expectDial(1), refused)
		own := peer.expectDial(1)
		peer.expectLink(e, 1, peer.dial(1, accepted))
		peer.reply(own, outdated)
		_, _ = io.ReadAll(own)        // it ends, with or without an error, once the answer has been read
		check(t, e.Transport.Close()) // so that all that its dial leads to has happened
		if got := e.Transport.(*socketTransport).states[0]; got != (progress{1, connected}) {
			t.Errorf("the state is %+v", got)
		}
	})
}

func setMaxWait(e *linktest.End, limit time.Duration) {
	h := e.Transport.(*socketTransport).handshakes
	h.mu.Lock()
	defer h.mu.Unlock()
	h.maxWait = limit
}

func TestALaterGenerationWaitsForTheAnswerToADial(t *testing.T) {
	e, peer := withScriptedPeer(t, 0, false)
	setMaxWait(e, time.Minute)
	peer.ask(e, 1)
	earlier := peer.expectDial(1)
	later, err := peer.Network.Dial(t.Context(), 0)
	check(t, err)
	defer later.Close()
	check(t, binary.Write(later, binary.BigEndian, link.Generation(2)))
	check(t, later.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	if _, err := later.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the later generation was answered first, with the error %v", err)
	}
	peer.reply(earlier, accepted)
	peer.expectLink(e, 1, earlier)
	peer.expectLink(e, 2, later)
}

// A write to a pipe waits for its reader, so the first handshake lasts until its answer is read.
func TestALaterGenerationWaitsForAnEarlierAcceptButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := &socketTransport{handshakes: newHandshakes(), states: map[int]progress{1: {9, connected}}}
		dial := func(g link.Generation) net.Conn {
			c, accepted := net.Pipe()
			t.Cleanup(func() { c.Close() })
			go transport.accept(1, accepted)
			check(t, binary.Write(c, binary.BigEndian, g))
			synctest.Wait()
			return c
		}
		waitForAnswer := func(c net.Conn) time.Duration {
			start := time.Now()
			_, err := c.Read(make([]byte, 1))
			check(t, err)
			return time.Since(start)
		}
		first := dial(1)
		if waited := waitForAnswer(dial(2)); waited != generationWait {
			t.Errorf("behind a handshake that does not end, the answer took %v", waited)
		}
		third := dial(3)
		if waited := waitForAnswer(first) + waitForAnswer(third); waited != 0 {
			t.Errorf("behind a handshake that ends, the answer took %v", waited)
		}
		synctest.Wait()
		if left := transport.handshakes.byPeer; len(left) > 0 {
			t.Errorf("the handshakes %v are left", left)
		}
	})
}

func TestALaterGenerationOvertakesADial(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		e, peer := withScriptedPeer(t, 0, useTLS)
		setMaxWait(e, 0)
		peer.ask(e, 1)
		peer.expectDial(1)
		peer.expectLink(e, 2, peer.dial(2, accepted))
	})
}

// The endpoint closes a link whose answer has come too late.
func TestTheAnswerToADialComesAfterALaterGenerationIsConnected(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		e, peer := withScriptedPeer(t, 0, useTLS)
		setMaxWait(e, 0)
		peer.ask(e, 1)
		late := peer.expectDial(1)
		peer.expectLink(e, 2, peer.dial(2, accepted))
		peer.reply(late, accepted)
		peer.expectLink(e, 1, late)
		peer.dial(2, outdated) // the late answer has not set the generation back
	})
}

func TestADialCatchesUpWithAPeerThatIsAhead(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		e, peer := withScriptedPeer(t, 1, useTLS)
		peer.ask(e, 1)
		peer.reply(peer.expectDial(1), outdated)
		peer.reply(peer.expectDial(2), outdated)
		c := peer.expectDial(3)
		peer.reply(c, accepted)
		peer.expectLink(e, 3, c)
	})
}

// A peer dials a connected generation again if the answer to its first dial was lost.
func TestAStaleDialIsOutdated(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		e, peer := withScriptedPeer(t, 1, useTLS)
		peer.expectLink(e, 2, peer.dial(2, accepted))
		peer.dial(1, outdated)
		peer.dial(2, outdated)
		peer.expectLink(e, 3, peer.dial(3, accepted))
	})
}

func TestAGenerationFailsAfterItsRetries(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
		e, peer := withScriptedPeer(t, 1, useTLS)
		peer.ask(e, 1)
		for range 1 + maxRetries {
			peer.expectDial(1).Close()
		}
		if err := e.Await(); err == nil || netauth.PeerIsGone(err) || e.Generation != 1 {
			t.Fatalf("generation %d gave the error %v", e.Generation, err)
		}
		peer.dial(1, outdated)
		peer.expectLink(e, 2, peer.dial(2, accepted))
	})
}

func TestAPeerThatExitsDuringADialIsGone(t *testing.T) {
	for name, answer := range map[string][]byte{"before it answers": nil, "after it has refused": {refused}} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutTLS(t, func(t *testing.T, useTLS bool) {
				e, peer := withScriptedPeer(t, 1, useTLS)
				peer.ask(e, 1)
				c := peer.expectDial(1)
				peer.StopListening()
				_, err := c.Write(answer)
				check(t, err)
				c.Close()
				if err := e.Await(); !netauth.PeerIsGone(err) || e.Generation != 1 {
					t.Errorf("generation %d gave the error %v", e.Generation, err)
				}
			})
		})
	}
}

func TestCloseEndsADialThatGetsNoAnswer(t *testing.T) {
	e, peer := withScriptedPeer(t, 0, false)
	peer.ask(e, 0)
	c := peer.expectDial(0)
	check(t, e.Transport.Close())
	if n, err := c.Read(make([]byte, 1)); err == nil {
		t.Errorf("the connection gave %d more bytes", n)
	}
	if _, err := e.Transport.Connect(1, 1); err == nil {
		t.Error("a closed transport dials")
	}
}

func TestAPeerThatSendsNoGenerationIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, silent := net.Pipe()
		defer c.Close()
		defer silent.Close()
		transport := &socketTransport{states: map[int]progress{}}
		transport.accept(1, c)
		if len(transport.states) > 0 {
			t.Errorf("the states are %v", transport.states)
		}
	})
}
