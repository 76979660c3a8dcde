package p2p

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// checkEnded awaits a request, which has either succeeded or failed with one of some errors.
func (j *job) checkEnded(r *Request, allowed ...error) {
	j.t.Helper()
	j.await(r)
	if r.Err != nil && !slices.ContainsFunc(allowed, func(err error) bool { return errors.Is(r.Err, err) }) {
		j.t.Errorf("a request ended with %v, want one of %v", r.Err, allowed)
	}
}

// checkWholeIfReceived checks that a receive that has succeeded has got its message.
func (m underWay) checkWholeIfReceived() {
	m.t.Helper()
	if m.r.Err == nil && !m.holds(m.dst, content) {
		m.t.Error("the receive has succeeded without the message")
	}
}

func TestAFailedSendNoLongerReadsItsBuffer(t *testing.T) {
	atEveryStep(t, func(m underWay) {
		m.out.Fail(errTest)
		m.checkEnded(m.s, errTest)
		m.write(m.src, blank)
		m.settle()
		m.in.Fail(errTest)
		m.checkEnded(m.r, errTest)
		m.checkWholeIfReceived()
		m.useContext(1000)
		m.checkUsable()
	})
}

func TestAFailedReceiveNoLongerWritesItsBuffer(t *testing.T) {
	atEveryStep(t, func(m underWay) {
		m.in.Fail(errTest)
		m.checkEnded(m.r, errTest)
		m.checkWholeIfReceived()
		m.write(m.dst, blank)
		m.settle()
		if !m.holds(m.dst, blank) {
			m.t.Error("the buffer was written after the receive had ended")
		}
		m.out.Fail(errTest)
		m.checkEnded(m.s, errTest)
		m.useContext(1000)
		m.checkUsable()
	})
}

func hasClosed(e *Endpoint, context uint64) bool {
	return locked(e, func() bool {
		_, closed := e.closedContexts[context]
		return closed
	})
}

func TestClosingTheSendersContextEndsBothRequests(t *testing.T) {
	atEveryStep(t, func(m underWay) {
		var closed atomic.Bool
		go func() {
			m.out.Close()
			closed.Store(true)
		}()
		eventually(m.t, "the context to close", func() bool { return hasClosed(m.from, m.out.id) })
		m.until("the receiver to stop reading a loan", closed.Load)
		if !m.s.Done() {
			m.t.Fatal("the send has outlived Close")
		}
		m.write(m.src, blank)
		m.checkEnded(m.s, fault.ErrClosed)
		m.checkEnded(m.r, fault.ErrClosed, ErrPeerClosed)
		m.checkWholeIfReceived()
		if m.s.Err == nil && m.r.Err != nil && m.from != m.to {
			m.t.Errorf("the send has succeeded, and the receive has the error %v", m.r.Err)
		}
	})
}

func TestClosingTheReceiversContextEndsBothRequests(t *testing.T) {
	atEveryStep(t, func(m underWay) {
		m.in.Close()
		if !m.r.Done() {
			m.t.Fatal("the receive has outlived Close")
		}
		m.checkEnded(m.r, fault.ErrClosed)
		m.checkWholeIfReceived()
		m.write(m.dst, blank)
		m.settle()
		m.checkEnded(m.s, fault.ErrClosed, ErrPeerClosed)
		if !m.holds(m.dst, blank) || m.r.Err == nil && m.s.Err != nil && m.from != m.to {
			m.t.Errorf("the buffer was written after Close, or a send that was received has the error %v", m.s.Err)
		}
	})
}

func TestAContextThatHasEndedTakesNoRequests(t *testing.T) {
	for want, end := range map[error]func(*Context){fault.ErrClosed: (*Context).Close, errTest: func(c *Context) { c.Fail(errTest) }} {
		j := newPair(t, remote)
		j.finish(nil, j.send(0, source(1)))
		j.settle()
		start := func(c *Context) []*Request {
			return []*Request{recv(c, 0, 1, space(1)), recv(c, match.AnyPeer, 1, space(1)), probe(c, 0, 1), send(c, 0, 1, source(long))}
		}
		pending := start(j.in)
		end(j.in)
		j.in.Fail(errors.New("a later error"))
		for i, r := range slices.Concat(pending, start(j.in), start(j.to.Context(0)), []*Request{j.recv(0, space(1))}) {
			if !r.Done() || !errors.Is(r.Err, want) {
				t.Errorf("request %d is done: %t, with the error %v, want %v", i, r.Done(), r.Err, want)
			}
		}
		if _, found, err := j.in.Peek(match.Key{}); found || !errors.Is(err, want) {
			t.Errorf("Peek returns %t, %v", found, err)
		}
		if closed := hasClosed(j.to, 0); closed != errors.Is(want, fault.ErrClosed) {
			t.Errorf("after %v, the context is closed: %t", want, closed)
		}
	}
}

