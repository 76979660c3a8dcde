package p2p

import (
	"bytes"
	"testing"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// newRingPair returns ranks with the least credit, of which the first two have a link that has records.
func newRingPair(t *testing.T) *job {
	j := newJob(t, options{rings: true, ranks: 3, size: largeJob})
	j.finish(nil, j.send(0, source(0)), j.recv(0, space(0)))
	return j
}

// Twice the credit goes through, so it must come back. Either end may use a request instead.
func TestTheFastPathIsTakenAndMatchesOrdinaryRequests(t *testing.T) {
	j := newRingPair(t)
	fastSends, fastReceives := 0, 0
	for i := range 120 {
		want, got := content[i:][:short], make([]byte, short)
		if i%3 != 1 && j.out.TrySend(1, 5, want) {
			fastSends++
		} else {
			j.finish(nil, j.send(5, offload.BytesView(want)))
		}
		if i%3 != 2 && j.in.TryRecv(0, 5, got) {
			fastReceives++
		} else {
			j.finish(nil, j.recv(5, offload.BytesView(got)))
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("message %d is damaged", i)
		}
	}
	// A send that finds no credit has to read the link, and so needs a request. So does a message at the
	// end of the ring.
	if fastSends < 75 || fastReceives < 78 {
		t.Errorf("of 80 sends and 80 receives, %d and %d took the fast path", fastSends, fastReceives)
	}
}

func TestMessagesInPlaceMatchOrdinaryRequests(t *testing.T) {
	j := newRingPair(t)
	for i := range 120 {
		want, got := content[i:][:short], make([]byte, short)
		if i%3 == 1 || !j.out.TryProduce(1, 5, short, func(message []byte) { copy(message, want) }) {
			j.finish(nil, j.send(5, offload.BytesView(want)))
		}
		if j.in.TryConsume(0, 5, short-1, func([]byte) { t.Error("a message of another length has been read") }) {
			t.Fatal("a message of another length was received")
		}
		if i%3 == 2 || !j.in.TryConsume(0, 5, short, func(message []byte) { copy(got, message) }) {
			j.finish(nil, j.recv(5, offload.BytesView(got)))
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("message %d is damaged", i)
		}
	}
	if produced, consumed := j.from.Counts().Produced, j.to.Counts().Consumed; produced < 75 || consumed < 78 {
		t.Errorf("of 80 sends and 80 receives, %d and %d were in place", produced, consumed)
	}
}

func TestAPingPongOnTheFastPathMakesNoRequests(t *testing.T) {
	j := newRingPair(t)
	before := j.from.Counts().Requests + j.to.Counts().Requests
	ping, pong := make([]byte, 8), make([]byte, 8)
	for i := range 2 * leastCredit / eagerOverhead {
		j.out.TrySend(1, 1, content[i:][:8])
		sent, received := j.in.TrySendrecv(0, 2, blank[i:][:8], 0, 1, ping)
		if !sent || !received || !j.out.TryRecv(1, 2, pong) || !bytes.Equal(ping, content[i:][:8]) || !bytes.Equal(pong, blank[i:][:8]) {
			t.Fatalf("round %d has left the fast path, or a message is damaged", i)
		}
	}
	if made := j.from.Counts().Requests + j.to.Counts().Requests - before; made != 0 {
		t.Errorf("%d requests were made", made)
	}
}

func TestTheFastPathLeavesOtherMessagesAlone(t *testing.T) {
	j := newRingPair(t)
	other := j.to.Context(1)
	j.to.Link(0)
	got := make([]byte, 4)
	if !j.out.TrySend(1, 5, []byte("mine")) {
		t.Fatal("the send did not take the fast path")
	}
	if j.in.TryRecv(0, 6, got) || other.TryRecv(0, 5, got) || j.in.TryRecv(0, 5, got[:3]) || j.in.TryRecv(0, match.AnyTag, got) {
		t.Fatal("a message of another tag, context or length was received")
	}
	for name, start := range map[string]func() *Request{
		"receive":              func() *Request { return j.recv(5, space(4)) },
		"receive for any peer": func() *Request { return recv(j.in, match.AnyPeer, match.AnyTag, space(4)) },
		"probe":                func() *Request { return probe(j.in, 0, 5) },
	} {
		earlier := start()
		if j.in.TryRecv(0, 5, got) {
			t.Fatalf("a receive overtook an earlier %s", name)
		}
		j.to.Cancel(earlier)
	}
	j.to.DrainAll()
	if !j.out.TrySend(1, 5, []byte("next")) || j.in.TryRecv(0, 5, got) {
		t.Fatal("a message overtook one in the unexpected queue")
	}
	j.finish(nil, j.recv(5, offload.BytesView(got)))
	if string(got) != "mine" {
		t.Errorf("got %q", got)
	}
}

func TestTheFastPathRefusesWhatNeedsARequest(t *testing.T) {
	fabric := newPair(t, remote)
	fabric.checkUsable()
	j := newRingPair(t)
	if fabric.out.TrySend(1, 0, nil) || j.out.TrySend(2, 0, nil) {
		t.Error("a link without records, or a peer without a link, took a message")
	}
	sent := 0
	for sent < leastCredit && j.out.TrySend(1, 0, content[:8]) {
		sent++
	}
	if want := (leastCredit - eagerOverhead) / (8 + eagerOverhead); sent != want {
		t.Errorf("%d messages were sent, and the credit covers %d", sent, want)
	}
	j.in.Fail(errTest)
	if j.in.TryRecv(0, 0, make([]byte, 8)) || j.in.TrySend(0, 0, nil) {
		t.Error("a context that has failed took a message")
	}
}

func TestAFastSendDoesNotOvertakeOneThatWaitsForTheLink(t *testing.T) {
	j := newJob(t, options{rings: true})
	for j.send(0, source(maxEager)).Done() {
	}
	j.to.DrainAll()
	if j.out.TrySend(1, 0, nil) {
		t.Error("the message was written in the middle of another")
	}
}

func TestFastReceivesDoTheWorkOfTheProgressGoroutine(t *testing.T) {
	j := newRingPair(t)
	j.to.lock()
	j.to.background.running = true // it is not, so only the fast path can advance the other receive
	j.to.mu.Unlock()
	r := recv(j.in, 2, 0, space(1))
	send(j.endpoints[2].Context(0), 1, 0, source(1))
	for range fastPerPass {
		if !j.out.TrySend(1, 0, nil) || !j.in.TryRecv(0, 0, nil) {
			t.Fatal("a message has left the fast path")
		}
	}
	if !r.Done() {
		t.Error("the other link has not been read")
	}
}

func TestARequestThatIsUsedAgainAllocatesNothing(t *testing.T) {
	for _, route := range []route{
		{neighbour, host, host, short}, {neighbour, host, host, maxEager + 1}, {neighbour, shared, host, lendFrom}, {neighbour, shared, host, maxEager + 1},
	} {
		j := newJob(t, options{rings: true})
		src, dst := j.buffer(route.src, content[:route.size]), space(route.size)
		s, r := &Request{Peer: 1}, new(Request)
		for _, early := range []bool{false, true} {
			allocations := testing.AllocsPerRun(20, func() {
				j.out.Send(s, src)
				if early {
					j.to.DrainAll()
				}
				for j.in.Recv(r, dst); !s.Done() || !r.Done(); j.from.Progress() {
					j.to.Progress()
				}
			})
			if allocations != 0 || s.Err != nil || r.Err != nil {
				t.Errorf("%v: %v allocations, and the errors %v and %v", route, allocations, s.Err, r.Err)
			}
		}
	}
}
