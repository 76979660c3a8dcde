package p2p

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/test/seed"
)

func probe(c *Context, peer int, tag int64) *Request {
	r := &Request{Peer: peer, Tag: tag}
	c.Probe(r)
	return r
}

// The model scans its queues. A message is known by its size.
func TestMatchingAgreesWithAScanOfTheQueues(t *testing.T) {
	type receive struct {
		key     match.Key
		request *Request
	}
	matches := func(k match.Key, m Unmatched) bool {
		return (k.Peer == match.AnyPeer || k.Peer == m.Peer) && (k.Tag == match.AnyTag || k.Tag == m.Tag)
	}
	random := rand.New(rand.NewPCG(seed.Fresh(t), 0))
	j := newJob(t, options{ranks: 3})
	var receives []receive
	var messages []Unmatched
	for size := range 1500 {
		var r *Request
		var want Unmatched
		if mostlySends := size/100%2 == 0; (random.IntN(4) > 0) == mostlySends {
			want = Unmatched{random.IntN(3), random.Int64N(4), size}
			j.finish(nil, send(j.endpoints[want.Peer].Context(0), 1, want.Tag, source(size)))
			j.settle()
			if i := slices.IndexFunc(receives, func(r receive) bool { return matches(r.key, want) }); i >= 0 {
				r = receives[i].request
				receives = slices.Delete(receives, i, i+1)
			} else {
				messages = append(messages, want)
			}
		} else {
			key := match.Key{Peer: []int{0, 1, 2, match.AnyPeer}[random.IntN(4)], Tag: []int64{0, 1, 2, 3, match.AnyTag}[random.IntN(5)]}
			posted := recv(j.in, key.Peer, key.Tag, space(0))
			if i := slices.IndexFunc(messages, func(m Unmatched) bool { return matches(key, m) }); i >= 0 {
				r, want = posted, messages[i]
				messages = slices.Delete(messages, i, i+1)
			} else {
				receives = append(receives, receive{key, posted})
			}
		}
		if r != nil && (!r.Done() || (Unmatched{r.Peer, r.Tag, r.Size}) != want) {
			t.Fatalf("step %d: the receive that should have got %v has not", size, want)
		}
		if got := slices.Collect(j.in.Unmatched); !slices.Equal(got, messages) {
			t.Fatalf("step %d: the unexpected messages are %v, want %v", size, got, messages)
		}
	}
}

func TestEagerAndAnnouncedMessagesKeepTheirOrder(t *testing.T) {
	j := newPair(t, remote)
	sizes := []int{long, 1, long + 1, 2}
	for _, size := range sizes {
		j.send(int64(size), source(size))
	}
	j.settle()
	for _, size := range sizes {
		r := recv(j.in, match.AnyPeer, match.AnyTag, space(1))
		j.finish(nil, r)
		if r.Peer != 0 || r.Tag != int64(size) || r.Size != size {
			t.Errorf("got %d bytes with tag %d from rank %d, want those of tag %d", r.Size, r.Tag, r.Peer, size)
		}
	}
}

func TestWildcardsMatchOnlyAUsersMessagesOfTheirContext(t *testing.T) {
	j := newPair(t, remote)
	tag := match.CollectiveTag(3, 1)
	anything := recv(j.in, match.AnyPeer, match.AnyTag, space(9))
	j.finish(nil, j.send(tag, source(1)), send(j.from.Context(1), 1, 0, source(2)))
	j.settle()
	later := j.recv(match.AnyTag, space(9))
	if anything.Done() || later.Done() || len(slices.Collect(j.in.Unmatched)) != 0 {
		t.Fatal("a collective's message, or one of another context, was matched or listed")
	}
	j.finish(nil, j.recv(tag, space(9)), recv(j.to.Context(1), 0, 0, space(9)))
}