func TestAClosedContextRefusesOnlyMessagesThatWouldWait(t *testing.T) {
	j := newPair(t, neighbour)
	before := j.send(0, source(long))
	j.settle()
	j.in.Close()
	j.finish(ErrPeerClosed, before, j.send(0, source(long)), recv(j.out, 1, 0, space(1)))
	j.finish(nil, j.send(0, source(short)))

	j.useContext(1)
	j.in.Close()
	eager, lent := j.send(0, source(short)), j.send(0, j.buffer(shared, content[:lendFrom]))
	j.settle()
	j.finish(nil, eager, lent)
	after := j.send(0, source(long))
	j.settle()
	j.finish(ErrPeerClosed, after)
	j.checkReleased()
}

func TestAFailedContextTellsNoPeer(t *testing.T) {
	j := newPair(t, remote)
	before := j.send(0, source(long))
	j.settle()
	j.in.Fail(errTest)
	j.in.Close()
	after := j.send(0, source(long))
	j.settle()
	if before.Done() || after.Done() {
		t.Errorf("the sends have ended with %v and %v", before.Err, after.Err)
	}
}

func TestSayClosedFailsRequestsAfterWhatWasSent(t *testing.T) {
	j := newJob(t, options{capacity: short})
	dst := space(10 * short)
	never := j.recv(1, space(1))
	s := j.send(0, source(10*short))
	j.from.Cancel(s) // so that the rest of its frame is still to be written
	j.out.Close()
	j.from.SayClosed(1, 0)
	j.finish(ErrPeerClosed, never, j.recv(1, space(1)))
	j.finish(nil, s, j.recv(0, dst))
	if err := j.in.PeerErr(0); !errors.Is(err, ErrPeerClosed) || !j.holds(dst, content) {
		t.Errorf("the message is damaged, or PeerErr is %v", err)
	}
	j.useContext(1)
	j.checkUsable()
}

func TestSayClosedWaitsForItsLink(t *testing.T) {
	j := newPair(t, remote)
	j.fabric.FailDials(0, 1, errTest) // later links are made in the background
	j.finish(errTest, j.send(0, source(1)))
	j.fabric.FailDials(0, 1, nil)
	j.from.SayClosed(1, 7)
	j.finish(ErrPeerClosed, recv(j.to.Context(7), 0, 0, space(1)))
}

func TestLoseSendersFailsTheRequestsForAnyPeer(t *testing.T) {
	j := newJob(t, options{ranks: 4})
	j.finish(nil, j.send(1, source(1)), send(j.endpoints[3].Context(0), 1, 1, source(3)))
	j.settle()
	waiting, probing, named := recv(j.in, match.AnyPeer, 0, space(9)), probe(j.in, match.AnyPeer, 0), j.recv(0, space(9))
	j.in.LoseSenders([]int{2, 3}, errTest)
	lastWords := recv(j.in, match.AnyPeer, match.AnyTag, space(9))
	j.finish(nil, lastWords)
	if lastWords.Peer != 3 {
		t.Errorf("got the message of rank %d, want that of the rank that was lost", lastWords.Peer)
	}
	for _, r := range []*Request{waiting, probing, recv(j.in, match.AnyPeer, 1, space(9))} {
		if !r.Done() || !errors.Is(r.Err, errTest) || r.Peer != 2 {
			t.Errorf("a request for any peer is done: %t, with the error %v about rank %d", r.Done(), r.Err, r.Peer)
		}
	}
	if about, found, err := j.in.Peek(match.Key{Peer: match.AnyPeer}); found || !errors.Is(err, errTest) || about.Peer != 2 {
		t.Errorf("Peek returns %v, %t, %v", about, found, err)
	}
	j.finish(nil, j.send(0, source(1)), named, j.recv(1, space(1)))
}

