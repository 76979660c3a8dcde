package p2p

import (
	"errors"
	"syscall"
	"testing"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/match"
)

func TestWhatAPeerSentBeforeItEndedArrives(t *testing.T) {
	for name, c := range map[string]struct {
		rings     bool
		end       func(*job)
		want      PeerState
		inContext error // in which it has announced a message
	}{
		"a fin":                   {false, func(j *job) { check(j.t, j.from.Close()) }, Left, ErrPeerClosed},
		"a link that ends":        {false, func(j *job) { j.fabric.Kill(0) }, Died, ErrPeerGone},
		"a neighbour that leaves": {true, func(j *job) { j.to.SetPeerState(0, Left) }, Left, ErrPeerGone},
		"a neighbour that dies":   {true, func(j *job) { j.to.SetPeerState(0, Died) }, Died, ErrPeerGone},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, options{rings: c.rings})
			j.send(0, source(short))
			j.send(1, source(long))
			never := recv(j.to.Context(9), 0, 0, space(1))
			c.end(j)
			j.finish(ErrPeerGone, never)
			dst := space(short)
			j.finish(nil, j.recv(0, dst))
			j.finish(c.inContext, j.recv(0, dst), probe(j.in, 0, 0), j.recv(1, space(1)))
			j.finish(ErrPeerGone, recv(j.to.Context(1), 0, 0, dst), send(j.to.Context(2), 0, 0, dst))
			if state := j.to.PeerState(0); state != c.want || !j.holds(dst, content) {
				t.Errorf("the peer's state is %d, want %d; or a message is damaged", state, c.want)
			}
			if _, _, err := j.to.Context(3).Peek(match.Key{}); !errors.Is(err, ErrPeerGone) || !errors.Is(j.to.Context(4).PeerErr(0), ErrPeerGone) {
				t.Errorf("Peek returns the error %v, or PeerErr another", err)
			}
		})
	}
}

func TestAPeerStateOnlyAdvances(t *testing.T) {
	j := newJob(t, options{ranks: 3})
	for _, c := range []struct {
		rank      int
		set, want PeerState
	}{{1, Gone, Gone}, {1, Left, Left}, {1, Died, Left}, {1, Gone, Left}, {2, Died, Died}, {2, Left, Died}} {
		j.from.SetPeerState(c.rank, c.set)
		if got := j.from.PeerState(c.rank); got != c.want {
			t.Errorf("after %d, rank %d has the state %d, want %d", c.set, c.rank, got, c.want)
		}
	}
}

func TestADeadPeerIsFoundByDialling(t *testing.T) {
	j := newPair(t, remote)
	j.fabric.Kill(1) // without a link, nothing shows whether it has closed
	if err := j.out.PeerErr(1); err != nil || j.from.PeerState(1) != Present {
		t.Fatalf("without a link, PeerErr is %v", err)
	}
	j.from.Link(1)
	eventually(t, "the dial to fail", func() bool { return errors.Is(j.out.PeerErr(1), ErrPeerGone) })
	if state := j.from.PeerState(1); state != Gone {
		t.Errorf("the peer's state is %d", state)
	}
}

func TestTheDeathOfTheSenderEndsTheReceive(t *testing.T) {
	for _, route := range routes {
		if route.where == self {
			continue
		}
		t.Run(route.String(), func(t *testing.T) {
			owner := newPair(t, route.where)
			dst := owner.buffer(route.dst, blank[:route.size])
			for steps, ended := 0, false; !ended && !t.Failed(); steps++ {
				j := newPair(t, route.where)
				j.write(dst, blank)
				s, r := j.send(0, j.buffer(route.src, content[:route.size])), j.recv(0, dst)
				ended = j.run(steps, s, r)
				j.fabric.Kill(0)
				j.checkEnded(r, ErrPeerGone)
				j.checkEnded(s, syscall.ENETDOWN)
				underWay{job: j, dst: dst, r: r}.checkWholeIfReceived()
				j.checkReleased()
			}
		})
	}
}

func TestAResetEndsBothRequests(t *testing.T) {
	atEveryStep(t, func(m underWay) {
		if m.from == m.to {
			m.finish(nil, m.s, m.r) // a rank's link to itself is never reset
			return
		}
		m.fabric.Cut(0, 1)
		m.checkEnded(m.s, errReset)
		m.checkEnded(m.r, errReset)
		m.checkWholeIfReceived()
		m.awaitNewLink()
	})
}

// awaitNewLink waits until ranks 0 and 1 both have the link of the fabric that follows a reset.
func (j *job) awaitNewLink() {
	j.t.Helper()
	j.until("the new link", func() bool {
		j.settle()
		g := j.fabric.Generation(0, 1)
		has := func(e *Endpoint, rank int) bool {
			return locked(e, func() bool { p := e.peer(rank); return p.link != nil && p.generation == g && !p.redialled })
		}
		return has(j.from, 1) && has(j.to, 0)
	})
}

