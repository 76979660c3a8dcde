package communicator

import (
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/transport/shm"
)

// streamCalls counts the calls of Write and Read on some links. A request needs them, whereas the
// fast path uses only a link's Records.
type streamCalls struct{ writes, reads int }

type countingProvider struct {
	link.Provider
	calls *streamCalls
}

func (p countingProvider) Open(r link.Resources) (link.Transport, error) {
	t, err := p.Provider.Open(r)
	return countingTransport{t, p.calls}, err
}

type countingTransport struct {
	link.Transport
	calls *streamCalls
}

func (t countingTransport) Connect(peer int) (link.Link, error) {
	l, err := t.Transport.Connect(peer)
	return countingLink{l, t.calls}, err
}

type countingLink struct {
	link.Link
	calls *streamCalls
}

func (l countingLink) Write(head, body []byte) (int, error) {
	l.calls.writes++
	return l.Link.Write(head, body)
}

func (l countingLink) Read(first, second []byte) (int, error) {
	l.calls.reads++
	return l.Link.Read(first, second)
}

// overRings returns two neighbours whose link is in shared memory, and the calls that each has made
// on it.
func overRings(t *testing.T) ([]*Comm, *[2]streamCalls) {
	ranks, calls := p2ptest.Neighbours(t, 2, newFabric()), new([2]streamCalls)
	for rank, r := range ranks {
		rings := countingProvider{*opaque.Unwrap(shm.New(shm.Options{})), &calls[rank]}
		access := func(i int) (link.Memory, link.Network) { return r.Topology.LinkMemory(i), nil }
		endpoint, err := match.Open(match.Config{Rank: rank, Size: len(ranks), Providers: []link.Provider{rings}, Access: access})
		if err != nil {
			t.Fatal(err)
		}
		m := p2p.NewMessenger(rank, endpoint, r.Topology, r.Messenger.Imports, r.Messenger.Exporter)
		t.Cleanup(func() {
			m.Close()
			succeeds(t, endpoint.Close(time.Now()))
		})
		ranks[rank].Messenger = m
	}
	return newWorlds(t, ranks), calls
}

func TestAShortMessageBetweenNeighboursNeedsNoRequest(t *testing.T) {
	worlds, calls := overRings(t)
	// The members' numbers differ from their ranks in the job, and the context is not the world's.
	children := split(t, worlds, reversed)
	transfer := func(count int) (sendWasFast, recvWasFast bool) {
		src, dst := make([]int64, count), make([]int64, count)
		src[count-1], *calls = 7, [2]streamCalls{}
		succeeds(t, do(t.Context(), children[0], sendTo(0, src)))
		if s, err := children[1].Do(t.Context(), recvFrom(1, dst)); err != nil || s != (Status{Source: 1, Len: count}) || dst[count-1] != 7 {
			t.Errorf("a message of %d elements arrived with %+v, %v", count, s, err)
		}
		return calls[0].writes == 0, calls[1].reads == 0
	}
	transfer(1) // it makes the link
	for count, want := range map[int]bool{1: true, maxFastPath / width: true, maxFastPath/width + 1: false} {
		if send, recv := transfer(count); send != want || recv != want {
			t.Errorf("with %d elements, the send took the fast path: %t, and the receive: %t; want %t", count, send, recv, want)
		}
	}
}

// The fabric has no Records, so every call here uses a request.
func TestBlockingSendsAndReceivesAllocateNothing(t *testing.T) {
	worlds, ctx := onOwnHosts(t, 2), t.Context()
	send, recv := sendTo(1, make([]int64, 100)), recvFrom(0, make([]int64, 100))
	allocations := testing.AllocsPerRun(1000, func() {
		succeeds(t, do(ctx, worlds[0], send))
		succeeds(t, do(ctx, worlds[1], recv))
	})
	if allocations != 0 {
		t.Errorf("a send and a receive make %v allocations", allocations)
	}
}