func TestLoseSendersWithoutRanksBlamesNobody(t *testing.T) {
	j := newPair(t, remote)
	before := recv(j.in, match.AnyPeer, 0, space(1))
	j.in.LoseSenders(nil, errTest)
	after := recv(j.in, match.AnyPeer, 0, space(1))
	j.finish(errTest, before, after)
	if before.Peer != match.AnyPeer || after.Peer != match.AnyPeer {
		t.Errorf("ranks %d and %d are blamed", before.Peer, after.Peer)
	}
}

func TestFailWildcardsSparesLaterRequests(t *testing.T) {
	j := newPair(t, remote)
	before, named := recv(j.in, match.AnyPeer, 0, space(1)), j.recv(1, space(1))
	j.in.FailWildcards(0, errTest)
	if !before.Done() || !errors.Is(before.Err, errTest) || before.Peer != 0 {
		t.Errorf("the request is done: %t, with the error %v about rank %d", before.Done(), before.Err, before.Peer)
	}
	j.finish(nil, recv(j.in, match.AnyPeer, 0, space(1)), named, j.send(0, source(1)), j.send(1, source(1)))
}

func TestWrittenChangesWithEveryMessageOfItsContext(t *testing.T) {
	j := newRingPair(t)
	first := j.out.Written()
	j.send(0, source(1))
	second := j.out.Written()
	j.out.TrySend(1, 0, nil)
	third := j.out.Written()
	send(j.from.Context(1), 1, 0, source(1))
	if last := j.out.Written(); first == second || second == third || third != last {
		t.Errorf("Written returns %d, %d, %d and %d", first, second, third, last)
	}
}

func TestSurveyReportsWhoIsAwaitedAndForHowLong(t *testing.T) {
	j := newJob(t, options{ranks: 3})
	expect := func(wantErr error, want ...Awaited) {
		t.Helper()
		if got, err := j.in.Survey(nil); !slices.Equal(got, want) || !errors.Is(err, wantErr) {
			t.Errorf("Survey returns %v, %v, want %v, %v", got, err, want, wantErr)
		}
	}
	expect(nil)
	r := j.recv(0, space(1))
	expect(nil, Awaited{0, 1})
	expect(nil, Awaited{0, 2})
	j.send(1, source(1))
	j.settle()
	expect(nil, Awaited{0, 0})
	j.finish(nil, j.send(0, source(1)), r)
	expect(nil, Awaited{0, 0})
	expect(nil)

	_, _, err := j.in.Peek(match.Key{Peer: 2})
	check(t, err)
	expect(nil, Awaited{2, 1})
	expect(nil)

	recv(j.in, match.AnyPeer, 0, space(1))
	expect(nil, Awaited{match.AnyPeer, 1})
	j.finish(nil, probe(j.in, match.AnyPeer, 1))
	expect(nil, Awaited{match.AnyPeer, 0})
	_, _, err = j.in.Peek(match.Key{Peer: match.AnyPeer, Tag: 1})
	check(t, err)
	expect(nil, Awaited{match.AnyPeer, 0})
	j.finish(nil, recv(j.in, match.AnyPeer, 1, space(1)))
	expect(nil, Awaited{match.AnyPeer, 0}, Awaited{0, 1})
	expect(nil, Awaited{match.AnyPeer, 1})
	j.in.Fail(errTest)
	expect(errTest, Awaited{match.AnyPeer, 2})
	expect(nil)
}

func TestStartedSendsListsTheDetachedSendsOfOneContext(t *testing.T) {
	j := newPair(t, remote)
	detached, other := &Request{Peer: 1, Detached: true}, &Request{Peer: 1, Detached: true}
	j.out.Send(detached, source(long))
	j.from.Context(1).Send(other, source(long))
	j.out.Recv(&Request{Peer: 1, Detached: true}, space(1))
	j.send(1, source(long))
	if got := j.out.StartedSends(); !slices.Equal(got, []*Request{detached}) {
		t.Errorf("%d sends are listed, want only the detached one", len(got))
	}
	j.cancel(j.from, detached)
	if got := j.out.StartedSends(); len(got) > 0 {
		t.Errorf("%d sends are listed after the cancellation", len(got))
	}
}
