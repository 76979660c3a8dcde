package match

import (
	"bytes"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/transport/shm"
)

// lowRanks is a transport that reaches only ranks 0 and 1.
type lowRanks struct {
	*linktest.Fabric
	link.Transport
}

func (l lowRanks) Traits() link.Traits {
	traits := l.Fabric.Traits()
	traits.Name = "low"
	return traits
}

func (l lowRanks) Open(r link.Resources) (_ link.Transport, err error) {
	l.Transport, err = l.Fabric.Open(r)
	return l, err
}

func (lowRanks) Reaches(peer int) bool { return peer < 2 }

func TestEachPeerIsReachedAndCountedByTheFirstTransportThatCan(t *testing.T) {
	e := open(t, Config{}, lowRanks{Fabric: linktest.NewFabric(1000)}, linktest.NewFabric(1000))
	for peer, size := range map[int]int{1: 10, 2: 200, 3: 300} {
		e.Send(&Request{Peer: peer}, make([]byte, size))
	}
	want := []Traffic{{"low", 1, shortHeader + 10, 0}, {"fabric", 2, 2*shortHeader + 500, 0}}
	if got := e.Traffic(); !slices.Equal(got, want) {
		t.Errorf("the traffic is %v, want %v", got, want)
	}
	if near, far := e.TransportName(0, 1), e.TransportName(0, 2, 1); near != "low" || far != "fabric" {
		t.Errorf("the ranks need the transports %q and %q", near, far)
	}
}

// The limit of these sleeps is so long that a lost wake-up is a test that times out.
func TestASleeperIsWokenByAMessageOnAnyLink(t *testing.T) {
	for _, from := range []int{0, AnyPeer} {
		p := newPair(t, 1, 1<<20)
		p.fabric.Delay(0, 1)
		r := &Request{Peer: from}
		p.to.Recv(r, make([]byte, 5))
		go func() {
			p.send(0, []byte("hello"))
			p.fabric.Resume(0, 1)
		}()
		for p.to.Progress(); !r.Done(); p.to.Progress() {
			p.to.Sleep(time.Hour)
		}
		if r.Err != nil || r.Peer != 0 || r.Size != 5 {
			t.Errorf("got %d bytes from rank %d, and the error %v", r.Size, r.Peer, r.Err)
		}
	}
}

func TestASendWaitsWhileItsLinkIsFull(t *testing.T) {
	p := newPair(t, 1, 1<<20)
	p.fabric.Fill(0, 1)
	got := make([]byte, 4)
	s, r := p.send(0, []byte("wait")), p.recv(0, got)
	p.turn(10)
	if s.Done() || r.Done() {
		t.Fatal("a message has gone through a full link")
	}
	p.fabric.Resume(0, 1)
	p.finish(nil, s, r)
	if string(got) != "wait" {
		t.Errorf("got %q", got)
	}
}

func TestACutLinkFailsTheRequestsAtBothEnds(t *testing.T) {
	p := newPair(t, 1, 1000)
	s, r := p.send(0, make([]byte, 1<<20)), p.recv(0, make([]byte, 1<<20))
	p.turn(10)
	p.fabric.Cut(0, 1)
	p.finish(syscall.ECONNRESET, r)
	p.finish(syscall.EPIPE, s)
}

// ringPair returns a pair that has a link in shared memory, which has records.
func ringPair(t *testing.T) *pair {
	ranks := linktest.TwoRanks(t, false)
	if ranks[0].Memory == nil {
		t.Skip("needs shared memory")
	}
	rings := *opaque.Unwrap(shm.New(shm.Options{}))
	on := func(r *linktest.Rank) *Endpoint {
		return open(t, Config{Rank: r.Rank, Access: func(int) (link.Memory, link.Network) { return r.Memory, nil }}, rings)
	}
	p := &pair{t: t, from: on(ranks[0]), to: on(ranks[1])}
	p.finish(nil, p.send(0, nil), p.recv(0, nil))
	return p
}

// Twice the credit goes through, so it must come back. Either end may use a request instead.
func TestTheFastPathIsTakenAndMatchesOrdinaryRequests(t *testing.T) {
	p := ringPair(t)
	fastSends, fastReceives := 0, 0
	for i := range 120 {
		want, got := pattern(i, 1000), make([]byte, 1000)
		if i%3 != 1 && p.from.TrySend(1, 0, 5, want) {
			fastSends++
		} else {
			r := &Request{Peer: 1, Envelope: Envelope{Tag: 5}}
			p.from.Send(r, want)
			p.finish(nil, r)
		}
		if i%3 != 2 && p.to.TryRecv(0, 0, 5, got) {
			fastReceives++
		} else {
			p.finish(nil, p.recv(5, got))
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("message %d is damaged", i)
		}
	}
	// A send that finds no credit has to read the link, and so needs a request.
	if fastSends < 75 || fastReceives != 80 {
		t.Errorf("of 80 sends and 80 receives, %d and %d took the fast path", fastSends, fastReceives)
	}
}

func TestTheFastPathLeavesOtherMessagesAlone(t *testing.T) {
	p := ringPair(t)
	got := make([]byte, 4)
	if !p.from.TrySend(1, 0, 5, []byte("mine")) {
		t.Fatal("the send did not take the fast path")
	}
	if p.to.TryRecv(0, 0, 6, got) || p.to.TryRecv(0, 1, 5, got) || p.to.TryRecv(0, 0, 5, got[:3]) {
		t.Fatal("a message of another tag, context or length was received")
	}
	earlier := p.recv(5, got)
	if p.to.TryRecv(0, 0, 5, make([]byte, 4)) {
		t.Fatal("a receive overtook one that was posted earlier")
	}
	p.finish(nil, earlier)
	if string(got) != "mine" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyLongMessagesWaitForTheirReceive(t *testing.T) {
	p := newPair(t, 1, 1<<20)
	eagerLimit := p.from.creditLimit/2 - eagerOverhead
	short, long := p.send(0, make([]byte, eagerLimit)), p.send(1, make([]byte, eagerLimit+1))
	p.turn(100)
	if !short.Done() || long.Done() {
		t.Errorf("without a receive, the short send is done: %t, and the long one: %t", short.Done(), long.Done())
	}
}