func TestAResetFailsOnlyTheContextsThatUsedTheLink(t *testing.T) {
	j := newJob(t, options{ranks: 3})
	j.checkUsable()
	used, usedByPeer := j.recv(0, space(1)), recv(j.out, 1, 0, space(1))
	thirdRank := recv(j.in, 2, 0, space(1))

	j.useContext(1) // its only message is lost, so the receiver has never heard of it
	j.fabric.Delay(0, 1)
	j.finish(nil, j.send(0, source(1)))
	lost := j.recv(0, space(1))

	j.useContext(2)
	unused := j.recv(0, space(1))
	j.fabric.Cut(0, 1)
	j.finish(errReset, used, usedByPeer, lost, send(j.from.Context(1), 1, 0, source(1)))
	j.finish(nil, j.send(0, source(1)), unused, send(j.endpoints[2].Context(0), 1, 0, source(1)), thirdRank)
	j.useContext(3)
	j.checkUsable()
	if j.from.PeerState(1) != Present || j.to.PeerState(0) != Present || j.fabric.Generation(0, 1) != 1 {
		t.Errorf("a rank is no longer present, or the link has the generation %d", j.fabric.Generation(0, 1))
	}
	j.checkReleased()
}

func TestAMessageOfAClosedContextThatIsLostFailsItsReceive(t *testing.T) {
	j := newPair(t, remote)
	r := j.recv(0, space(1))
	j.fabric.Delay(0, 1)
	j.finish(nil, j.send(0, source(1)))
	j.out.Close()
	j.fabric.Cut(0, 1)
	j.finish(errReset, r)
}

func TestNoReceivePassesOverAMessageThatWasCutShort(t *testing.T) {
	j := newJob(t, options{capacity: short})
	s := j.send(0, source(2*short))
	j.to.DrainAll()
	j.fabric.Cut(0, 1)
	j.to.DrainAll()
	j.finish(errReset, j.recv(0, space(2*short)), s)
	j.checkReleased()
}

func TestTheCreditIsWholeOnANewLink(t *testing.T) {
	j := newJob(t, options{size: largeJob})
	j.exhaustCredit()
	old := j.in
	j.fabric.Cut(0, 1)
	j.awaitNewLink()
	old.Close() // the credit of its messages was that of the old link
	j.useContext(1)
	j.checkCreditIsBack()
	j.checkUsable()
}

func TestALaterContextDialsAgainAfterADialHasFailed(t *testing.T) {
	j := newPair(t, remote)
	j.fabric.FailDials(0, 1, syscall.EHOSTUNREACH)
	j.finish(syscall.EHOSTUNREACH, j.send(0, source(1)), recv(j.out, 1, 0, space(1)))
	j.fabric.FailDials(0, 1, nil)
	j.finish(syscall.EHOSTUNREACH, j.send(0, source(1)))
	if state := j.from.PeerState(1); state != Present {
		t.Errorf("the peer's state is %d", state)
	}
	j.useContext(1)
	j.checkUsable()
}

// refusing is a fabric whose Connect returns an error.
type refusing struct {
	*linktest.Fabric
	link.Transport
}

func (f refusing) Open(r link.Resources) (_ link.Transport, err error) {
	f.Transport, err = f.Fabric.Open(r)
	return f, err
}

func (refusing) Connect(int, link.Generation) (link.Link, error) { return nil, errTest }

func TestTheFirstRequestFailsIfItsLinkIsRefusedAtOnce(t *testing.T) {
	j := newJob(t, options{wrap: func(f *linktest.Fabric) link.Provider { return refusing{Fabric: f} }})
	for _, r := range []*Request{j.send(0, source(1)), j.recv(0, space(1))} {
		if !r.Done() || !errors.Is(r.Err, errTest) {
			t.Errorf("the request is done: %t, with the error %v", r.Done(), r.Err)
		}
	}
	if _, _, err := j.to.Context(1).Peek(match.Key{}); !errors.Is(err, errTest) {
		t.Errorf("Peek returns the error %v", err)
	}
}

func TestLinksOverTCPAreResetAndClosed(t *testing.T) {
	j := newTCPPair(t)
	j.checkUsable()
	used := j.recv(0, space(1))
	j.from.lock()
	j.from.linkEnded(j.from.peer(1), syscall.ECONNRESET) // which closes the socket
	j.from.mu.Unlock()
	j.finish(errReset, used)

	j.useContext(1)
	j.checkUsable()
	s := j.send(0, source(short))
	j.finish(nil, s)
	j.out.Close()
	j.from.Context(0).Fail(errTest)
	j.from.Context(0).Close()
	check(t, j.from.Flush(hangLimit, hangLimit, func(int) {}))
	check(t, j.from.Close())
	j.finish(nil, j.recv(0, space(short)))
	j.finish(ErrPeerGone, j.recv(0, space(short)))
	j.finish(fault.ErrClosed, j.send(0, source(short)))
	if state := j.to.PeerState(0); state != Left {
		t.Errorf("the peer's state is %d", state)
	}
}
