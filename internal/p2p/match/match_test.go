package match

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
)

// tester is a test of package testing or of package rapid.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// pair is ranks 0 and 1 of a job so large that they have the least credit.
type pair struct {
	t        tester
	from, to *Endpoint
	fabric   *linktest.Fabric
}

// newPair returns a pair whose link holds capacity bytes, and moves them in pieces of random size.
func newPair(t tester, seed uint64, capacity int) *pair {
	fabric := linktest.NewFabric(capacity)
	fabric.Fragment(seed)
	return &pair{t, open(t, Config{Rank: 0}, fabric), open(t, Config{Rank: 1}, fabric), fabric}
}

func open(t tester, cfg Config, providers ...link.Provider) *Endpoint {
	cfg.Size, cfg.Providers = 1024, providers
	e, err := Open(cfg)
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() {
		if !e.closed {
			_ = e.Close(time.Now()) // what a test has left unsent does not matter
		}
	})
	return e
}

func (p *pair) send(tag int, b []byte) *Request {
	r := &Request{Peer: 1, Envelope: Envelope{Tag: int64(tag), Metadata: [MetadataSize]byte{byte(len(b))}}}
	p.from.Send(r, b)
	return r
}

func (p *pair) recv(tag int, b []byte) *Request {
	r := &Request{Peer: 0, Envelope: Envelope{Tag: int64(tag)}}
	p.to.Recv(r, b)
	return r
}

func (p *pair) turn(times int) {
	for range times {
		p.from.Progress()
		p.to.Progress()
	}
}

func (p *pair) finish(want error, requests ...*Request) {
	p.t.Helper()
	for i, r := range requests {
		for turns := 0; !r.Done(); turns++ {
			p.turn(1)
			if turns > 1e6 {
				p.t.Fatalf("request %d never ends", i)
			}
		}
		if !errors.Is(r.Err, want) {
			p.t.Fatalf("request %d ended with %v, want %v", i, r.Err, want)
		}
	}
}

func pattern(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(b)
	return b
}

func TestMessagesArriveWholeAndInOrder(t *testing.T) {
	sizes := rapid.SampledFrom([]int{0, 1, 55, 1000, 31 << 10, 33 << 10, maxData + 1})
	rapid.Check(t, func(t *rapid.T) {
		p := newPair(t, rapid.Uint64().Draw(t, "seed"), rapid.SampledFrom([]int{500, 70_000, 1 << 20}).Draw(t, "capacity"))
		const tags = 3
		var sent, space [tags][][]byte
		var sends, recvs [tags][]*Request
		send := func(tag int) {
			b := pattern(len(sent[tag])*tags+tag, sizes.Draw(t, "size"))
			sent[tag], sends[tag] = append(sent[tag], b), append(sends[tag], p.send(tag, b))
		}
		recv := func(tag int) {
			b := make([]byte, sizes.Draw(t, "space"))
			space[tag], recvs[tag] = append(space[tag], b), append(recvs[tag], p.recv(tag, b))
		}
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			rapid.SampledFrom([]func(int){send, recv}).Draw(t, "call")(rapid.IntRange(0, tags-1).Draw(t, "tag"))
			p.turn(rapid.IntRange(0, 4).Draw(t, "turns"))
		}
		for tag := range tags {
			for len(sends[tag]) < len(recvs[tag]) {
				send(tag)
			}
			for len(recvs[tag]) < len(sends[tag]) {
				recv(tag)
			}
		}
		for tag := range tags {
			p.finish(nil, append(sends[tag], recvs[tag]...)...)
			for i, r := range recvs[tag] {
				want, got := sent[tag][i], space[tag][i]
				if n := min(len(want), len(got)); r.Size != len(want) || r.Metadata[0] != byte(len(want)) || !bytes.Equal(got[:n], want[:n]) {
					t.Fatalf("message %d of tag %d, of %d bytes, arrived damaged", i, tag, len(want))
				}
			}
		}
	})
}