func TestAProbeDescribesAMessageAndLeavesIt(t *testing.T) {
	for _, size := range []int{short, long} {
		j := newPair(t, remote)
		before, wildcard, other := probe(j.in, 0, 5), probe(j.in, match.AnyPeer, match.AnyTag), probe(j.in, 0, 6)
		s := j.send(5, source(size))
		j.settle()
		for _, r := range []*Request{before, wildcard, probe(j.in, match.AnyPeer, 5)} {
			if !r.Done() || r.Err != nil || (Unmatched{r.Peer, r.Tag, r.Size}) != (Unmatched{0, 5, size}) {
				t.Errorf("a probe has not found the message of %d bytes", size)
			}
		}
		if other.Done() || size == long && s.Done() {
			t.Error("a probe for another tag, or the send, is done")
		}
		j.finish(nil, s, j.recv(5, space(size)))
	}
}

func TestAProbeDoesNotSeeAMessageThatHasAReceive(t *testing.T) {
	j := newPair(t, remote)
	p := probe(j.in, 0, 0)
	j.finish(nil, j.recv(0, space(1)), j.send(0, source(1)))
	if p.Done() {
		t.Error("the probe has found the message")
	}
}

func TestPeekReadsTheLinksItself(t *testing.T) {
	for _, peer := range []int{0, match.AnyPeer} {
		j := newPair(t, remote)
		key := match.Key{Peer: peer, Tag: match.AnyTag}
		if _, found, err := j.in.Peek(key); found || err != nil {
			t.Fatalf("before any message, Peek returns %t, %v", found, err)
		}
		j.send(4, source(9))
		for range 2 {
			if got, found, err := j.in.Peek(key); !found || err != nil || got != (Unmatched{0, 4, 9}) {
				t.Errorf("Peek for peer %d returns %v, %t, %v", peer, got, found, err)
			}
		}
	}
}

func TestOnePassFindsAMessageOfAnyPeerThatHasSentOneBefore(t *testing.T) {
	const ranks = 8
	j := newJob(t, options{ranks: ranks})
	recv(j.in, match.AnyPeer, 9, space(0)) // so that there always is a request for any peer
	for rank := range ranks {
		j.to.Link(rank)
	}
	j.settle()
	for rank := range ranks {
		c := j.endpoints[rank].Context(0)
		send(c, 1, 1, source(1))
		j.until("the first message", func() bool { return len(slices.Collect(j.in.Unmatched)) > rank })
		for range 2 {
			r := recv(j.in, match.AnyPeer, 0, space(1))
			send(c, 1, 0, source(1))
			j.to.Progress()
			if !r.Done() {
				t.Fatalf("a pass has missed the message of rank %d", rank)
			}
		}
	}
}

// newTalkingJob returns a job in which every rank has sent rank 1 a message.
func newTalkingJob(t *testing.T, ranks int) *job {
	j := newJob(t, options{ranks: ranks})
	for rank, e := range j.endpoints {
		j.finish(nil, send(e.Context(0), 1, 0, source(1)), recv(j.in, rank, 0, space(1)))
	}
	j.settle()
	return j
}

func TestOnePassFindsAMessageOfAnyPeerAfterPassesThatNeededNoLink(t *testing.T) {
	const ranks = 8
	j := newTalkingJob(t, ranks)
	for range ranks {
		r := recv(j.in, match.AnyPeer, 0, space(1))
		j.send(0, source(1))
		j.to.Progress()
		if !r.Done() {
			t.Fatal("a pass has missed the message")
		}
		j.settle()
	}
}

func TestOnePassFindsAMessageOfAnyPeerOnALinkThatIsNewerThanItsReceive(t *testing.T) {
	j := newTalkingJob(t, 8)
	j.fabric.FailDials(0, 1, errTest)
	j.fabric.Cut(0, 1)
	j.finish(errTest, j.recv(0, space(1)), recv(j.out, 1, 0, space(1)))
	j.settle()
	j.fabric.FailDials(0, 1, nil)

	j.useContext(1)
	r := recv(j.in, match.AnyPeer, 0, space(1))
	j.settle()
	s := j.send(0, source(1))
	eventually(t, "the new link", func() bool { return s.Done() && locked(j.to, func() bool { return j.to.peers[0].link != nil }) })
	j.to.Progress()
	if !r.Done() {
		t.Error("a pass has missed the message")
	}
}
