package communicator

import (
	"testing"

	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/transport/shm"
)

// overRings returns two neighbours whose link is in shared memory.
func overRings(t *testing.T) []*Comm {
	ranks := p2ptest.Neighbours(t, 2, newFabric())
	for rank, r := range ranks {
		endpoint, err := p2p.Open(p2p.Config{
			Rank: rank, Size: len(ranks), Providers: []link.Provider{*opaque.Unwrap(shm.New(shm.Options{}))},
			Access:     func(i int) (link.Memory, link.Network) { return r.Topology.LinkMemory(i), nil },
			Neighbours: r.Topology, Segment: r.Topology.Segment,
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { succeeds(t, endpoint.Close()) })
		ranks[rank].Endpoint = endpoint
	}
	return newWorlds(t, ranks)
}

// requestsIn returns how many requests the ranks of some communicators make during f.
func requestsIn(comms []*Comm, f func()) []int64 {
	made := make([]int64, len(comms))
	for i, c := range comms {
		made[i] = -c.env.Endpoint.Counts().Requests
	}
	f()
	for i, c := range comms {
		made[i] += c.env.Endpoint.Counts().Requests
	}
	return made
}

func TestAShortMessageBetweenNeighboursNeedsNoRequest(t *testing.T) {
	// The members' numbers differ from their ranks in the job, and the context is not the world's.
	children := split(t, overRings(t), reversed)
	transfer := func(count int) (sendWasFast, recvWasFast bool) {
		src, dst := make([]int64, count), make([]int64, count)
		src[count-1] = 7
		made := requestsIn(children, func() {
			succeeds(t, do(t.Context(), children[0], sendTo(0, src)))
			if s, err := children[1].Do(t.Context(), recvFrom(1, dst)); err != nil || s != (Status{Source: 1, Len: count}) || dst[count-1] != 7 {
				t.Errorf("a message of %d elements arrived with %+v, %v", count, s, err)
			}
		})
		return made[0] == 0, made[1] == 0
	}
	transfer(1) // it makes the link
	for count, want := range map[int]bool{1: true, MaxFastPath / width: true, MaxFastPath/width + 1: false} {
		if send, recv := transfer(count); send != want || recv != want {
			t.Errorf("with %d elements, the send took the fast path: %t, and the receive: %t; want %t", count, send, recv, want)
		}
	}
}

func TestAShortSendrecvBetweenNeighboursNeedsNoRequest(t *testing.T) {
	worlds, ctx := overRings(t), t.Context()
	exchange := func() {
		src, dst := []int64{7}, []int64{0}
		succeeds(t, do(ctx, worlds[1], sendTo(0, []int64{8})))
		if _, err := worlds[0].Sendrecv(ctx, recvFrom(1, dst), sendTo(1, src)); err != nil || dst[0] != 8 {
			t.Errorf("Sendrecv received %d, with the error %v", dst[0], err)
		}
		if err := do(ctx, worlds[1], recvFrom(0, dst)); err != nil || dst[0] != 7 {
			t.Errorf("Sendrecv sent %d, with the error %v", dst[0], err)
		}
	}
	exchange() // it makes the link
	if made := requestsIn(worlds, exchange); made[0] != 0 {
		t.Errorf("Sendrecv made %d requests", made[0])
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