func TestUnreceivedMessagesStayWithinTheCreditLimit(t *testing.T) {
	p := newPair(t, 1, 1<<20)
	p.recv(99, nil) // keeps the receiver reading
	var sends []*Request
	for range 500 {
		sends = append(sends, p.send(0, make([]byte, 1000)))
		p.turn(3)
	}
	kept := 0
	for _, m := range p.to.peers[0].unexpected {
		kept += len(m.bytes)
	}
	if kept == 0 || kept > p.to.creditLimit || sends[len(sends)-1].Done() {
		t.Fatalf("the receiver keeps %d bytes, with a credit limit of %d", kept, p.to.creditLimit)
	}
	for _, s := range sends {
		p.finish(nil, p.recv(0, make([]byte, 1000)), s)
	}
	if last := p.send(0, make([]byte, 1000)); last.id != 0 {
		t.Error("the credit has not come back")
	}
}

func TestCancellingAtAnyPointLeavesBufferAndLinkAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := newPair(t, rapid.Uint64().Draw(t, "seed"), 8000)
		size := rapid.SampledFrom([]int{20_000, 40_000, maxData + 9000}).Draw(t, "size")
		src, dst := bytes.Repeat([]byte{1}, size), make([]byte, size)
		s, r := p.send(0, src), p.recv(0, dst)
		p.turn(rapid.IntRange(0, size/3000).Draw(t, "turns"))
		if rapid.Bool().Draw(t, "sender") {
			p.from.Cancel(s)
			copy(src, bytes.Repeat([]byte{2}, size))
		} else {
			p.to.Cancel(r)
			copy(dst, bytes.Repeat([]byte{3}, size))
		}
		next := make([]byte, 100)
		p.finish(nil, p.send(1, pattern(1, 100)), p.recv(1, next))
		p.turn(1000)
		if !bytes.Equal(next, pattern(1, 100)) || bytes.Contains(dst, []byte{2}) || bytes.Contains(dst, []byte{3}) && bytes.Contains(dst, []byte{1}) {
			t.Fatal("a buffer was used after Cancel, or the next message is damaged")
		}
	})
}

func TestWhatWasSentBeforeCloseArrives(t *testing.T) {
	p := newPair(t, 1, 1<<20)
	whole, announced := p.send(0, []byte("last words")), p.send(1, make([]byte, 1<<20))
	p.finish(nil, whole)
	if err := p.from.Close(time.Now()); err != nil {
		t.Fatal(err)
	}
	p.finish(fault.ErrClosed, announced, p.send(2, nil))
	p.finish(ErrPeerClosed, p.recv(2, nil), p.recv(1, make([]byte, 9)))
	got := make([]byte, 10)
	p.finish(nil, p.recv(0, got))
	if string(got) != "last words" {
		t.Errorf("got %q", got)
	}
}

func FuzzFrames(f *testing.F) {
	for _, h := range []header{
		{kind: eager, size: 3}, {kind: eager, size: 1 << 40}, {kind: rts, size: 1 << 63}, {kind: rts, size: 9, id: 1},
		{kind: cts, id: 1, size: 1 << 30}, {kind: data, size: 1 << 30}, {kind: cancel}, {kind: creditReturn, credit: 1 << 31}, {kind: 77},
		{kind: token, id: 4, size: 1 << 40}, {kind: token}, {kind: fin},
	} {
		var b, more [longHeader]byte
		f.Add(bytes.Join([][]byte{h.encode(&b), (&header{kind: data, id: 1, size: 12}).encode(&more), make([]byte, 12)}, nil))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		p := newPair(t, 1, 1<<20)
		space := make([]byte, 16)
		r, never, s := p.recv(0, space[:8]), p.recv(-7, nil), &Request{Peer: 0}
		p.to.Send(s, make([]byte, 100<<10))
		p.fabric.InjectAndClose(0, 1, input)
		for range len(input) + 100 {
			p.to.Progress()
		}
		if !r.Done() || !never.Done() || !s.Done() || !bytes.Equal(space[8:], make([]byte, 8)) {
			t.Fatal("a request outlived its link, or wrote past its buffer")
		}
	})
}
